package workspace

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/metric"
	"github.com/berth/berth/internal/base/span"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// Use returns the live workspace, after resuming it if need be. It does not go
// idle before release is called, which is idempotent. It can still be stopped or
// removed.
func (m *Manager) Use(ctx context.Context, key store.Key) (ws *live.Workspace, release func(), err error) {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	ws, err = s.Resume(ctx)
	if err != nil {
		s.Leave()
		return nil, nil, err
	}
	return ws, s.Yield(), nil
}

// Resume returns a held slot's live workspace, after verifying and starting it
// if need be.
func (s *Slot) Resume(ctx context.Context) (*live.Workspace, error) {
	if ws := s.Live(); ws != nil {
		return ws, nil
	}
	if err := s.Lease.Record().Usable(); err != nil {
		return nil, err
	}
	if err := s.verify(ctx, api.VerifyRequest{}); err != nil {
		return nil, err
	}
	if w := s.Lease.Record(); w.State == api.Stopped {
		settle, err := s.Manager.Admit(ctx, w)
		if err != nil {
			return nil, err
		}
		defer settle()
	}
	ws, err := s.Start(ctx)
	if err != nil {
		return nil, err
	}
	err = s.Lease.Update(ctx, func(w *record.Workspace) {
		w.State = api.Active
		DescribeSandbox(w, ws.Instance)
	}, api.Event{Type: "workspace.resumed"})
	if w := s.Lease.Record(); err == nil && w.OnExpiry == api.ExpireStop && w.PastTTL() {
		err = s.StartTTL(ctx, w.TTL, w.OnExpiry)
	}
	if err != nil {
		return nil, errors.Join(err, s.CloseLive(ctx, provider.Hibernate))
	}
	return ws, nil
}

// Start starts a held slot's sandbox for commands to run in.
func (s *Slot) Start(ctx context.Context) (*live.Workspace, error) {
	ws, err := s.start(ctx, s.Lease.Record().Worktrees, nil)
	if err != nil {
		return nil, err
	}
	if err := s.Manager.checkEnforced(ctx, ws.Record(), ws.Instance); err != nil {
		s.Warn("close a sandbox that lacks its limits", s.CloseLive(ctx, provider.Hibernate))
		return nil, err
	}
	return ws, nil
}

// StartToSave starts a sandbox with the given worktrees, whatever the quota and the limits
// say. No command may run in it, so the caller closes it before giving up the turn.
func (s *Slot) StartToSave(ctx context.Context, worktrees []git.Worktree) (*live.Workspace, error) {
	return s.start(ctx, worktrees, nil)
}

// start starts a sandbox or, with a handover, takes over the sandbox that runs.
func (s *Slot) start(ctx context.Context, worktrees []git.Worktree, h *record.Handover) (*live.Workspace, error) {
	m := s.Manager
	m.pruneEvents(s.Key.Tenant)
	m.enrol(s.Key.Tenant)
	p, err := m.Provider(s.Lease.Record().Provider)
	if err != nil {
		return nil, err
	}
	// A forget that failed has not checked the work that is done from now on.
	if s.Lease.Record().Intent.Op == record.OpForget {
		err = s.Lease.Update(ctx, func(w *record.Workspace) { w.Intent = record.Intent{} })
		if err != nil {
			return nil, err
		}
	}
	if lost := s.Lease.Record().Agents.LostEvents(); lost != nil && h == nil {
		err = s.Lease.Update(ctx, func(w *record.Workspace) { w.Agents = w.Agents.Lost() }, lost...)
		if err != nil {
			return nil, err
		}
	}
	// A revival may have been interrupted just before this.
	if err := m.Dirs.EmptyBin(s.Lease.Record()); err != nil {
		caller.Note(ctx, "some files are still in the trash: %v", err)
	}
	began := time.Now()
	starting, end := span.Start(ctx, "start sandbox", attribute.String("berth.provider", p.Kind()))
	ws, err := live.Open(starting, live.Options{
		Lease: s.Lease, Worktrees: worktrees, Provider: p, Place: s.Place(), Isolate: m.Isolate,
		Handover: h, Leaving: m.leaving.Load,
		Hide:  m.Dirs.own(),
		State: m.State, Settings: m.Settings, Blobs: m.Blobs, Logger: m.Logger,
		Reclaim: func() { m.reclaim(s.Key.Tenant) }, Discard: m.Dirs.Discard, Push: m.Push, Guard: m.Guard,
	})
	end(err)
	if err != nil {
		m.Tally.Failed(StartFailed, p.Kind(), err)
		return nil, err
	}
	m.Tally.SandboxStarts.Observe(metric.Label("provider", p.Kind()), time.Since(began))
	s.host = caller.Env(ctx)
	m.Callers.Remember(ctx, ws.Record())
	s.live.Store(ws)
	go m.watchDisk(ws)
	return ws, nil
}

// Place names the workspace to its provider.
func (s *Slot) Place() provider.Place {
	return provider.Place{
		Installation: s.Manager.Installation, Tenant: s.Key.Tenant, Workspace: s.Key.ID,
		Fence: s.Lease.Token(), Dir: string(s.Lease.Record().Dir),
	}
}

// tearDown closes the live workspace, or tears down what an earlier one left.
func (s *Slot) tearDown(ctx context.Context, mode provider.Mode) error {
	if s.Live() != nil {
		return s.CloseLive(ctx, mode)
	}
	p, err := s.Manager.Provider(s.Lease.Record().Provider)
	if err != nil {
		return err
	}
	err = p.Teardown(ctx, s.Place(), mode)
	s.logTeardown(ctx, mode, err)
	return err
}

// Destroy leaves nothing of the workspace's sandbox.
func (s *Slot) Destroy(ctx context.Context) error {
	if err := s.Lease.Check(ctx); err != nil {
		return err
	}
	s.Manager.Callers.forget(s.Key)
	return s.tearDown(ctx, provider.Destroy)
}

// Stop hibernates a workspace, and needs no valid settings. Stopping a stopped
// one does nothing.
func (m *Manager) Stop(ctx context.Context, key store.Key) error {
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return err
	}
	defer s.Leave()
	return s.Stop(ctx)
}

// Stop is [Manager.Stop] for a held slot.
func (s *Slot) Stop(ctx context.Context) error {
	w := s.Lease.Record()
	if err := w.Usable(); err != nil || w.State == api.Stopped && s.Live() == nil {
		return err
	}
	if ws := s.Live(); ws != nil {
		if err := ws.Tree.SaveForStop(ctx); err != nil {
			return err
		}
	}
	if err := s.tearDown(ctx, provider.Hibernate); err != nil {
		return err
	}
	err := s.Lease.Update(ctx, func(w *record.Workspace) { w.State = api.Stopped },
		api.Event{Type: "workspace.stopped"})
	return record.Unrecorded(err, "%s was stopped", w.Name)
}

// DescribeSandbox records the level that a guest has.
func DescribeSandbox(w *record.Workspace, instance provider.Instance) {
	w.Level, w.Lacks, w.MountedAt = instance.Level, nil, instance.MountedAt
	for _, guarantee := range instance.Lacks {
		w.Lacks = append(w.Lacks, string(guarantee))
	}
}

// Keep holds a workspace's lease until release is called, and starts nothing.
// The other replicas of a fleet send the workspace's requests here meanwhile.
func (m *Manager) Keep(ctx context.Context, key store.Key) (release func(), err error) {
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return nil, err
	}
	if err := s.Lease.Record().Usable(); err != nil {
		s.Leave()
		return nil, err
	}
	s.kept++
	s.endTurn()
	return sync.OnceFunc(func() {
		s.turn <- struct{}{}
		s.kept--
		s.Leave()
	}), nil
}

// Restart closes the workspace if it is live, so that its next use gets a new sandbox.
func (s *Slot) Restart(ctx context.Context, reason string) error {
	ws := s.Live()
	if ws == nil {
		return nil
	}
	if ws.Busy() {
		caller.Note(ctx, "stopping the processes of %s, because %s needs a new sandbox", ws.Record().Name, reason)
	}
	if err := ws.Tree.SaveForStop(ctx); err != nil {
		return err
	}
	return s.CloseLive(ctx, provider.Hibernate)
}
