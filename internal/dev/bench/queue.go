package main

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/api"
)

// queueLength is how many workspaces land together.
const queueLength = 10

// mergeQueue counts the validations that a queue takes. The bad workspace is at
// another place in each run, and the figure is the worst of them.
func mergeQueue(l *lab, runs int) []result {
	repo := filepath.Join(l.scratch(), "queue")
	l.run("", "git", "clone", "-q", l.corpus(), repo)
	write(filepath.Join(repo, "berth.toml"), `validate = ["test ! -e bug"]`+"\n")
	l.commit(repo)
	u := l.user(repo, "")
	names := make([]string, queueLength)
	for i := range names {
		names[i] = task(i)
		u.do("new", names[i])
	}
	edit := func(bad int) {
		for i, name := range names {
			script := "rm -f bug; echo change >>" + name + ".txt"
			if i == bad {
				script += "; touch bug"
			}
			u.sh(name, script)
		}
		u.warm()
	}
	good, worst := 0, 0
	together := func(int) time.Duration {
		edit(-1)
		return timed(func() { good = max(good, u.queue(names, -1)) })
	}
	singly := func(int) time.Duration {
		edit(-1)
		return timed(func() {
			for _, name := range names {
				u.do("merge", name)
			}
		})
	}
	times := interleave(runs, together, singly)
	for i := range runs {
		bad := (queueLength - 2 + 3*i) % queueLength
		edit(bad)
		worst = max(worst, u.queue(names, bad))
	}
	return []result{
		figure("`merge` of ten good workspaces", float64(good), "validations", 1),
		figure("`merge` of ten workspaces, one of them bad", float64(worst), "validations", 8),
		times.against("`merge` of ten good workspaces, with a validation that takes no time", "one at a time", 0),
	}
}

// queue merges workspaces, of which all but one must land, and counts the validations.
func (u *user) queue(names []string, bad int) int {
	cmd := u.berthCommand(append([]string{"merge", "--json"}, names...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, _ := cmd.Output() // the results say more than the exit code
	var queue api.MergeQueue
	must(json.Unmarshal(out, &queue))
	expect(len(queue.Results) == len(names), "the queue failed: %s%s", out, stderr.String())
	for i, r := range queue.Results {
		expect(r.Merged == (i != bad), "%s: merged is %t (%v)", r.Name, r.Merged, r.Error)
	}
	return queue.Validations
}
