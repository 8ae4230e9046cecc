package private

import (
	"io"
	"runtime"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
)

// hold runs a script in the guest until it has printed something, and returns
// the way to close its input and wait for its end.
func (w *workspace) hold(script string) (finish func() (exitCode int)) {
	w.t.Helper()
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	ended := make(chan int, 1)
	go func() {
		result, _ := wire.Run(w.ctx, w.config.Guest, wire.Command{
			Argv: []string{"sh", "-ec", script}, Dir: w.worktree().Tree, Stdin: stdin, Stdout: stdout,
			Env: append(insideEnv(), "GIT_DIR="+w.worktree().Private, "GIT_WORK_TREE="+w.worktree().Tree),
		})
		_ = stdout.Close()
		ended <- result.ExitCode
	}()
	_, err := output.Read(make([]byte, 100))
	w.check(err)
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return func() int {
		w.check(input.Close())
		return <-ended
	}
}

// waitingCommit holds index.lock, closed, for as long as its editor is open.
const waitingCommit = "echo agent > b; GIT_EDITOR='echo editing; read x || echo agent >' git commit -qa"

func TestLocksOfAKilledGitAreCleared(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.step(`echo agent > b; ! GIT_EDITOR='kill -9 $PPID #' git commit -qa; test -e $P/index.lock`)
	w.step("git commit -qam again")
	for lock, repeat := range map[string]string{
		"HEAD":            "git switch -q --detach; git switch -q task",
		"refs/heads/task": "git commit -q --allow-empty -m more",
		"refs/tags/a/b":   "git tag a/b",
		"refs/stash":      "echo s > a; git stash -q",
		"packed-refs":     "git pack-refs --all",
		"config":          "git config a.b c",
		"modules/m/index": "test ! -e $P/modules/m/index.lock",
	} {
		w.step("mkdir -p $(dirname $P/" + lock + "); touch $P/" + lock + ".lock")
		w.step(repeat)
	}
	w.agree()
}

func TestALiveGitKeepsItsLock(t *testing.T) {
	t.Parallel()
	w := start(t)
	first := w.quiet()
	w.step(commit("a", "one"))
	finish := w.hold(waitingCommit)
	w.inside("touch -t 200101010101 $P/index.lock")
	w.quiet()
	equal(t, fault.From(w.Restore(w.ctx, []git.State{first})).Code, fault.Busy)
	equal(t, finish(), 0)
	w.quiet()
	equal(t, w.user("git log --format=%s -2 task"), "agent\none")
	w.agree()
}

func TestALockThatAProgramHasOpenStaysWhileOthersGo(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("open files are known only through /proc")
	}
	w := start(t)
	finish := w.hold(
		"exec 3> $GIT_DIR/config.lock; touch -t 200101010101 $GIT_DIR/config.lock $GIT_DIR/index.lock; echo open; cat")
	w.quiet()
	w.inside("test -e $P/config.lock -a ! -e $P/index.lock")
	equal(t, finish(), 0)
	w.quiet()
	w.inside("test ! -e $P/config.lock")
}
