package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/process/occupant"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// allowance is the refusals that a removal may pass.
type allowance struct {
	codes   []fault.Code
	discard bool
}

func parseAllowance(req api.RemoveRequest) (allowance, error) {
	kinds := []fault.Code{fault.Dirty, fault.Locked, fault.Missing, fault.Unowned, fault.Mismatched, fault.Busy}
	allow := allowance{discard: req.Discard}
	for _, kind := range req.Allow {
		code := fault.Code(strings.TrimSpace(kind))
		if !slices.Contains(kinds, code) {
			return allow, fault.New(fault.Invalid, "%q is not something that a removal can allow", kind).
				WithHint("choose from: %s", strings.Trim(fmt.Sprint(kinds), "[]"))
		}
		allow.codes = append(allow.codes, code)
	}
	return allow, nil
}

func (a allowance) has(code fault.Code) bool { return slices.Contains(a.codes, code) }

// Remove saves a workspace's work and deletes its trees.
func (m *Manager) Remove(ctx context.Context, key store.Key, req api.RemoveRequest) (api.Removal, error) {
	allow, err := parseAllowance(req)
	if err != nil {
		return api.Removal{}, err
	}
	s, err := m.hold(ctx, key)
	if err != nil {
		return api.Removal{}, err
	}
	defer m.leave(s)
	return m.remove(ctx, s, allow)
}

func (m *Manager) remove(ctx context.Context, s *slot, allow allowance) (removal api.Removal, err error) {
	switch w := s.lease.Record(); w.State {
	case api.Closed:
		removal.Already = true
	case api.Provisioning:
		markClosed(&w)
		return api.Removal{Workspace: w.View()}, m.abandonInterrupted(ctx, s)
	case api.Cleaning, api.Unknown:
		allow.codes = append(allow.codes, fault.Missing) // it may have deleted some trees already
		err = m.reconcile(ctx, s)
	}
	if err == nil && usable(s.lease.Record()) == nil {
		if removal.Discarded, err = m.save(ctx, s, allow); err == nil {
			err = m.dismantle(ctx, s)
		}
	}
	if err != nil {
		return api.Removal{}, err
	}
	w := s.lease.Record()
	removal.Workspace, removal.Trash = w.View(), m.trashed(s)
	for _, r := range w.Repos {
		if r.BranchKept && !slices.Contains(removal.KeptBranches, r.Branch) {
			removal.KeptBranches = append(removal.KeptBranches, r.Branch)
		}
	}
	return removal, nil
}

// survey is what a removal found before it touched anything.
type survey struct {
	// present holds the worktrees whose trees are there to be saved.
	present []git.Worktree
	// keep names the repositories whose directories are not ours to delete.
	keep []string
	// strays holds, by worktree, a HEAD that is not on the workspace's branch.
	strays map[git.Worktree]string
}

func inspect(ctx context.Context, w record.Workspace, allow allowance) (survey, error) {
	found := survey{strays: map[git.Worktree]string{}}
	for _, r := range w.Repos {
		worktree := worktreeOf(w, r)
		status, err := worktree.Inspect(ctx)
		if err != nil {
			return found, err
		}
		if w.Owned && status.Locked && status.Reason != lockReason(w) && !allow.has(fault.Locked) {
			return found, fault.New(fault.Locked, "somebody else has locked the tree of %s (%q); nothing was removed", w.Name, status.Reason).
				WithHint("if that no longer holds: berth rm --allow locked %s", w.Name)
		}
		problem := misplaced(w, r, status)
		if problem != nil && !allow.has(problem.Code) {
			problem.Message += "; nothing was removed"
			return found, problem
		}
		if !status.Unregistered && status.Branch != r.Branch {
			if head, err := worktree.Head(ctx); err != nil {
				return found, err
			} else if head != "" {
				found.strays[worktree] = head
			}
		}
		switch {
		case problem == nil || problem.Code == fault.Mismatched:
			for _, u := range w.Worktrees {
				if sandbox.Within(worktree.Tree, u.Tree) {
					found.present = append(found.present, u)
				}
			}
		case problem.Code == fault.Unowned:
			found.keep = append(found.keep, r.ID)
		}
	}
	return found, nil
}

// save does all of a removal that can be refused, and ends with the work saved
// and the record in the cleaning state. It returns what was given up.
func (m *Manager) save(ctx context.Context, s *slot, allow allowance) (discarded []string, err error) {
	w := s.lease.Record()
	found, err := inspect(ctx, w, allow)
	if err != nil {
		return nil, err
	}
	if len(found.present) < len(w.Worktrees) {
		if err := saveSeparate(ctx, s, allow); err != nil {
			return nil, err
		}
		// This owner expects trees that are gone, and so would the next use.
		m.warn(s, "close the owner of a missing tree", s.closeOwner(ctx, provider.Hibernate))
		defer func() {
			if err != nil {
				m.warn(s, "close the owner of a missing tree", s.closeOwner(ctx, provider.Hibernate))
			}
		}()
	}
	var work owner.Work
	if len(found.present) > 0 {
		caller.Status(ctx, "saving %s", w.Name)
		work, err = m.saveLive(ctx, s, found.present, allow)
	} else {
		work, err = m.lastSaved(ctx, s.key)
	}
	if err != nil {
		return nil, err
	}
	strays := map[string]git.State{}
	for worktree, head := range found.strays {
		if strays[worktree.Rel], err = worktree.SaveStray(ctx, head); err != nil {
			return nil, err
		}
	}
	crashpoint.Reach("rm.saved")
	err = s.lease.Update(ctx, func(w *record.Workspace) {
		w.State, w.Intent = api.Cleaning, record.Intent{Op: opRemove, Keep: found.keep}
		w.Saved = work.Checkpoint
		for i := range w.Repos {
			w.Repos[i].Stray = strays[w.Repos[i].Rel]
		}
		// What could not be looked at is taken to hold something.
		w.Unmerged = len(work.Uncommitted) > 0 || len(found.strays) > 0 || len(found.present) < len(w.Worktrees)
		if w.Owned && len(found.present) == len(w.Worktrees) {
			w.Intent.Step = stepSaved
		}
	})
	crashpoint.Reach("rm.recorded")
	return work.Unsaved, err
}

func (m *Manager) saveLive(ctx context.Context, s *slot, worktrees []git.Worktree, allow allowance) (owner.Work, error) {
	w, o := s.lease.Record(), s.owner.Load()
	if o == nil {
		var err error
		if o, err = m.start(ctx, s, worktrees); err != nil {
			return owner.Work{}, fmt.Errorf("%s cannot be saved, so nothing was removed: %w", w.Name, err)
		}
	}
	if w.Owned && !allow.has(fault.Busy) {
		if err := checkVacant(ctx, w); err != nil {
			return owner.Work{}, err
		}
	}
	work, err := o.Seal(ctx, !allow.has(fault.Dirty), func(work owner.Work) error {
		switch {
		case !w.Owned:
			return nil // the files stay where they are
		case len(work.Uncommitted) > 0 && !allow.has(fault.Dirty):
			return fault.New(fault.Dirty, "%s has %s (%s); nothing was removed", w.Name, count(len(work.Uncommitted), "uncommitted file"), git.Few(work.Uncommitted)).
				WithHint("keep them:    berth merge %s\nor put away:  berth rm --force %s   (berth revive brings them back)", w.Name, w.Name)
		case len(work.Unsaved) > 0 && !allow.discard:
			return cannotSave(w, work.Unsaved)
		}
		return nil
	})
	if err != nil {
		return work, err
	}
	return work, o.KeepCaches(ctx)
}

func cannotSave(w record.Workspace, unsaved []string) error {
	return fault.New(fault.Unsaved, "%s has work that cannot be saved (%s); nothing was removed", w.Name, git.Few(unsaved)).
		WithHint("keep them:     move them out of %s, or raise the budget under [checkpoints] in config.toml\nor lose them:  add --discard", w.Root)
}

// saveSeparate saves a sandbox that has files of its own, which it still has when
// the host's tree is gone.
func saveSeparate(ctx context.Context, s *slot, allow allowance) error {
	o := s.owner.Load()
	if o == nil {
		return nil
	}
	unsaved, err := o.SaveSeparate(ctx)
	switch {
	case allow.discard:
		return nil
	case err != nil:
		return cannotSave(o.Record(), []string{err.Error()})
	case len(unsaved) > 0:
		return cannotSave(o.Record(), unsaved)
	}
	return o.Stow(ctx)
}

// treeRemains reports whether a tree that an interrupted removal was to delete is
// still in its place.
func treeRemains(w record.Workspace) bool {
	there := func(path string) bool {
		_, err := os.Lstat(path)
		return !errors.Is(err, fs.ErrNotExist)
	}
	doomed := func(r record.Repo) bool { return !slices.Contains(w.Intent.Keep, r.ID) && there(r.Path) }
	return w.Owned && slices.ContainsFunc(w.Repos, doomed)
}

// lastSaved returns the work of a workspace that has no tree left to look at.
func (m *Manager) lastSaved(ctx context.Context, key store.Key) (owner.Work, error) {
	c, err := m.Archive(key).Latest(ctx)
	if fault.Is(err, fault.NotFound) {
		err = nil
	}
	return owner.Work{Checkpoint: c.ID}, err
}

// checkVacant refuses while a process that is not the workspace's own could go
// on writing to the tree after it has been saved.
func checkVacant(ctx context.Context, w record.Workspace) error {
	// A caller that stands in the tree has its own shell there.
	standing, _ := realPath(caller.Env(ctx).Get("PWD"))
	var names []string
	for _, p := range occupant.Of(w.Root) {
		if p.Writing || !sandbox.Within(w.Root, standing) {
			names = append(names, fmt.Sprintf("%s[%d]", p.Name, p.PID))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fault.New(fault.Busy, "%s is in use outside its sandbox, by %s; nothing was removed", w.Name, git.Few(names)).
		WithHint("close them first, or go ahead: berth rm --allow busy %s", w.Name)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
