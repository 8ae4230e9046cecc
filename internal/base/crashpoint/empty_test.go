package crashpoint_test

func emptyScenarios() []scenario {
	withFiles := func(w *world) {
		w.run("new", "fix", "--empty", "--env", "KEY=value", "--ttl", "1h")
		w.sh("fix", "echo work > notes")
	}
	check := func(w *world, name string) { w.expect(name, w.sh(name, "echo $KEY; cat ~/notes"), "value\nwork") }
	return []scenario{
		{name: "new empty", command: []string{"new", "fix", "--empty", "--ttl", "1h"}, prepare: func(w *world) func() {
			return func() { w.expect("the files", w.sh("fix", "ls -A"), "") }
		}},
		{name: "fork empty", command: []string{"fork", "fix", "copy"}, prepare: func(w *world) func() {
			withFiles(w)
			return func() {
				check(w, "copy")
				w.run("forget", "--discard", "copy")
			}
		}},
		{name: "rm empty", command: []string{"rm", "--force", "fix"}, prepare: func(w *world) func() {
			withFiles(w)
			return func() {
				w.run("revive", "fix")
				check(w, "fix")
			}
		}},
	}
}
