package provision

import (
	"context"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// seed starts a fresh tree's history, and gives it the work that it is to
// begin with.
func seed(ctx context.Context, m *workspace.Manager, ws *live.Workspace) error {
	w := ws.Record()
	if err := ws.Checkpoints.Baseline(ctx); err != nil {
		return err
	}
	if w.Intent.Op == record.OpNew && w.Request.Dirty {
		return ws.Checkpoints.CopyUncommitted(ctx, w.Carried)
	}
	if w.Intent.Checkpoint == "" {
		return nil
	}
	from, err := m.Archive(store.Key{Tenant: w.Tenant, ID: w.Intent.Source}).Get(ctx, w.Intent.Checkpoint)
	if err != nil {
		return err
	}
	if err := inheritStores(ctx, m, w); err != nil {
		return err
	}
	if err := ws.Checkpoints.Apply(ctx, from); err != nil {
		return err
	}
	if w.Intent.Op == record.OpRevive {
		if err := reviveGit(ctx, ws); err != nil {
			return err
		}
	}
	_, err = ws.Capture(ctx, checkpoint.Options{Setup: true, Step: w.Intent.Op})
	return err
}

// finishBuilt gives a workspace that has just been built what it has in the trash.
func finishBuilt(ctx context.Context, m *workspace.Manager, ws *live.Workspace) error {
	if !m.Dirs.Bin(ws.Record()).Exists() {
		return nil
	}
	caller.Status(ctx, "bringing back what was in the trash")
	if err := m.Dirs.EmptyBin(ws.Record()); err != nil {
		return err
	}
	_, err := ws.Capture(ctx, checkpoint.Options{Setup: true, Step: checkpoint.Revived})
	return err
}

// inheritStores gives a fork the objects that its source's checkpoints need.
func inheritStores(ctx context.Context, m *workspace.Manager, w record.Workspace) error {
	if w.Intent.Source == w.ID {
		return nil
	}
	for _, u := range w.Worktrees {
		if err := u.Store().Inherit(ctx, git.StoreIn(m.ObjectStores(w.Intent.Source), u.Rel)); err != nil {
			return err
		}
	}
	return nil
}

// reviveGit brings back what a checkpoint does not hold: private branches and
// stashes, and a HEAD that the user had moved off the branch. The workspace
// goes on from that HEAD if the branch loses nothing by following it.
func reviveGit(ctx context.Context, ws *live.Workspace) error {
	for _, r := range ws.Record().Repos {
		if r.Stray.Commit == "" {
			continue
		}
		ahead, err := ws.Record().WorktreeOf(r).Repo.IsAncestor(ctx, r.Head, r.Stray.Commit)
		if err != nil {
			return err
		}
		if !ahead {
			caller.Note(ctx, "the files are back on %s, but the tree had been on another commit; to go there: "+
				"git reset %s", r.Branch, r.Stray.Commit)
			continue
		}
		r.Stray.Head = "refs/heads/" + r.Branch
		if err := ws.Git.Restore(ctx, []git.State{r.Stray}); err != nil {
			return err
		}
	}
	return ws.Git.Revive(ctx)
}
