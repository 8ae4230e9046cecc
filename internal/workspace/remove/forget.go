package remove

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
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/store"
)

// Forget deletes a record and its saved work. Unless the request says otherwise,
// a tree that is still there becomes an ordinary worktree of the user's, and
// branches stay.
func Forget(ctx context.Context, m *workspace.Manager, key store.Key, req api.ForgetRequest) error {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	switch w := s.Lease.Record(); w.State {
	case api.Provisioning:
		if err := provision.Abandon(ctx, s); err != nil || w.Intent.Op != record.OpRevive {
			return err
		}
	case api.Cleaning, api.Unknown:
		if err := Reconcile(ctx, s); err != nil {
			return err
		}
	}
	defer cancelRemoval(s) // it is still live only after a failure
	// Once the trees have gone the check cannot be made again, so a repeat relies on the first.
	w := s.Lease.Record()
	req.Trees = req.Trees || w.Empty() // there is no worktree to hand over
	repeated := req.Trees && w.Intent.Op == record.OpForget && !treeRemains(w)
	if !req.Discard && !repeated {
		if err := checkMerged(ctx, s); err != nil {
			return err
		}
	}
	w = s.Lease.Record()
	switch {
	case w.State == api.Closed:
	case req.Discard || req.Trees:
		err = deleteTrees(ctx, s, !req.Discard)
	default:
		err = handOver(ctx, s)
	}
	if err == nil && req.Discard {
		err = discardBranches(ctx, s.Lease.Record())
	}
	if err != nil {
		return err
	}
	if err := m.Withdraw(ctx, m.Store, key); err != nil {
		return err
	}
	if err := m.Dirs.Bin(w).Delete(); err != nil {
		return err
	}
	if err := provision.DropPins(ctx, w.Worktrees); err != nil {
		return err
	}
	err = s.Lease.Log(ctx, api.Event{Type: "workspace.forgotten"})
	if err == nil {
		err = s.Lease.Delete(ctx)
	}
	if err != nil || w.State == api.Closed {
		return record.Unrecorded(err, "%s was forgotten", w.Name)
	}
	s.DropDeadline(ctx, w.Expires)
	// These go last, because a repeat needs them to check the work again.
	return discardOwnFiles(m, w)
}

// checkMerged fails with unsaved unless all of the work is known to have landed.
func checkMerged(ctx context.Context, s *workspace.Slot) error {
	name := s.Lease.Record().Name
	refusal := fault.New(fault.Unsaved, "%s has work that has not been merged; nothing was forgotten", name).
		WithHint("see it:      berth revive %s && berth diff %s\nor drop it:  berth forget --discard %s",
			name, name, name)
	judge := func(loose bool) error {
		if loose || !allLanded(ctx, s.Lease.Record()) {
			return refusal
		}
		return nil
	}
	if w := s.Lease.Record(); w.State == api.Closed {
		return judge(w.Unmerged)
	}
	refusal = refusal.WithHint("keep it:     berth merge %s\n"+
		"or drop it:  berth forget --discard %s   (its tree and commits go too)", name, name)
	if s.Lease.Record().Empty() {
		refusal = refusal.WithHint(
			"keep it:     berth export %s --format tar\nor drop it:  berth forget --discard %[1]s", name)
	}
	ws, err := s.Resume(ctx)
	if err != nil {
		refusal.Message = name + " may have work that has not been merged, and cannot be checked: " + err.Error()
		return refusal
	}
	_, err = ws.SaveForRemoval(ctx, false, func(work live.Work) error { return judge(len(work.Uncommitted) > 0) })
	return err
}

// allLanded covers the branches, and what only the sandbox has seen: its own
// branches and stashes, and commits in submodules.
func allLanded(ctx context.Context, w record.Workspace) bool {
	for _, u := range w.Worktrees {
		head := ""
		if i := slices.IndexFunc(w.Repos, func(r record.Repo) bool { return r.Rel == u.Rel }); i >= 0 {
			head = w.Repos[i].Head
			if !landed(ctx, w.LastMerge, w.Repos[i], head) {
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
func handOver(ctx context.Context, s *workspace.Slot) error {
	if err := s.Destroy(ctx); err != nil {
		return err
	}
	w := s.Lease.Record()
	errs := []error{s.Manager.State.Unlink(w), private.ExposeGitlinks(w.Worktrees)}
	for _, u := range w.Worktrees {
		errs = append(errs, u.Release(ctx), u.Unlock(w.LockReason()))
	}
	if w.Owned {
		caller.Note(ctx, "%s stays, as an ordinary git worktree", w.Root)
	}
	return errors.Join(errs...)
}

// discardOwnFiles deletes what berth kept beside trees that have been handed over.
func discardOwnFiles(m *workspace.Manager, w record.Workspace) error {
	if !w.Owned {
		return m.Dirs.Discard(string(w.Dir))
	}
	var errs []error
	entries, _ := os.ReadDir(string(w.Dir)) // it has gone if the trees were deleted
	for _, entry := range entries {
		if path := filepath.Join(string(w.Dir), entry.Name()); path != w.Dir.Work() {
			errs = append(errs, m.Dirs.Discard(path))
		}
	}
	return errors.Join(errs...)
}
