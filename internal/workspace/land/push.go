package land

import (
	"context"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// Push sends each repository's commits to the workspace's branch on a remote.
// Git runs on the host, so the caller's credentials never enter the sandbox.
func Push(ctx context.Context, m *workspace.Manager, key store.Key, req api.PushRequest) (api.Push, error) {
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return api.Push{}, err
	}
	defer release()
	w := ws.Record()
	point, err := savedPoint(ctx, m, w)
	if err != nil {
		return api.Push{}, err
	}
	snapshot, works, err := worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
	if err != nil {
		return api.Push{}, err
	}
	if err := checkSettled(w, works, "pushed"); err != nil {
		return api.Push{}, err
	}
	for _, r := range w.Repos {
		if !r.NewBranch && !workOf(works, r.Rel).State.OnBranch() {
			return api.Push{}, fault.New(fault.Mismatched, "HEAD in %s is not on %s; nothing was pushed",
				w.Name, r.Branch).
				WithHint("go back to it: berth exec %s -- git switch %s", w.Name, shellword.Quote(r.Branch))
		}
	}
	tips, err := m.Archive(key).Tips(ctx)
	if err != nil {
		return api.Push{}, err
	}
	uncommitted, err := snapshot.Uncommitted(ctx)
	if err != nil {
		return api.Push{}, err
	}
	if len(uncommitted) > 0 {
		caller.Note(ctx, "only commits are pushed, which leaves out %s (%s)",
			english.Plural(len(uncommitted), "uncommitted file", ""), git.Few(uncommitted))
	}
	if moved := movedSubmodules(works); len(moved) > 0 {
		caller.Note(ctx, "commits in a submodule are not pushed (%s); push them from your own copy of it",
			git.Few(moved))
	}
	var result api.Push
	for _, r := range w.Repos {
		work := workOf(works, r.Rel)
		pushed := api.RepoPush{ID: r.ID, Branch: r.Branch, Head: work.State.Commit}
		if pushed.Head == "" || len(w.Repos) > 1 && pushed.Head == r.Base && r.NewBranch {
			continue
		}
		caller.Status(ctx, "pushing %s of %s", r.Branch, r.ID)
		pushed.Remote, pushed.Already, err = work.Worktree.Push(ctx, git.PushRequest{
			Head: pushed.Head, Remote: req.Remote, Force: req.Force, Had: tips[r.Rel],
		})
		if err != nil {
			return api.Push{}, partlyPushed(result.Repos, r.ID, err)
		}
		result.Repos = append(result.Repos, pushed)
	}
	if len(result.Repos) == 0 {
		return api.Push{}, fault.New(fault.NotFound, "%s has no commits to push", w.Name).
			WithHint("commit its work first: berth exec %s -- git commit", w.Name)
	}
	err = ws.Lease.Log(ctx, api.Event{Type: "workspace.pushed"})
	return result, record.Unrecorded(err, "%s was pushed", w.Name)
}

// partlyPushed keeps a refusal of one repository from saying that nothing changed.
func partlyPushed(done []api.RepoPush, failed string, cause error) error {
	var pushed []string
	for _, r := range done {
		if !r.Already {
			pushed = append(pushed, r.ID)
		}
	}
	if len(pushed) == 0 {
		return cause
	}
	return fault.New(fault.OutcomeUnknown, "%s was pushed, but %s was not: %w", git.Few(pushed), failed, cause).
		WithHint("%s", fault.From(cause).Hint)
}
