package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// stores is the directory of a workspace's git object stores.
func (m *Manager) stores(id string) string { return m.state.Join("objects", id) }

// ownWorktrees points at the worktrees that have anchors of this workspace's. While it is
// being revived or adopted, some are in its intent.
func ownWorktrees(w *record.Workspace) (worktrees []*git.Worktree) {
	for i := range w.Worktrees {
		worktrees = append(worktrees, &w.Worktrees[i])
	}
	if w.Intent.Op == opRevive || w.Intent.Op == opAdopt {
		for i := range w.Intent.Like {
			worktrees = append(worktrees, &w.Intent.Like[i])
		}
	}
	return worktrees
}

// openStores sees to it that each worktree has a store. A workspace from before there
// were stores has its anchors moved out of the repository.
func (m *Manager) openStores(ctx context.Context, s *slot) error {
	m.moveOldAnchors(ctx, s.key.Tenant)
	w := s.lease.Record()
	w.Worktrees, w.Intent.Like = slices.Clone(w.Worktrees), slices.Clone(w.Intent.Like)
	moved := false
	for _, u := range ownWorktrees(&w) {
		err := u.Repo.MakeStore()
		if u.Repo.Store == "" {
			*u, err = u.MoveIntoStore(ctx, m.stores(w.ID))
			moved = moved || u.Repo.Store != ""
		}
		if err != nil {
			return fmt.Errorf("open the git objects of %s: %w", w.Name, err)
		}
	}
	if !moved {
		return nil
	}
	return s.lease.Update(ctx, func(now *record.Workspace) { now.Worktrees, now.Intent.Like = w.Worktrees, w.Intent.Like })
}

// moveOldAnchors gives stores, in the background, to the tenant's workspaces that
// nobody may ever use again. It does that once; berth gc tries again.
func (m *Manager) moveOldAnchors(ctx context.Context, tenant string) {
	if _, done := m.anchorsMoved.LoadOrStore(tenant, true); done {
		return
	}
	m.later("move old anchors out of their repositories", func() error {
		ctx := caller.WithEnv(context.Background(), caller.Env(ctx))
		all, err := m.all(ctx, store.Query{Tenant: tenant})
		for _, w := range slices.DeleteFunc(all, hasStores) {
			if _, failure := m.withStores(ctx, w.Key); !fault.Is(failure, fault.Busy) {
				err = errors.Join(err, failure)
			}
		}
		return err
	})
}

func hasStores(w record.Workspace) bool {
	return !slices.ContainsFunc(w.Worktrees, func(u git.Worktree) bool { return u.Repo.Store == "" })
}

// withStores is [Manager.Get] for a caller that makes git objects, and may need
// no lease for anything else.
func (m *Manager) withStores(ctx context.Context, key store.Key) (record.Workspace, error) {
	w, err := m.Get(ctx, key)
	if err != nil || hasStores(w) {
		return w, err
	}
	s, err := m.holdWith(ctx, key, m.settings.LastValid())
	if err != nil {
		return w, err
	}
	defer m.leave(s)
	return s.lease.Record(), nil
}

// inheritStores gives a fork the objects that its source's checkpoints need.
func (m *Manager) inheritStores(ctx context.Context, w record.Workspace) error {
	if w.Intent.Source == w.ID {
		return nil
	}
	for _, u := range w.Worktrees {
		if err := u.Repo.InheritStore(ctx, git.StoreIn(m.stores(w.Intent.Source), u.Rel)); err != nil {
			return err
		}
	}
	return nil
}

// collectStores prunes the stores of the workspaces that are at rest. A live one
// prunes its own when it thins its checkpoints.
func (m *Manager) collectStores(ctx context.Context, tenant string, kept *[]string) error {
	all, err := m.all(ctx, store.Query{Tenant: tenant, States: []api.State{api.Active, api.Stopped, api.Closed}})
	if err != nil {
		return err
	}
	for _, w := range all {
		if hasStores(w) && !slices.ContainsFunc(w.Worktrees, git.Worktree.PruneDue) {
			continue
		}
		err := m.collectStore(ctx, w.Key)
		if err != nil && !fault.Is(err, fault.Busy) && !fault.Is(err, fault.NotFound) {
			*kept = append(*kept, fmt.Sprintf("the git objects of %s: %v", w.Name, err))
		}
	}
	return ctx.Err()
}

func (m *Manager) collectStore(ctx context.Context, key store.Key) error {
	if m.live(key) != nil {
		return nil
	}
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	var errs []error
	for _, u := range s.lease.Record().Worktrees {
		if s.owner.Load() == nil {
			errs = append(errs, u.PruneStore(ctx))
		}
	}
	return errors.Join(errs...)
}

// verifyObjects looks for git objects that the workspace needs and that have gone,
// and takes from the sandbox those that it still has.
func (m *Manager) verifyObjects(ctx context.Context, s *slot) error {
	w := s.lease.Record()
	check := func() error {
		for _, u := range w.Worktrees {
			if err := u.CheckObjects(ctx); err != nil {
				return err
			}
		}
		o := s.owner.Load()
		if o == nil {
			return nil
		}
		return o.Git().CheckObjects(ctx)
	}
	missing := func(err error) bool {
		_, fromGit := errors.AsType[*git.Error](err)
		return fromGit
	}
	err := check()
	if !missing(err) {
		return err
	}
	o, failure := m.resume(ctx, s)
	if failure == nil {
		failure = o.Git().Recover(ctx)
	}
	m.warn(s, "recover git objects from the sandbox", failure)
	if err = check(); !missing(err) {
		return err
	}
	return fault.New(fault.Damaged, "%s needs git objects that are gone (%w); its files are as they were", w.Name, err).
		WithHint("if a remote has them, git fetch them in your checkout and repeat the command\n"+
			"otherwise copy the files that you need from %s", w.Root)
}
