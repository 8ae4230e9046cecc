package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	edited     = "src/fmt/print.go"
	bwrapTitle = "`bwrap --unshare-all … sh -c true`"
)

func edit(tree string, i int) {
	file := get(os.OpenFile(filepath.Join(tree, edited), os.O_WRONLY|os.O_APPEND, 0))
	get(fmt.Fprintf(file, "// edit %d\n", i))
	must(file.Close())
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		must(fmt.Errorf(format, args...))
	}
}

// settled returns an agent whose workspace has nothing left to do.
func (u *user) settled(name string) *agent {
	a := u.agent(name)
	a.call("Bash", `{"command":"true"}`)
	u.warm()
	return a
}

func (a *agent) checkpoint() trial {
	last := ""
	return func(i int) time.Duration {
		edit(a.tree, i)
		before := last
		took := timed(func() { last = a.call("Checkpoint", `{}`) })
		expect(last != before, "an edit made no new checkpoint: %s", last)
		return took
	}
}

func checkpoint(l *lab, runs int) []result {
	a, tree := l.user(l.corpus(), "").settled("task"), l.plain(l.corpus())
	plain := func(i int) time.Duration {
		edit(tree, i)
		return timed(func() {
			l.run(tree, "git", "add", "-A")
			l.run(tree, "git", "commit-tree", "-m", "Checkpoint", l.run(tree, "git", "write-tree"))
		})
	}
	return []result{
		interleave(runs, a.checkpoint(), plain).against("Checkpoint over MCP, after one edit",
			"`git add -A` and `commit-tree`", 1.0/10),
	}
}

// restore goes back over an edit that no checkpoint has yet, so it has to save
// that first.
func (a *agent) restore() trial {
	a.call("Checkpoint", `{"label":"start"}`)
	content := func() string { return string(get(os.ReadFile(filepath.Join(a.tree, edited)))) }
	want := content()
	return func(i int) time.Duration {
		edit(a.tree, i)
		took := timed(func() { a.call("Restore", `{"id":"start"}`) })
		expect(content() == want, "%s was not restored", edited)
		return took
	}
}

func restore(l *lab, runs int) []result {
	a, tree := l.user(l.corpus(), "").settled("task"), l.plain(l.corpus())
	plain := func(i int) time.Duration {
		edit(tree, i)
		return timed(func() { l.run(tree, "git", "reset", "-q", "--hard") })
	}
	return []result{
		interleave(runs, a.restore(), plain).against("Restore over MCP, one file", "`git reset --hard`", 1.0/5),
	}
}

func (l *lab) bwrap(int) time.Duration {
	return timed(func() {
		l.run("", "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
			"sh", "-c", "true")
	})
}

func bash(l *lab, runs int) []result {
	a := l.user(l.corpus(), "").settled("task")
	ours := func(int) time.Duration { return timed(func() { a.call("Bash", `{"command":"true"}`) }) }
	return []result{interleave(runs, ours, l.bwrap).against("Bash `true` over MCP", bwrapTitle, 1.2)}
}

func (u *user) execute(int) time.Duration {
	return timed(func() { u.do("exec", "task", "--", "true") })
}

func execute(l *lab, runs int) []result {
	u := l.user(l.corpus(), "")
	u.settled("task")
	return []result{interleave(runs, u.execute, l.bwrap).against("`berth exec NAME -- true`", bwrapTitle, 3)}
}

func grep(l *lab, runs int) (results []result) {
	const literal = "ErrUnexpectedEOF"
	bare := l.scratch()
	for _, program := range []string{"git", "sh"} {
		must(os.Symlink(get(exec.LookPath(program)), filepath.Join(bare, program)))
	}
	u := l.user(l.corpus(), "")
	for _, way := range []struct {
		name, title, path string
		most              float64
	}{{"with", "Grep", os.Getenv("PATH"), 1.2}, {"without", "Grep, built in, on a literal", bare, 2}} {
		u.extra = []string{"PATH=" + way.path}
		a := u.agent(way.name)
		found := u.sh(way.name, "command -v rg || true") != ""
		expect(found == (way.name == "with"), "the workspace that is to be %s ripgrep is not", way.name)
		u.warm()
		ours := func(int) time.Duration {
			var text string
			took := timed(func() { text = a.call("Grep", fmt.Sprintf(`{"pattern":%q}`, literal)) })
			expect(strings.Contains(text, "src/archive/tar/reader.go"), "Grep found only: %s", text)
			return took
		}
		plain := func(int) time.Duration { return timed(func() { l.run(a.tree, "rg", "-l", literal, ".") }) }
		results = append(results, interleave(runs, ours, plain).against(way.title, "`rg -l`", way.most))
	}
	return results
}

// build has no unmeasured run, because each takes a minute.
func build(l *lab, runs int) []result {
	// A sandbox has another home, and so not the user's go env settings.
	const script = `GOCACHE=$(mktemp -d); export GOCACHE GOENV=off GOFLAGS=; go build std; rm -r "$GOCACHE"`
	u := l.user(l.small(), "")
	u.settled("task")
	skipFirst := func(f func()) trial {
		return func(i int) time.Duration {
			settle()
			if i == 0 {
				return 0
			}
			return timed(f)
		}
	}
	inside := skipFirst(func() { u.sh("task", script) })
	outside := skipFirst(func() { l.run(u.repo, "env", "TMPDIR="+l.dir, "sh", "-ec", script) })
	return []result{interleave(runs, inside, outside).against("a cold `go build std` inside", "the same outside", 1.03)}
}
