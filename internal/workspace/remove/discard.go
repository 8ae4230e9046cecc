package remove

import (
	"context"
	"os"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/provision"
)

// deleteTrees ends a workspace that is in use and deletes its trees unsaved, so
// it needs no sandbox. Trees that are not surely berth's go to the user instead.
// With merged, the caller has found that all of the work has landed.
func deleteTrees(ctx context.Context, s *workspace.Slot, merged bool) error {
	w := s.Lease.Record()
	if !w.Owned {
		return handOver(ctx, s)
	}
	found, err := inspect(ctx, w, allowance{codes: []fault.Code{fault.Missing, fault.Mismatched, fault.Unowned}})
	if fault.Is(err, fault.MainWorktree) || err == nil && len(found.keep) > 0 {
		return handOver(ctx, s)
	} else if err != nil {
		return err
	}
	if err := s.Destroy(ctx); err != nil {
		return err
	}
	if err := recordForget(ctx, s, found, merged); err != nil {
		return err
	}
	if err := s.Manager.State.Unlink(w); err != nil {
		return err
	}
	if err := s.Manager.Dirs.Discard(string(w.Dir)); err != nil {
		return err
	}
	return provision.Unregister(ctx, w, w.Worktrees)
}

// recordForget counts as the workspace's own what was committed in its trees from
// outside the sandbox, and notes for a repeat whether the work had landed.
func recordForget(ctx context.Context, s *workspace.Slot, found survey, merged bool) error {
	w := s.Lease.Record()
	repos := slices.Clone(w.Repos)
	for i, r := range repos {
		worktree := w.WorktreeOf(r)
		if _, strayed := found.strays[worktree]; strayed || !slices.Contains(found.present, worktree) {
			continue
		}
		tip, err := r.Git.Tip(ctx, r.Branch)
		if err != nil {
			return err
		}
		repos[i].Head = tip
	}
	err := s.Lease.Update(ctx, func(w *record.Workspace) {
		w.Repos = repos
		if merged {
			w.Intent = record.Intent{Op: record.OpForget}
		}
	})
	return record.Unrecorded(err, "the sandbox of %s was deleted", w.Name)
}

// discardBranches takes a workspace's commits off its branches, so that the next
// one of its name does not start on them.
func discardBranches(ctx context.Context, w record.Workspace) error {
	for _, r := range w.Repos {
		if !w.Owned || !r.NewBranch && r.Branch != record.DefaultBranch(w.Name) {
			continue // the user's own
		}
		if err := discardBranch(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// discardBranch deletes a branch that the workspace made, and takes one that it
// found back to where that was. One that somebody else has moved or checked out
// stays as it is.
func discardBranch(ctx context.Context, r record.Repo) error {
	if _, err := os.Stat(r.Git.CommonDir); err != nil {
		return nil // the repository has gone, and the branch with it
	}
	tip, err := r.Git.Tip(ctx, r.Branch)
	if err != nil || tip == "" || tip == r.Base && !r.NewBranch {
		return err
	}
	_, err = r.PlanBranch(ctx)
	if tip != r.Head || fault.Is(err, fault.Exists) {
		caller.Note(ctx, "the branch %s stays, because it has been moved or checked out outside the workspace",
			r.Branch)
		return nil
	} else if err != nil {
		return err
	}
	if r.NewBranch {
		_, err = r.Git.DeleteBranch(ctx, r.Branch, tip)
	} else {
		err = r.Git.UpdateRefs(ctx, git.RefUpdate{Name: "refs/heads/" + r.Branch, New: r.Base, Old: tip})
	}
	if err == nil && tip != r.Base {
		caller.Note(ctx, "the commits on %s were discarded; it was at %.12s", r.Branch, tip)
	}
	return err
}
