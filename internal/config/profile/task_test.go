package profile

import (
	"slices"
	"strings"
	"testing"
)

func TestATasksBaseURLGetsOnlyTheTasksKey(t *testing.T) {
	const base, key = "ANTHROPIC_BASE_URL=https://task.example", "ANTHROPIC_API_KEY="
	for _, c := range []struct {
		task, request []string
		value         string
		sent          bool
	}{
		{task: []string{base}, value: "users"},
		{task: []string{key + "tasks", base}, value: "tasks", sent: true},
		{task: []string{key + "tasks", base}, request: []string{key + "given"}, value: "given"},
		{task: []string{base}, request: []string{base}, value: "users", sent: true},
	} {
		setup := Setup{Env: slices.Concat([]string{key + "users"}, c.task, c.request), Task: c.task}
		keys := Profile{Name: Claude}.Keys(setup)
		if len(keys) != 1 {
			t.Fatalf("%+v: got %v", c, keys)
		}
		hosts := strings.Join(keys[0].Hosts, " ")
		if keys[0].Value != c.value || strings.Contains(hosts, "task.example") != c.sent {
			t.Errorf("%+v: %s goes to %s", c, keys[0].Value, hosts)
		}
	}
}
