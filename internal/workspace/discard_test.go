package workspace_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/runenv"
)

const commitWork = "git commit -q --allow-empty -m Work"

func TestDiscardingAWorkspaceInUseLeavesNothingOfIt(t *testing.T) {
	r, repo := start(t, "")
	ws := r.New(repo, "fix")
	r.Sh(ws, commitWork+"; echo x > a.txt")
	berthtest.Fails(t, ws.Forget(r.Ctx, api.ForgetRequest{}), fault.Unsaved)
	r.Sh(ws, "true")
	gittest.Git(t, ws.Path(), "commit", "-q", "--allow-empty", "-m", "By hand")
	berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{Discard: true}))

	equal(t, "its directory is there", exists(filepath.Dir(filepath.Dir(ws.Path()))), false)
	equal(t, "git lists it", strings.Contains(gittest.Git(t, repo, "worktree", "list"), ws.Path()), false)
	equal(t, "its refs", gittest.Git(t, repo, "for-each-ref", "refs/heads/berth", "refs/berth"), "")
}

func TestANewWorkspaceDoesNotStartOnDiscardedCommits(t *testing.T) {
	r, repo := start(t, "")
	first := r.New(repo, "fix")
	r.Sh(first, commitWork)
	remove(r, first)
	kept := gittest.Git(t, repo, "rev-parse", "berth/fix")

	// The second goes on from the first, and gives back only what it added.
	second := r.New(repo, "fix")
	r.Sh(second, commitWork)
	remove(r, second)
	berthtest.Must(t, second.Forget(r.Ctx, api.ForgetRequest{Discard: true}))
	equal(t, "the branch", gittest.Git(t, repo, "rev-parse", "berth/fix"), kept)

	berthtest.Must(t, first.Forget(r.Ctx, api.ForgetRequest{Discard: true}))
	equal(t, "the third's start", r.Sh(r.New(repo, "fix"), "git rev-parse HEAD"),
		gittest.Git(t, repo, "rev-parse", "HEAD"))
}

func TestDiscardingLeavesABranchThatIsTheUsers(t *testing.T) {
	r, repo := start(t, "")
	gittest.Git(t, repo, "branch", "mine")
	for branch, then := range map[string][]string{
		"mine":       nil,
		"berth/out":  {"worktree", "add", "-q", filepath.Join(gittest.Dir(t), "out"), "berth/out"},
		"berth/move": {"branch", "-f", "berth/move", "main"},
	} {
		ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: filepath.Base(branch), Branch: branch})
		berthtest.Must(t, err)
		r.Sh(ws, commitWork)
		remove(r, ws)
		if then != nil {
			gittest.Git(t, repo, then...)
		}
		before := gittest.Git(t, repo, "rev-parse", branch)
		berthtest.Must(t, ws.Forget(r.Ctx, api.ForgetRequest{Discard: true}))
		equal(t, branch, gittest.Git(t, repo, "rev-parse", branch), before)
	}
}

func TestAFailedPlacementDoesNotHideTheSavedWorkspace(t *testing.T) {
	r, repo := start(t, "")
	saved := r.New(repo, "fix")
	r.Sh(saved, commitWork+"; echo saved > note.txt")
	remove(r, saved, "dirty")

	_, err := r.Placement(repo).Prepare(r.Ctx, runenv.Request{Task: "fix", ResumeDir: saved.Path()})
	if hint := berthtest.Fails(t, err, fault.Mismatched).Hint; !strings.Contains(hint, "berth revive fix") {
		t.Errorf("the hint is %q", hint)
	}
	failure := errors.New("no model")
	_, err = r.Placement(repo).Prepare(r.Ctx, runenv.Request{Task: "fix"},
		func(context.Context, *runenv.Run) error { return failure })
	equal(t, "the later step failed", errors.Is(err, failure), true)

	found, err := r.Find(r.Ctx, repo, "fix")
	berthtest.Must(t, err)
	equal(t, "the workspace of that name", found.ID(), saved.ID())
	equal(t, "its work", gittest.Read(t, revive(r, found), "note.txt"), "saved\n")
}
