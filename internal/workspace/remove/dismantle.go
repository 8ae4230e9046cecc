package remove

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/provision"
)

// Reconcile settles a removal that was interrupted. If the tree is still in its
// place, somebody may have worked in it since it was saved, so the workspace
// goes back into use and a removal has to save it again.
func Reconcile(ctx context.Context, s *workspace.Slot) error {
	w := s.Lease.Record()
	if !treeRemains(w) {
		return dismantle(ctx, s)
	}
	if err := s.Manager.Dirs.Bin(w).Undo(); err != nil {
		return err
	}
	return s.Lease.Update(ctx, func(w *record.Workspace) {
		w.State, w.Intent, w.Saved = api.Active, record.Intent{}, ""
		for i := range w.Repos {
			w.Repos[i].State = api.RepoActive
		}
	})
}

// dismantle takes a saved workspace from cleaning to closed. Once begun it is
// not given up for the caller's sake, and nothing stronger is tried when a step
// fails: the record says unknown, and a repeat goes on from there.
func dismantle(ctx context.Context, s *workspace.Slot) error {
	ctx = context.WithoutCancel(ctx)
	repos := slices.Clone(s.Lease.Record().Repos)
	for i := range repos {
		repos[i].State = api.RepoUnknown
	}
	failure, expires := deleteAll(ctx, s, repos), s.Lease.Record().Expires
	event := api.Event{Type: "workspace.removed"}
	if failure != nil {
		event.Type = "workspace.removal_failed"
	}
	err := s.Lease.Update(ctx, func(w *record.Workspace) {
		w.Repos, w.State = repos, api.Unknown
		if failure == nil {
			w.MarkClosed()
		}
	}, event)
	if failure != nil {
		name := s.Lease.Record().Name
		return fault.New(fault.CleanupUnconfirmed, "the work of %s is saved, but its removal did not finish: %w",
			name, failure).
			WithHint("remove the cause, then repeat: berth rm %s", name)
	}
	crashpoint.Reach("rm.closed")
	if err == nil {
		s.DropDeadline(ctx, expires)
	}
	return record.Unrecorded(err, "%s was saved and removed", s.Lease.Record().Name)
}

func deleteAll(ctx context.Context, s *workspace.Slot, repos []record.Repo) error {
	m := s.Manager
	caches, err := skippedCaches(ctx, s)
	if err != nil {
		return err
	}
	if ws := s.Live(); ws != nil {
		m.Spares.KeepWatcher(ws.Record().Dir, ws.Checkpoints.TakeWatcher())
		defer func() { m.Spares.TakeWatcher(ws.Record().Dir).Close() }() // unless recycling has taken it
	}
	if err := s.Destroy(ctx); err != nil {
		return err
	}
	crashpoint.Reach("rm.stopped")
	if err := s.Lease.Check(ctx); err != nil {
		return err
	}
	if err := m.Withdraw(ctx, m.Store, s.Key); err != nil {
		return err
	}
	w := s.Lease.Record()
	if err := fillBin(ctx, m, w, s.Config, caches); err != nil {
		return err
	}
	crashpoint.Reach("rm.kept")
	if err := discardTrees(ctx, m, w); err != nil {
		return err
	}
	crashpoint.Reach("rm.discarded")
	var errs []error
	for i := range repos {
		r := &repos[i]
		worktrees := slices.DeleteFunc(slices.Clone(w.Worktrees), func(u git.Worktree) bool {
			return !subpath.Within(r.Path, u.Tree)
		})
		err := provision.Unregister(ctx, w, worktrees)
		crashpoint.Reach("rm.unregistered")
		if err == nil && w.Owned {
			err = settleBranch(ctx, w.LastMerge, r, slices.Contains(w.Intent.Keep, r.ID))
		}
		errs = append(errs, err)
		if err == nil {
			r.State = api.RepoRemoved
		}
	}
	crashpoint.Reach("rm.branches")
	return errors.Join(errs...)
}

func discardTrees(ctx context.Context, m *workspace.Manager, w record.Workspace) error {
	if err := m.State.Unlink(w); err != nil {
		return err
	}
	if len(w.Intent.Keep) == 0 {
		provision.Recycle(ctx, m, w)
		return m.Dirs.Discard(string(w.Dir))
	}
	for _, r := range w.Repos {
		if slices.Contains(w.Intent.Keep, r.ID) || !w.Owned {
			caller.Note(ctx, "%s was released, not deleted", r.Path)
		} else if err := m.Dirs.Discard(r.Path); err != nil {
			return err
		}
	}
	return m.Dirs.Discard(w.Dir.Output())
}

// settleBranch deletes a branch that berth made and whose work has landed.
func settleBranch(ctx context.Context, last record.Landing, r *record.Repo, released bool) error {
	if _, err := os.Stat(r.Git.CommonDir); err != nil {
		return nil // the repository has gone, and the branch with it
	}
	tip, err := r.Git.Tip(ctx, r.Branch)
	r.BranchKept = tip != ""
	if err != nil || tip == "" {
		return err
	}
	r.Head = tip
	if !r.NewBranch || released || !landed(ctx, last, *r, tip) {
		return nil
	}
	gone, err := r.Git.DeleteBranch(ctx, r.Branch, tip)
	r.BranchKept = !gone
	return err
}

// landed answers no when it cannot tell.
func landed(ctx context.Context, last record.Landing, r record.Repo, tip string) bool {
	targets, merged := []string{r.Target}, slices.Contains(r.Merged, tip)
	for _, move := range last.Moves {
		if move.Repo == r.ID && move.Head == tip {
			targets, merged = append(targets, move.Into), merged && stands(ctx, r.Git, move)
		}
	}
	if tip == r.Base || merged {
		return true
	}
	yes, err := r.Git.Landed(ctx, tip, targets)
	return yes && err == nil
}

// stands is false for a merge that the user has taken off its branch, as with git reset.
func stands(ctx context.Context, repo git.Repo, move record.Move) bool {
	now, err := repo.Tip(ctx, move.Into)
	if err != nil || now == "" {
		return err == nil // a branch is usually deleted because it was merged in turn
	}
	has, err := repo.IsAncestor(ctx, move.After, now)
	return has && err == nil
}
