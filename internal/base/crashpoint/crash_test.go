package crashpoint_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

const (
	makeWork = `echo committed > a.txt; git commit -qam Work
		git -C lib commit -q --allow-empty -m Inner
		echo stashed > a.txt; git stash -q
		echo staged > dir/b.txt; git add dir; echo edited > dir/b.txt
		echo untracked > new.txt; echo ignored > .env`
	readWork = `git log -1 --format=%s; git -C lib log -1 --format=%s; git show :dir/b.txt; cat a.txt dir/b.txt new.txt .env`
	wantWork = "Work\nInner\nstaged\ncommitted\nedited\nuntracked\nignored"
)

// scenario is one command to interrupt. Prepare returns the check of what must
// hold once the command has been repeated.
type scenario struct {
	command []string
	prepare func(*world) (check func())
	// between, if set, is what a user does after the crash and before the repeat.
	between func(*world)
	// name tells apart the scenarios of one command.
	name string
}

func withWork(w *world) {
	w.run("new", "fix")
	w.sh("fix", makeWork)
}

func checkRevived(w *world) {
	w.expect("the work", w.sh("fix", readWork), wantWork)
	w.expect("the stash", w.sh("fix", "git show stash:a.txt"), "stashed")
}

// withTrash adds what only the trash keeps.
func withTrash(w *world) {
	withWork(w)
	w.sh("fix", `mkdir -p cache ~/.cache; echo '*' > cache/.gitignore; echo > cache/pyvenv.cfg
		for f in cache/x ~/.cache/x ~/notes "$TMPDIR/x"; do echo kept > "$f"; done`)
}

func checkTrash(w *world) {
	w.expect("the trash", w.sh("fix", `cat cache/x ~/.cache/x ~/notes "$TMPDIR/x" | xargs`), "kept kept kept kept")
}

func checkFresh(w *world) {
	w.expect("the tree", w.sh("fix", "git status --porcelain; git branch --show-current; cat a.txt lib/l.txt"),
		"berth/fix\na\nl")
}

func scenarios() []scenario {
	var path string
	var late bool
	return []scenario{
		{command: []string{"new", "fix"}, prepare: func(w *world) func() { return func() { checkFresh(w) } }},
		{name: "new from a spare", command: []string{"new", "fix"}, prepare: func(w *world) func() {
			gittest.Commit(w.t, w.repo, "Earlier", map[string]string{"a.txt": "earlier\n"})
			w.run("warm")
			gittest.Commit(w.t, w.repo, "Later", map[string]string{"a.txt": "a\n"})
			return func() {
				w.run("new", "other")
				if w.run("path", "other") == w.run("path", "fix") {
					w.t.Error("two workspaces have one tree")
				}
				w.run("rm", "other")
				w.run("forget", "other")
				w.run("gc")
				checkFresh(w)
			}
		}},
		{command: []string{"warm"}, prepare: func(w *world) func() {
			// This makes warm remove a workspace, and wait while its tree is recycled.
			gittest.Commit(w.t, w.repo, "Contract", map[string]string{
				"berth.toml": "[[setup]]\nrun = 'echo built > .env'\ninputs = ['a.txt']\noutputs = ['.env']\n",
			})
			return func() {
				w.run("new", "fix")
				checkFresh(w)
				w.expect("the set-up", w.sh("fix", "cat .env"), "built")
			}
		}},
		{command: []string{"fork", "fix", "copy"}, prepare: func(w *world) func() {
			withWork(w)
			return func() {
				w.expect("the fork", w.sh("copy", readWork), wantWork)
				checkRevived(w)
				w.run("rm", "--force", "copy")
				w.run("forget", "--discard", "copy")
			}
		}},
		{command: []string{"merge", "fix"}, prepare: func(w *world) func() {
			withWork(w)
			gittest.Commit(w.t, w.repo, "Meanwhile", map[string]string{"other.txt": "other\n"})
			return func() {
				for name, want := range map[string]string{
					"a.txt": "committed\n", "dir/b.txt": "edited\n", "new.txt": "untracked\n", "other.txt": "other\n",
				} {
					w.expect(name, gittest.Read(w.t, w.repo, name), want)
				}
				w.expect("merges", gittest.Git(w.t, w.repo, "rev-list", "--count", "--merges", "main"), "1")
				w.expect("the workspace", w.sh("fix", "git status --porcelain; cat .env"), "ignored")
				gittest.Git(w.t, w.repo, "submodule", "update", "-q", "--no-fetch")
			}
		}},
		{command: []string{"sync", "fix"}, prepare: func(w *world) func() {
			withWork(w)
			gittest.Commit(w.t, w.lib, "Later", map[string]string{"l.txt": "later\n"})
			gittest.Commit(w.t, w.repo, "Meanwhile", map[string]string{"other/c.txt": "other\n"})
			const status = "git status --porcelain"
			before := w.sh("fix", status)
			return func() {
				w.expect("the status", w.sh("fix", status), before)
				w.expect("the log", w.sh("fix", "git log -2 --format=%s"), "Work\nMeanwhile")
				w.expect("the files", w.sh("fix", "cat other/c.txt lib/l.txt"), "other\nlater")
				w.run("undo", "fix")
				checkRevived(w)
				w.expect("the files after undo", w.sh("fix", "echo *; cat lib/l.txt"), "a.txt dir lib new.txt\nl")
			}
		}},
		{command: []string{"restore", "fix", "good"}, prepare: func(w *world) func() {
			withWork(w)
			w.run("checkpoint", "fix", "-m", "good")
			w.sh("fix", "git rm -qrf dir; git commit -qm Wreck; rm .env; mkdir x; echo x > x/x; echo file > dir")
			gittest.Write(w.t, w.run("path", "fix"), map[string]string{"outside.txt": "not yet saved\n"})
			return func() {
				checkRevived(w)
				w.expect("the files", w.sh("fix", "echo *"), "a.txt dir lib new.txt")
				if log := w.run("log", "fix", "--json"); !strings.Contains(log, "outside.txt") {
					w.t.Errorf("the edit from outside was not saved first:\n%s", log)
				}
			}
		}},
		{
			command: []string{"rm", "--force", "fix"},
			prepare: func(w *world) func() {
				withTrash(w)
				path, late = w.run("path", "fix"), false
				return func() {
					if _, err := os.Stat(path); err == nil {
						w.t.Error("the tree is still there")
					}
					w.run("revive", "fix")
					checkRevived(w)
					checkTrash(w)
					if late {
						w.expect("work done after the crash", w.sh("fix", "cat late.txt"), "late")
					}
				}
			},
			between: func(*world) {
				late = os.WriteFile(filepath.Join(path, "late.txt"), []byte("late\n"), 0o644) == nil
			},
		},
		{command: []string{"revive", "fix"}, prepare: func(w *world) func() {
			withTrash(w)
			w.run("rm", "--force", "fix")
			return func() {
				checkRevived(w)
				checkTrash(w)
			}
		}},
	}
}

// play runs a scenario, with interrupt in place of the command's first run.
func (s scenario) play(t *testing.T, berth string, interrupt func(*world)) {
	w := newWorld(t, berth)
	check := s.prepare(w)
	interrupt(w)
	// A killed daemon's socket takes connections until the kernel has ended it.
	for deadline := time.Now().Add(time.Minute); w.command("ls").Run() != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	if s.between != nil {
		s.between(w)
	}
	w.run(s.command...)
	check()
	w.checkNothingLeaked("fix")
}

// TestRepeatingACommandFinishesItAfterAKill kills the daemon at every marked
// step of each command, and then at BERTH_TEST_CRASHES random moments (30 by
// default): at each of those once alone, and once with the gits that it runs.
func TestRepeatingACommandFinishesItAfterAKill(t *testing.T) {
	need.Env(t, "BERTH_TEST_LONG")
	marks := t.TempDir()
	berth := filepath.Join(t.TempDir(), "berth")
	const module = "github.com/berth/berth"
	build := exec.Command("go", "build", "-tags=crashtest", "-o", berth,
		"-ldflags=-s -X "+module+"/internal/base/crashpoint.Dir="+marks, module+"/cmd/berth")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	crashes := 30
	if n, err := strconv.Atoi(os.Getenv("BERTH_TEST_CRASHES")); err == nil {
		crashes = n
	}
	all := slices.Concat(scenarios(), mergeScenarios(), emptyScenarios())
	for i, s := range all {
		t.Run(cmp.Or(s.name, s.command[0]), func(t *testing.T) {
			var steps []string
			var takes time.Duration
			s.play(t, berth, func(w *world) {
				w.run("ls")
				berthtest.Must(t, os.WriteFile(filepath.Join(marks, "reached"), nil, 0o600))
				began := time.Now()
				w.run(s.command...)
				takes = time.Since(began)
				steps = slices.Compact(slices.Sorted(strings.FieldsSeq(gittest.Read(t, marks, "reached"))))
			})
			if s.command[0] != "warm" { // no other command waits for these
				steps = slices.DeleteFunc(steps, func(step string) bool { return strings.HasPrefix(step, "spare.") })
			}
			if len(steps) < 2 {
				t.Fatalf("the command marks too few steps: %v", steps)
			}
			for _, step := range steps {
				t.Run(step, func(t *testing.T) {
					s.play(t, berth, func(w *world) { killAtStep(w, filepath.Join(marks, step), s.command) })
				})
			}
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for n := i; n < crashes; n += len(all) {
				share := random.Float64()
				delay := time.Duration(share * float64(takes))
				t.Run(fmt.Sprintf("at %.3f", share), func(t *testing.T) {
					s.play(t, berth, func(w *world) { killAfter(w, w.daemon(), delay, s.command) })
				})
				t.Run(fmt.Sprintf("group at %.3f", share), func(t *testing.T) {
					s.play(t, berth, func(w *world) { killAfter(w, -w.daemon(), delay, s.command) })
				})
			}
		})
	}
}

func killAtStep(w *world, mark string, command []string) {
	berthtest.Must(w.t, os.WriteFile(mark, nil, 0o600))
	_ = w.command(command...).Run()
	if os.Remove(mark) == nil {
		w.t.Fatal("the step was not reached")
	}
}

// killAfter takes a process id, or its negative for the group, as kill(2) does.
func killAfter(w *world, pid int, delay time.Duration, command []string) {
	cmd := w.command(command...)
	berthtest.Must(w.t, cmd.Start())
	time.Sleep(delay)
	berthtest.Must(w.t, syscall.Kill(pid, syscall.SIGKILL))
	_ = cmd.Wait()
}
