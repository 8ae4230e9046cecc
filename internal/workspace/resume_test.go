package workspace_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestStopHibernatesAndTheNextUseResumes(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, `echo kept > "$HOME/note"; sleep 600 >/dev/null 2>&1 &`)
	berthtest.Must(t, ws.Stop(r.Ctx))
	berthtest.Must(t, ws.Stop(r.Ctx))
	equal(t, "state", r.Info(ws).State, api.Stopped)
	equal(t, "busy", len(r.Busy()), 0)
	equal(t, "home", r.Sh(ws, `cat "$HOME/note"`), "kept")
	remove(r, ws)

	var types []string
	for event, err := range r.Events(r.Ctx, api.EventsRequest{Workspace: ws.ID()}) {
		berthtest.Must(t, err)
		if kind, ok := strings.CutPrefix(event.Type, "workspace."); ok {
			types = append(types, kind)
		}
	}
	equal(t, "events", fmt.Sprint(types), "[created stopped resumed removed]")
}

func TestRuntimesTakeTurnsWithAWorkspace(t *testing.T) {
	first, repo := start(t, "")
	second := berthtest.Open(t, berth.Options{Home: first.Home})
	mine := first.New(repo, "fix")
	theirs := second.New(repo, "fix")
	_, err := theirs.Remove(second.Ctx, allow())
	berthtest.Fails(t, err, fault.Busy)

	first.Sh(mine, "echo first > a.txt")
	berthtest.Must(t, first.Close())
	equal(t, "after the hand-over", second.Sh(theirs, "cat a.txt"), "first")
}

func TestVerifyAdvancesTheRecordAndCanDemandAHead(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	base := r.Info(ws).Repos[0].Head
	onHost(t, ws.Path(), "git commit -q --allow-empty -m One; git commit -q --allow-empty --amend -m Two")
	head := gittest.Git(t, repo, "rev-parse", "berth/fix")

	berthtest.Fails(t, ws.Verify(r.Ctx, api.VerifyRequest{Heads: map[string]string{"": base}}), fault.Mismatched)
	berthtest.Fails(t, ws.Verify(r.Ctx, api.VerifyRequest{Heads: map[string]string{"other": head}}), fault.Invalid)
	berthtest.Must(t, ws.Verify(r.Ctx, api.VerifyRequest{Heads: map[string]string{"repo": head}}))
	equal(t, "head", r.Info(ws).Repos[0].Head, head)
}

func TestResumeRefusesAnotherRemoteButNotNewCredentials(t *testing.T) {
	r, repo := start(t, "")
	gittest.Git(t, repo, "remote", "add", "origin", "https://me:first-token@example.com/project.git")
	ws := r.New(repo, "fix")
	gittest.Git(t, repo, "remote", "set-url", "origin", "https://me:second-token@example.com/project.git")
	berthtest.Must(t, ws.Verify(r.Ctx, api.VerifyRequest{}))

	berthtest.Must(t, ws.Stop(r.Ctx))
	gittest.Git(t, repo, "remote", "set-url", "origin", "https://example.com/another.git")
	_, err := ws.Exec(r.Ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{})
	berthtest.Fails(t, err, fault.Fingerprint)
	berthtest.Must(t, ws.Verify(r.Ctx, api.VerifyRequest{Accept: true}))
	r.Sh(ws, "true")
}

func TestForkIsIndependentOfItsSource(t *testing.T) {
	r, repo := start(t, "")
	source := r.New(repo, "source")
	const state = "git log --format=%s; git status --porcelain; cat a.txt .env"
	want := r.Sh(source, "git commit -q --allow-empty -m Work; echo staged > b.txt; git add b.txt; "+
		"echo edited > a.txt; echo x > .env; "+state)
	fork, err := source.Fork(r.Ctx, api.ForkRequest{Name: "copy"})
	berthtest.Must(t, err)
	equal(t, "the fork", r.Sh(fork, state), want)
	equal(t, "its branch", r.Sh(fork, "git branch --show-current"), "berth/copy")

	r.Sh(fork, "git commit -qam Fork")
	equal(t, "the source", r.Sh(source, state), want)
	again, err := source.Fork(r.Ctx, api.ForkRequest{Name: "copy"})
	berthtest.Must(t, err)
	equal(t, "a repeat", again.ID(), fork.ID())
	_, err = fork.Fork(r.Ctx, api.ForkRequest{Name: "source"})
	berthtest.Fails(t, err, fault.Exists)

	remove(r, source, "dirty")
	berthtest.Must(t, source.Forget(r.Ctx, api.ForgetRequest{Discard: true}))
	_, err = r.GC(r.Ctx)
	berthtest.Must(t, err)
	gittest.Git(t, repo, "gc", "-q", "--prune=now")
	remove(r, fork)
	equal(t, "with the source gone", gittest.Read(t, revive(r, fork), ".env"), "x\n")
}

func TestAdoptedWorktreeIsReleasedAndNeverDeleted(t *testing.T) {
	r, repo := start(t, "")
	_, err := r.Adopt(r.Ctx, api.AdoptRequest{Name: "main", Dir: repo})
	berthtest.Fails(t, err, fault.MainWorktree)

	dir := filepath.Join(gittest.Dir(t), "mine")
	gittest.Git(t, repo, "worktree", "add", "-q", "-b", "mine", dir)
	gittest.Write(t, dir, map[string]string{"a.txt": "begun\n"})
	ws, err := r.Adopt(r.Ctx, api.AdoptRequest{Name: "fix", Dir: dir})
	berthtest.Must(t, err)
	equal(t, "owned", r.Info(ws).Owned, false)
	found, err := r.Find(r.Ctx, dir, "")
	berthtest.Must(t, err)
	equal(t, "found from inside", found.ID(), ws.ID())
	r.Sh(ws, "git commit -qam Work; echo loose > b.txt")

	remove(r, ws)
	equal(t, "the tree", gittest.Git(t, dir, "status", "--porcelain"), " M b.txt")
	equal(t, "the branch", gittest.Git(t, repo, "show", "mine:a.txt"), "begun")
	equal(t, "berth's own directories", trees(r), 0)
	equal(t, "revived elsewhere", gittest.Read(t, revive(r, ws), "b.txt"), "loose\n")
}
