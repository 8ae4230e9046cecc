package remove

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/provider"
)

// survey is what a removal found before it touched anything.
type survey struct {
	// present holds the worktrees whose trees are there to be saved.
	present []git.Worktree
	// missing is true if some of the files are not there to be saved.
	missing bool
	// keep names the repositories whose directories are not ours to delete.
	keep []string
	// strays holds, by worktree, a HEAD that is not on the workspace's branch.
	strays map[git.Worktree]string
}

func inspect(ctx context.Context, w record.Workspace, allow allowance) (survey, error) {
	found := survey{strays: map[git.Worktree]string{}}
	for _, r := range w.Repos {
		worktree := w.WorktreeOf(r)
		status, err := worktree.Inspect(ctx)
		if err != nil {
			return found, err
		}
		if w.Owned && status.Locked && status.Reason != w.LockReason() && !allow.has(fault.Locked) {
			return found, fault.New(fault.Locked, "somebody else has locked the tree of %s (%q); nothing was removed",
				w.Name, status.Reason).
				WithHint("if that no longer holds: berth rm --allow locked %s", w.Name)
		}
		problem := w.Mismatch(r, status)
		if problem != nil && !allow.has(problem.Code) {
			problem.Message += "; nothing was removed"
			return found, problem
		}
		if !status.Unregistered && status.Branch != r.Branch {
			head, err := worktree.Head(ctx)
			if err != nil {
				return found, err
			}
			if head != "" {
				found.strays[worktree] = head
			}
		}
		switch {
		case problem == nil || problem.Code == fault.Mismatched:
			for _, u := range w.Worktrees {
				if subpath.Within(worktree.Tree, u.Tree) {
					found.present = append(found.present, u)
				}
			}
		case problem.Code == fault.Unowned:
			found.keep = append(found.keep, r.ID)
		}
	}
	found.missing = len(found.present) < len(w.Worktrees)
	if problem := w.EmptyRootMissing(); problem != nil {
		if !allow.has(problem.Code) {
			problem.Message += "; nothing was removed"
			return found, problem
		}
		found.missing = true
	}
	return found, nil
}

// save does all of a removal that can be refused, and ends with the work saved
// and the record in the cleaning state. It returns what was given up.
func save(ctx context.Context, s *workspace.Slot, allow allowance) (discarded []string, err error) {
	defer func() {
		if err != nil {
			cancelRemoval(s)
		}
	}()
	w := s.Lease.Record()
	found, err := inspect(ctx, w, allow)
	if err != nil {
		return nil, err
	}
	if found.missing {
		if err := saveRemote(ctx, s, allow); err != nil {
			return nil, err
		}
		// The live workspace expects trees that are gone, and so would the next use.
		s.Warn("close the sandbox of a missing tree", s.CloseLive(ctx, provider.Hibernate))
	}
	if s.Live() == nil {
		defer func() {
			if err != nil { // the next use has to verify the workspace, and find room for it
				s.Warn("close the sandbox of a refused removal",
					s.CloseLive(context.WithoutCancel(ctx), provider.Hibernate))
			}
		}()
	}
	var work live.Work
	if len(found.present) > 0 || w.Empty() && !found.missing {
		caller.Status(ctx, "saving %s", w.Name)
		work, err = saveLive(ctx, s, found.present, allow)
	} else {
		work, err = lastSaved(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	strays := map[string]git.State{}
	for worktree, head := range found.strays {
		strays[worktree.Rel], err = worktree.SaveStray(ctx, head)
		if err != nil {
			return nil, err
		}
	}
	crashpoint.Reach("rm.saved")
	err = s.Lease.Update(ctx, func(w *record.Workspace) {
		w.State, w.Intent = api.Cleaning, record.Intent{Op: record.OpRemove, Keep: found.keep}
		w.Saved = work.Checkpoint
		for i := range w.Repos {
			w.Repos[i].Stray = strays[w.Repos[i].Rel]
		}
		// What could not be looked at is taken to hold something.
		w.Unmerged = len(work.Uncommitted) > 0 || len(found.strays) > 0 || found.missing
		if w.Owned && !found.missing {
			w.Intent.Step = record.StepSaved
		}
	})
	crashpoint.Reach("rm.recorded")
	return work.Unsaved, err
}

func cancelRemoval(s *workspace.Slot) {
	if ws := s.Live(); ws != nil {
		ws.CancelRemoval()
	}
}

func saveLive(ctx context.Context, s *workspace.Slot, worktrees []git.Worktree, allow allowance) (live.Work, error) {
	w, ws := s.Lease.Record(), s.Live()
	if ws == nil {
		var err error
		ws, err = s.StartToSave(ctx, worktrees)
		if err != nil {
			return live.Work{}, fmt.Errorf("%s cannot be saved, so nothing was removed: %w", w.Name, err)
		}
	}
	if w.Owned && !allow.has(fault.Busy) {
		if err := checkVacant(ctx, w); err != nil {
			return live.Work{}, err
		}
	}
	work, err := ws.SaveForRemoval(ctx, !allow.has(fault.Dirty), func(work live.Work) error {
		switch {
		case !w.Owned:
			return nil // the files stay where they are
		case len(work.Uncommitted) > 0 && !allow.has(fault.Dirty) && w.Empty():
			return fault.New(fault.Dirty, "%s has %s (%s); nothing was removed",
				w.Name, english.Plural(len(work.Uncommitted), "file", ""), git.Few(work.Uncommitted)).
				WithHint("keep them:    berth export %s --format tar\n"+
					"or remove it: berth rm --force %s   (berth revive brings them back)", w.Name, w.Name)
		case len(work.Uncommitted) > 0 && !allow.has(fault.Dirty):
			return fault.New(fault.Dirty, "%s has %s (%s); nothing was removed",
				w.Name, english.Plural(len(work.Uncommitted), "uncommitted file", ""), git.Few(work.Uncommitted)).
				WithHint("keep them:    berth merge %s\n"+
					"or remove it: berth rm --force %s   (berth revive brings them back)", w.Name, w.Name)
		case len(work.Unsaved) > 0 && !allow.discard:
			return cannotSave(w, work.Unsaved)
		}
		return nil
	})
	if err != nil {
		return work, err
	}
	if err := ws.SaveConversations(ctx); err != nil && !allow.discard {
		return work, fmt.Errorf(
			"the conversations of %s cannot be saved, so nothing was removed (--discard loses them): %w",
			w.Name, err)
	}
	return work, ws.Tree.KeepCaches(ctx)
}

func cannotSave(w record.Workspace, unsaved []string) error {
	return fault.New(fault.Unsaved, "%s has work that cannot be saved (%s); nothing was removed",
		w.Name, git.Few(unsaved)).
		WithHint("keep them:     move them out of %s, or raise the budget under [checkpoints] in config.toml\n"+
			"or lose them:  add --discard", w.Root)
}

// saveRemote saves a sandbox that has files of its own, which it still has when
// the host's tree is gone.
func saveRemote(ctx context.Context, s *workspace.Slot, allow allowance) error {
	ws := s.Live()
	if ws == nil {
		return nil
	}
	unsaved, err := ws.Tree.SaveRemote(ctx)
	switch {
	case allow.discard:
		return nil
	case err != nil:
		return cannotSave(ws.Record(), []string{err.Error()})
	case len(unsaved) > 0:
		return cannotSave(ws.Record(), unsaved)
	}
	return ws.Tree.SaveForStop(ctx)
}

// lastSaved returns the work of a workspace that has no tree left to look at.
func lastSaved(ctx context.Context, s *workspace.Slot) (live.Work, error) {
	c, err := s.Manager.Archive(s.Key).Latest(ctx)
	if fault.Is(err, fault.NotFound) {
		err = nil
	}
	return live.Work{Checkpoint: c.ID}, err
}
