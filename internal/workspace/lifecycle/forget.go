package lifecycle

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/store"
)

// Forget deletes a record and its saved work. Unless the request says otherwise,
// a tree that is still there becomes an ordinary worktree of the user's, and
// branches stay.
func (m *Manager) Forget(ctx context.Context, key store.Key, req api.ForgetRequest) error {
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	switch w := s.lease.Record(); w.State {
	case api.Provisioning:
		if err := m.abandonInterrupted(ctx, s); err != nil || w.Intent.Op != opRevive {
			return err
		}
	case api.Cleaning, api.Unknown:
		if err := m.reconcile(ctx, s); err != nil {
			return err
		}
	}
	if !req.Discard {
		if err := m.checkMerged(ctx, s); err != nil {
			return err
		}
	}
	w := s.lease.Record()
	switch {
	case w.State == api.Closed:
	case req.Discard || req.Trees:
		err = m.deleteTrees(ctx, s)
	default:
		err = m.handOver(ctx, s)
	}
	if err == nil && req.Discard {
		err = discardBranches(ctx, s.lease.Record())
	}
	if err != nil {
		return err
	}
	if err := m.bin(w).Delete(); err != nil {
		return err
	}
	if err := dropAnchors(ctx, w.Worktrees); err != nil {
		return err
	}
	if err := s.lease.Log(ctx, api.Event{Type: "workspace.forgotten"}); err != nil {
		return err
	}
	return s.lease.Delete(ctx)
}

// checkMerged fails with unsaved unless all of the work is known to have landed.
func (m *Manager) checkMerged(ctx context.Context, s *slot) error {
	name := s.lease.Record().Name
	refusal := fault.New(fault.Unsaved, "%s has work that has not been merged; nothing was forgotten", name).
		WithHint("see it:      berth revive %s && berth diff %s\nor drop it:  berth forget --discard %s", name, name, name)
	judge := func(loose bool) error {
		if loose || !allLanded(ctx, s.lease.Record()) {
			return refusal
		}
		return nil
	}
	if w := s.lease.Record(); w.State == api.Closed {
		return judge(w.Unmerged)
	}
	refusal = refusal.WithHint("keep it:     berth merge %s\nor drop it:  berth forget --discard %s   (its tree and commits go too)", name, name)
	o, err := m.resume(ctx, s)
	if err != nil {
		refusal.Message = name + " may have work that has not been merged, and cannot be checked: " + err.Error()
		return refusal
	}
	_, err = o.Seal(ctx, false, func(work owner.Work) error { return judge(len(work.Uncommitted) > 0) })
	return err
}

// allLanded covers the branches, and what only the sandbox has seen: its own
// branches and stashes, and commits in submodules.
func allLanded(ctx context.Context, w record.Workspace) bool {
	for _, u := range w.Worktrees {
		head := ""
		if i := slices.IndexFunc(w.Repos, func(r record.Repo) bool { return r.Rel == u.Rel }); i >= 0 {
			if head = w.Repos[i].Head; !landed(ctx, w.Repos[i], head) {
				return false
			}
		}
		if left, err := private.Unmerged(ctx, u, head); err != nil || len(left) > 0 {
			return false
		}
	}
	return true
}

// handOver ends a live workspace and leaves its trees to the user.
func (m *Manager) handOver(ctx context.Context, s *slot) error {
	if err := m.destroy(ctx, s); err != nil {
		return err
	}
	w := s.lease.Record()
	errs := []error{m.state.Unlink(w), private.Unseal(w.Worktrees)}
	for _, u := range w.Worktrees {
		errs = append(errs, u.Release(ctx), u.Unlock(lockReason(w)))
	}
	if !w.Owned {
		return errors.Join(append(errs, m.discard(string(w.Dir)))...)
	}
	entries, _ := os.ReadDir(string(w.Dir))
	for _, entry := range entries {
		if path := filepath.Join(string(w.Dir), entry.Name()); path != w.Dir.Work() {
			errs = append(errs, m.discard(path))
		}
	}
	caller.Note(ctx, "%s stays, as an ordinary git worktree", w.Root)
	return errors.Join(errs...)
}
