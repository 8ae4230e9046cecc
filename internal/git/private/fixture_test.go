package private

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/guesttest"
	"github.com/berth/berth/internal/git"
)

// workspace is a real worktree with a real guest. It has no sandbox, so a
// script runs "inside" with git aimed at the private directory.
type workspace struct {
	t      testing.TB
	ctx    context.Context
	repo   string
	name   string
	config Config
	*Syncer

	mu    sync.Mutex
	notes []string
}

type options struct {
	// name defaults to task.
	name string
	// env is added to the caller's environment.
	env      []string
	separate bool
	// pools, if set, isolates it.
	pools string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newRepo(t testing.TB) string {
	return gittest.New(t, map[string]string{"a": "a\n", "b": "b\n", "dir/c": "c\n", "other/deep/d": "d\n"})
}

func start(t testing.TB) *workspace { return open(t, newRepo(t), options{}) }

func open(t testing.TB, repo string, o options) *workspace {
	t.Helper()
	if o.name == "" {
		o.name = "task"
	}
	w := &workspace{t: t, repo: repo, name: o.name}
	// Git's background work would race with the test's own git gc and clean-up.
	noMaintenance := []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false"}
	w.ctx = caller.WithProgress(caller.WithEnv(t.Context(), slices.Concat(gittest.Env(), noMaintenance, o.env)),
		func(p api.Progress) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.notes = append(w.notes, p.Message)
		})
	dir := gittest.Dir(t)
	source := must(git.Discover(w.ctx, repo))
	base, _ := source.Git().Line(w.ctx, "rev-parse", "-q", "--verify", "HEAD")
	worktrees, _, err := source.AddWorktree(w.ctx, git.WorktreeSpec{
		Path: filepath.Join(dir, "tree"), Rel: ".", Branch: o.name, Base: base, Reason: "test",
		PrivateRoot: filepath.Join(dir, "git"), RefPrefix: "refs/berth/" + o.name + "/0/",
		Stores: filepath.Join(repo, "..", "stores-"+filepath.Base(repo), o.name),
	})
	w.check(err)
	if o.pools != "" {
		worktrees = Isolate(worktrees, o.pools)
	}
	for _, u := range worktrees {
		must(Init(w.ctx, u))
		if o.separate {
			w.check(os.RemoveAll(u.Private))
		}
	}
	w.config = Config{
		Guest: guesttest.Start(t, dir), Worktrees: worktrees, Env: insideEnv(), Dir: filepath.Join(dir, "sync"),
		RemoteTree: o.separate,
	}
	w.reopen()
	w.check(w.Supply(w.ctx))
	return w
}

func (w *workspace) reopen() { w.Syncer = must(Open(w.ctx, w.config)) }

// insideEnv has no identity and no configuration.
func insideEnv() []string {
	return []string{"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "GIT_CONFIG_NOSYSTEM=1", "GIT_EDITOR=true"}
}

func (w *workspace) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *workspace) worktree() git.Worktree { return w.config.Worktrees[0] }

func shell(t testing.TB, dir string, env []string, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, stderr.String())
	}
	return strings.TrimSuffix(string(out), "\n")
}

// inside points each .git at its private directory for the length of a script.
func (w *workspace) inside(script string) string {
	w.t.Helper()
	defer w.link(func(u git.Worktree) string { return u.Admin })
	w.link(func(u git.Worktree) string { return u.Private })
	return shell(w.t, w.worktree().Tree, append(insideEnv(), "P="+w.worktree().Private), script)
}

func (w *workspace) link(to func(git.Worktree) string) {
	for _, u := range w.config.Worktrees {
		w.check(os.WriteFile(filepath.Join(u.Tree, ".git"), []byte("gitdir: "+to(u)+"\n"), 0o644))
	}
}

// outside is the user's editor in the tree.
func (w *workspace) outside(script string) string {
	w.t.Helper()
	w.link(func(u git.Worktree) string { return u.Admin })
	return shell(w.t, w.worktree().Tree, append(caller.Env(w.ctx), "A="+w.worktree().Admin), script)
}

// user is the user in their own checkout.
func (w *workspace) user(script string) string {
	w.t.Helper()
	return shell(w.t, w.repo, caller.Env(w.ctx), script)
}

// step runs a script inside and syncs, which must have nothing to say.
func (w *workspace) step(script string) git.State {
	w.t.Helper()
	w.inside(script)
	return w.quiet()
}

func (w *workspace) quiet() git.State {
	w.t.Helper()
	state := w.sync()
	w.said()
	return state
}

func (w *workspace) sync() git.State {
	w.t.Helper()
	states, err := w.Sync(w.ctx)
	w.check(err)
	return states[0]
}

func (w *workspace) restore(states ...git.State) {
	w.t.Helper()
	w.check(w.Restore(w.ctx, states))
}

// said checks the notes since the last call, each by a part of its text.
func (w *workspace) said(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.EqualFunc(w.notes, want, strings.Contains) {
		w.t.Fatalf("notes = %q, want %q", w.notes, want)
	}
	w.notes = nil
}

// summary leaves out the marks that hide gitlinks, which only the host has.
const summary = "git rev-parse -q --verify HEAD || true; git status --porcelain=v2 -uall --ignore-submodules; " +
	"git ls-files -s -v | sed s/^h.160000/H\\ 160000/"

// agree checks that git sees the same on both sides.
func (w *workspace) agree() {
	w.t.Helper()
	for _, u := range w.config.Worktrees {
		script := "cd '" + u.Rel + "'; " + summary
		equal(w.t, w.inside(script), w.outside(script))
	}
}

// collect is the harshest clean-up that the user can run.
func (w *workspace) collect() {
	w.t.Helper()
	w.user("git reflog expire --expire=now --all; git gc -q --prune=now; git fsck --no-dangling")
}

// remove takes the tree away as a removal does, and leaves the pins.
func (w *workspace) remove() {
	w.t.Helper()
	for _, u := range w.config.Worktrees {
		w.check(os.RemoveAll(u.Admin))
		w.check(os.RemoveAll(u.Private))
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got:\n%v\nwant:\n%v", got, want)
	}
}

// commit is a script that commits one file.
func commit(name, text string) string {
	return fmt.Sprintf("echo %[2]s > %[1]s; git add %[1]s; git commit -qm %[2]s;", name, text)
}
