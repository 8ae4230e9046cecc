package provision

import (
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

type trees struct {
	worktrees []git.Worktree
	notes     []string
	// setUp has the keys of the set-up outputs that are there already.
	setUp []string
}

// makeTrees decides where a workspace's trees come from. It is safe to repeat, and
// returns what it has made also with an error.
func makeTrees(ctx context.Context, s *workspace.Slot) (trees, error) {
	switch w := s.Lease.Record(); {
	case pooled(s.Manager, s.Config, w):
		return fromSpare(ctx, s.Manager, w)
	case w.Owned:
		return fromCheckout(ctx, s.Manager, w)
	default:
		return fromAdopted(ctx, w)
	}
}

// checkOut makes the workspace's directory and trees, and records their worktrees.
func checkOut(ctx context.Context, s *workspace.Slot) error {
	w := s.Lease.Record()
	if err := statedir.Populate(w.Dir, w.ID); err != nil {
		return statedir.Unusable(err)
	}
	made, err := makeTrees(ctx, s)
	crashpoint.Reach(w.Intent.Op + ".registered")
	// What was made goes on record also after a failure, to be undone.
	recorded := s.Lease.Update(context.WithoutCancel(ctx), func(w *record.Workspace) {
		w.Worktrees, w.SetUp, w.Intent.Step = made.worktrees, made.setUp, record.StepStart
		addNotes(w, made.notes)
	})
	if recorded != nil && !fault.Is(recorded, fault.Fenced) {
		s.Warn("unregister unrecorded trees", Unregister(context.WithoutCancel(ctx), w, made.worktrees))
	}
	return errors.Join(err, recorded)
}

// fromCheckout has git check out each repository.
func fromCheckout(ctx context.Context, m *workspace.Manager, w record.Workspace) (made trees, _ error) {
	for _, r := range w.Repos {
		caller.Status(ctx, "checking out %s", r.ID)
		worktrees, notes, err := r.Git.AddWorktree(ctx, WorktreeSpec(m, w, r))
		made.worktrees = append(made.worktrees, worktrees...)
		made.notes = append(made.notes, notes...)
		if err != nil {
			return made, err
		}
	}
	return made, nil
}

// fromSpare finishes a tree that was a spare, or makes one that may become one.
func fromSpare(ctx context.Context, m *workspace.Manager, w record.Workspace) (made trees, err error) {
	r := w.Repos[0]
	var keys []string
	if w.Intent.Op == record.OpFork {
		// The steps that are done in the source count as done in the fork.
		source, _ := m.Records.Get(ctx, store.Key{Tenant: w.Tenant, ID: w.Parent})
		keys = append([]string{}, source.SetUp...)
	}
	made.setUp, err = m.Spares.Fit(w.Dir, r.Path, w.Contract, keys)
	if err != nil {
		return trees{}, git.ErrUnfit
	}
	caller.Status(ctx, "checking out %s", r.ID)
	tree := WorktreeSpec(m, w, r)
	tree.SpareDir = spare.GitMetaDir(w.Dir)
	made.worktrees, made.notes, err = r.Git.AddWorktree(ctx, tree)
	if err == nil {
		err = spare.WriteManifest(w.Dir)
	}
	return made, err
}

// fromAdopted takes the worktrees that the draft described.
func fromAdopted(ctx context.Context, w record.Workspace) (trees, error) {
	var errs []error
	for _, u := range w.Intent.Like {
		errs = append(errs, u.Adopt(ctx))
	}
	return trees{worktrees: w.Intent.Like}, errors.Join(errs...)
}

// WorktreeSpec describes the worktree that a repository of a workspace is to have.
func WorktreeSpec(m *workspace.Manager, w record.Workspace, r record.Repo) git.WorktreeSpec {
	return git.WorktreeSpec{
		Path: r.Path, Rel: r.Rel, Branch: r.Branch, Base: r.Base, Reason: w.LockReason(),
		PrivateRoot: w.Dir.Git(), RefPrefix: "refs/berth/" + w.ID + "/", Stores: m.ObjectStores(w.ID),
		Like: w.Intent.Like,
	}
}

// Unregister takes trees out of git's list, or hands adopted ones back.
func Unregister(ctx context.Context, w record.Workspace, worktrees []git.Worktree) error {
	var errs []error
	if !w.Owned {
		errs = append(errs, private.ExposeGitlinks(worktrees))
	}
	for _, u := range slices.Backward(worktrees) {
		if w.Owned {
			errs = append(errs, u.Unregister(ctx))
		} else {
			errs = append(errs, u.Release(ctx))
		}
	}
	return errors.Join(errs...)
}
