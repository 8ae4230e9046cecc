package httpapi

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/api"
)

func TestPlainHTTPDrivesAProcessAndReadsItAfterItsServerHasGone(t *testing.T) {
	s := newSite(t)
	first, second := s.start(), s.start()
	w := first.create("fix")
	base := "/v1/workspaces/" + w.ID() + "/processes"
	call := func(r *replica, method, path, body string, headers ...string) string {
		t.Helper()
		status, _, answer := r.plain(agent, method, base+path, body, headers...)
		if status != http.StatusOK {
			t.Fatalf("%s %s: %d %s", method, path, status, answer)
		}
		return answer
	}
	const script = `trap 'echo hup >&2' HUP; read a; echo $a; until read b; do :; done; cat >/dev/null; echo $b; exit 7`
	request := got(json.Marshal(api.ExecRequest{Argv: []string{"sh", "-c", script}, Stdin: true}))(t)
	var p api.Process
	must(t, json.Unmarshal([]byte(call(first, "POST", "", string(request))), &p))
	at := "/" + p.Handle

	// The other replica passes each request on, and a follower that leaves ends nothing.
	call(second, "POST", at+"/input", "one\n", "Content-Type", "application/x-www-form-urlencoded")
	for chunk, err := range w.Follow(t.Context(), api.FollowRequest{Handle: p.Handle}) {
		if must(t, err); string(chunk.Data) != "one\n" {
			t.Errorf("got %+v", chunk)
		}
		break
	}
	call(second, "POST", at+"/signal", `{"signal": "SIGHUP"}`)
	call(second, "GET", at+"/output?cursor=4&wait_ms=60000", "")
	call(second, "POST", at+"/input?close=true", "two\n")
	if answer := call(second, "GET", at+"?wait_ms=60000", ""); !strings.Contains(answer, `"exit_code":7`) {
		t.Errorf("got %s", answer)
	}

	first.stop()
	const want = `id: 8
data: {"stream":"stderr","text":"hup\n","next":8}

id: 12
data: {"stream":"stdout","text":"two\n","next":12}

id: 12
data: {"next":12,"process":{`
	events := call(second, "GET", at+"/stream?text=true", "", "Last-Event-ID", "4")
	if !strings.HasPrefix(strings.ReplaceAll(events, ":\n\n", ""), want) || !strings.Contains(events, "event: end") {
		t.Errorf("got %s", events)
	}
	if status, _, _ := second.plain(agent, "POST", base+at+"/input", "late"); status != http.StatusBadRequest {
		t.Errorf("input for a process that has ended got %d", status)
	}
}
