package lifecycle

import (
	"context"
	"errors"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// Use returns a workspace's owner, after resuming the workspace if it has none.
// The owner does not rest before release is called, which is idempotent. It can
// still be stopped or removed.
func (m *Manager) Use(ctx context.Context, key store.Key) (o *owner.Owner, release func(), err error) {
	s, err := m.hold(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	if o, err = m.resume(ctx, s); err != nil {
		m.leave(s)
		return nil, nil, err
	}
	m.endTurn(s)
	return o, sync.OnceFunc(func() { m.unuse(s) }), nil
}

// resume returns the owner of a held slot, verifying and starting the workspace
// if there is none.
func (m *Manager) resume(ctx context.Context, s *slot) (*owner.Owner, error) {
	if o := s.owner.Load(); o != nil {
		return o, nil
	}
	if err := usable(s.lease.Record()); err != nil {
		return nil, err
	}
	if err := m.verify(ctx, s, api.VerifyRequest{}); err != nil {
		return nil, err
	}
	o, err := m.start(ctx, s, s.lease.Record().Worktrees)
	if err != nil {
		return nil, err
	}
	err = s.lease.Update(ctx, func(w *record.Workspace) {
		w.State = api.Active
		describeSandbox(w, o.Instance())
	}, api.Event{Type: "workspace.resumed"})
	if err != nil {
		return nil, errors.Join(err, s.closeOwner(ctx, provider.Hibernate))
	}
	return o, nil
}

// usable explains why a workspace in this state has no tree to work in.
func usable(w record.Workspace) error {
	switch w.State {
	case api.Active, api.Stopped:
		return nil
	case api.Closed:
		return fault.New(fault.NotFound, "%s has been removed", w.Name).WithHint("bring it back: berth revive %s", w.Name)
	case api.Provisioning:
		return fault.New(fault.Missing, "berth %s was interrupted before %s was complete", w.Intent.Op, w.Name).
			WithHint("repeat that command to finish it, or drop it: berth rm %s", w.Name)
	default:
		return fault.New(fault.Missing, "the removal of %s was interrupted; its work is saved", w.Name).
			WithHint("finish it: berth rm %s\nor bring it back: berth revive %s", w.Name, w.Name)
	}
}

// start gives a held slot an owner for the given worktrees.
func (m *Manager) start(ctx context.Context, s *slot, worktrees []git.Worktree) (*owner.Owner, error) {
	p, err := m.provider(s.lease.Record().Provider)
	if err != nil {
		return nil, err
	}
	// A revival may have been interrupted just before this.
	if err := m.emptyBin(s.lease.Record()); err != nil {
		caller.Note(ctx, "some files are still in the trash: %v", err)
	}
	o, err := owner.Open(ctx, owner.Options{
		Lease: s.lease, Worktrees: worktrees, Provider: p, Place: m.placeOf(s),
		Hide:  m.ownDirs(),
		State: m.state, Settings: m.settings, Blobs: m.blobs, Logger: m.log,
		Reclaim: func() { m.reclaim(s.key.Tenant) }, Discard: m.discard,
	})
	if err != nil {
		return nil, err
	}
	s.host = caller.Env(ctx)
	s.owner.Store(o)
	return o, nil
}

func (m *Manager) placeOf(s *slot) provider.Place {
	return provider.Place{
		Installation: m.installation, Tenant: s.key.Tenant, Workspace: s.key.ID,
		Fence: s.lease.Token(), Dir: string(s.lease.Record().Dir),
	}
}

// tearDown closes the owner or, with none, tears down what an earlier one left.
func (m *Manager) tearDown(ctx context.Context, s *slot, mode provider.Mode) error {
	if s.owner.Load() != nil {
		return s.closeOwner(ctx, mode)
	}
	p, err := m.provider(s.lease.Record().Provider)
	if err != nil {
		return err
	}
	return p.Teardown(ctx, m.placeOf(s), mode)
}

func (m *Manager) destroy(ctx context.Context, s *slot) error {
	if err := s.lease.Check(ctx); err != nil {
		return err
	}
	return m.tearDown(ctx, s, provider.Destroy)
}

// Stop hibernates a workspace, and needs no valid settings. Stopping a stopped
// one does nothing.
func (m *Manager) Stop(ctx context.Context, key store.Key) error {
	s, err := m.holdWith(ctx, key, m.settings.LastValid())
	if err != nil {
		return err
	}
	defer m.leave(s)
	w := s.lease.Record()
	if err := usable(w); err != nil || w.State == api.Stopped && s.owner.Load() == nil {
		return err
	}
	if o := s.owner.Load(); o != nil {
		if err := o.Stow(ctx); err != nil {
			return err
		}
	}
	if err := m.tearDown(ctx, s, provider.Hibernate); err != nil {
		return err
	}
	return s.lease.Update(ctx, func(w *record.Workspace) { w.State = api.Stopped }, api.Event{Type: "workspace.stopped"})
}
