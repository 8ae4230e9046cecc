package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// ObjectStores is the directory of a workspace's git object stores.
func (m *Manager) ObjectStores(id string) string { return m.State.Join("objects", id) }

// ownWorktrees points at the worktrees that have pins of this workspace's. While it is
// being revived or adopted, some are in its intent.
func ownWorktrees(w *record.Workspace) (worktrees []*git.Worktree) {
	for i := range w.Worktrees {
		worktrees = append(worktrees, &w.Worktrees[i])
	}
	if w.Intent.Op == record.OpRevive || w.Intent.Op == record.OpAdopt {
		for i := range w.Intent.Like {
			worktrees = append(worktrees, &w.Intent.Like[i])
		}
	}
	return worktrees
}

// openStores makes sure that each worktree has a store. A workspace from before there
// were stores has its pins moved out of the repository.
func (s *Slot) openStores(ctx context.Context) error {
	s.Manager.moveOldPins(ctx, s.Key.Tenant)
	w := s.Lease.Record()
	w.Worktrees, w.Intent.Like = slices.Clone(w.Worktrees), slices.Clone(w.Intent.Like)
	moved := false
	for _, u := range ownWorktrees(&w) {
		err := u.Store().Make()
		if u.Repo.Store == "" {
			*u, err = u.MoveIntoStore(ctx, s.Manager.ObjectStores(w.ID))
			moved = moved || u.Repo.Store != ""
		}
		if err != nil {
			return fmt.Errorf("open the git objects of %s: %w", w.Name, err)
		}
	}
	if !moved {
		return nil
	}
	return s.Lease.Update(ctx, func(now *record.Workspace) {
		now.Worktrees, now.Intent.Like = w.Worktrees, w.Intent.Like
	})
}

// moveOldPins gives stores, in the background, to the tenant's workspaces that
// nobody may ever use again. It does that once; berth gc tries again.
func (m *Manager) moveOldPins(ctx context.Context, tenant string) {
	if _, done := m.pinsMoved.LoadOrStore(tenant, true); done {
		return
	}
	m.Later("move old pins out of their repositories", func() error {
		ctx := caller.WithEnv(context.Background(), caller.Env(ctx))
		all, err := m.Records.All(ctx, store.Query{Tenant: tenant})
		for _, w := range slices.DeleteFunc(all, HasStores) {
			if _, failure := m.WithStores(ctx, w.Key); !fault.Is(failure, fault.Busy) {
				err = errors.Join(err, failure)
			}
		}
		return err
	})
}

// HasStores is false for a workspace from before there were stores.
func HasStores(w record.Workspace) bool {
	return !slices.ContainsFunc(w.Worktrees, func(u git.Worktree) bool { return u.Repo.Store == "" })
}

// WithStores is [Records.Get] for a caller that makes git objects, and may need
// no lease for anything else.
func (m *Manager) WithStores(ctx context.Context, key store.Key) (record.Workspace, error) {
	w, err := m.Records.Get(ctx, key)
	if err != nil || HasStores(w) {
		return w, err
	}
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return w, err
	}
	defer s.Leave()
	return s.Lease.Record(), nil
}
