package crashpoint_test

import (
	"os/exec"
	"strings"

	"github.com/berth/berth/internal/dev/gittest"
)

// mergeScenarios are those that validate in a scratch sandbox, or take a merge back.
func mergeScenarios() []scenario {
	var before string
	prepare := func(w *world) {
		gittest.Commit(w.t, w.repo, "Contract", map[string]string{
			"berth.toml": "validate = ['test -e other.txt && cmp a.txt .env']\n[[setup]]\nrun = 'cp a.txt .env'\n",
		})
		withWork(w)
		w.run("new", "other")
		w.sh("other", "echo other > other.txt")
		before = gittest.Git(w.t, w.repo, "rev-parse", "main")
	}
	dropOther := func(w *world) {
		if list := w.run("ls"); strings.Contains(list, "berth-merge") {
			w.t.Errorf("a scratch sandbox is listed:\n%s", list)
		}
		w.run("rm", "--force", "other")
		w.run("forget", "--discard", "other")
	}
	return []scenario{
		{
			name: "merge queue", command: []string{"merge", "fix", "other"},
			prepare: func(w *world) func() {
				prepare(w)
				return func() {
					w.expect("the files", gittest.Read(w.t, w.repo, "new.txt")+gittest.Read(w.t, w.repo, "other.txt"),
						"untracked\nother\n")
					w.expect("merges", gittest.Git(w.t, w.repo, "rev-list", "--count", "--merges", "main"), "1")
					w.expect("where main was", gittest.Git(w.t, w.repo, "rev-parse", "main@{1}"), before)
					w.expect("scratch branches", gittest.Git(w.t, w.repo, "branch", "--list", "berth-merge-*"), "")
					w.expect("the workspace", w.sh("fix", "git status --porcelain; cat .env"), "ignored")
					// The merge is on record, whenever it was cut short.
					w.run("unmerge", "other", "--no-validate")
					w.run("unmerge", "fix")
					w.expect("main", gittest.Git(w.t, w.repo, "rev-parse", "main"), before)
					dropOther(w)
				}
			},
			between: func(w *world) {
				// Alone, fix does not pass.
				whole := exec.Command("git", "-C", w.repo, "cat-file", "-e", "main:other.txt").Run() == nil
				if now := gittest.Git(w.t, w.repo, "rev-parse", "main"); now != before && !whole {
					w.t.Errorf("main stands at %s, which was not validated", now)
				}
			},
		},
		{command: []string{"unmerge", "fix"}, prepare: func(w *world) func() {
			prepare(w)
			w.run("merge", "other")
			before = gittest.Git(w.t, w.repo, "rev-parse", "main")
			w.run("merge", "fix", "--squash")
			w.run("rm", "fix")
			return func() {
				w.expect("main", gittest.Git(w.t, w.repo, "rev-parse", "main"), before)
				w.expect("the branch", gittest.Git(w.t, w.repo, "show", "berth/fix:new.txt"), "untracked")
				w.run("revive", "fix")
				w.expect("the work", w.sh("fix", "cat a.txt new.txt"), "committed\nuntracked")
				dropOther(w)
			}
		}},
	}
}
