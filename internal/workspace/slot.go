package workspace

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// Slot is this process's lock on one workspace. The lease keeps other processes
// out, and this one's jobs take turns. Between jobs the slot keeps its lease only
// while the workspace is live, or for [Manager.Keep].
type Slot struct {
	Manager *Manager
	Key     store.Key
	turn    chan struct{}

	// These change only with the turn.
	Lease *lease.Lease
	live  atomic.Pointer[live.Workspace]
	// Config is the operator's settings when the turn was taken.
	Config config.Config
	// kept counts those who need the lease to be held while it is not live.
	kept int
	// host is the environment that the sandbox was started with, for closing it
	// when nobody has asked.
	host caller.Environ

	// These are guarded by the manager's mutex. users counts those who have or
	// want the turn, or are using the live workspace.
	users int
	idle  *time.Timer
	// used is when it was last left by someone who did more than glance at it.
	used time.Time
}

// Enter waits for a workspace's turn, for an operation that needs valid settings.
// The caller must call [Slot.Leave].
func (m *Manager) Enter(ctx context.Context, key store.Key) (*Slot, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return nil, err
	}
	return m.EnterWith(ctx, key, cfg)
}

// EnterWith is [Manager.Enter] under the given settings.
func (m *Manager) EnterWith(ctx context.Context, key store.Key, cfg config.Config) (*Slot, error) {
	m.mu.Lock()
	s := m.slots[key]
	if s == nil {
		s = &Slot{Manager: m, Key: key, turn: make(chan struct{}, 1)}
		m.slots[key] = s
	}
	s.users++
	m.mu.Unlock()

	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		s.unuse()
		return nil, ctx.Err()
	}
	s.Config = cfg
	m.mu.Lock()
	closed := m.closed
	m.mu.Unlock()
	if closed {
		s.Leave()
		return nil, fault.New(fault.Busy, "berth is shutting down; nothing was changed").WithHint("repeat the command")
	}
	s.dropDead(ctx)
	return s, nil
}

// Hold is [Manager.Enter], and then holds the lease too.
func (m *Manager) Hold(ctx context.Context, key store.Key) (*Slot, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return nil, err
	}
	return m.HoldWith(ctx, key, cfg)
}

// HoldWith is [Manager.Hold] under the given settings.
func (m *Manager) HoldWith(ctx context.Context, key store.Key, cfg config.Config) (*Slot, error) {
	m.pruneEvents(key.Tenant)
	s, err := m.EnterWith(ctx, key, cfg)
	if err != nil || s.Lease != nil {
		return s, err
	}
	s.Lease, err = m.Holder.Acquire(ctx, key, s.Terms())
	if err == nil {
		err = s.openStores(ctx)
	}
	if err == nil {
		err = s.takeOver(ctx)
	}
	if err != nil {
		s.Leave()
		return nil, err
	}
	return s, nil
}

// Live is nil unless the workspace is live.
func (s *Slot) Live() *live.Workspace { return s.live.Load() }

// Terms are those on which the lease is taken.
func (s *Slot) Terms() lease.Terms {
	return lease.Terms{
		TTL:           time.Duration(s.Config.Daemon.LeaseTTL),
		MaxRecord:     int(s.Config.Limits.RecordBytes),
		MaxWorkspaces: s.Config.Limits.Workspaces,
	}
}

// dropDead lets go of a live workspace whose guest has ended and of a lease
// that has been lost, so that the operation starts afresh.
func (s *Slot) dropDead(ctx context.Context) {
	lost := s.Lease != nil && s.Lease.Check(context.WithoutCancel(ctx)) != nil
	if ws := s.Live(); ws != nil && (lost || ws.Ended()) {
		if !lost {
			s.Manager.Tally.Failures.Add(SandboxLost.Labels(ws.Record().Provider), 1)
		}
		// The sandbox may be another process's by now, and resuming replaces it
		// in any case, so it is left as it is.
		s.Warn("close an ended sandbox", s.CloseLive(ctx, provider.Keep))
	}
	if lost {
		s.Manager.Tally.Failures.Add(LeaseLost.Labels(""), 1)
		s.Warn("release a lost lease", s.releaseLease())
	}
}

// Leave gives up the turn and stops using the slot.
func (s *Slot) Leave() {
	s.endTurn()
	s.unuse()
}

// Yield gives up the turn, and keeps the workspace from going idle until release
// is called, which is idempotent.
func (s *Slot) Yield() (release func()) {
	s.endTurn()
	return sync.OnceFunc(s.unuse)
}

// Glance is [Slot.Yield] for a look that does not count as a use, so that polling
// how a workspace stands does not keep its sandbox for ever.
func (s *Slot) Glance() (release func()) {
	s.endTurn()
	return sync.OnceFunc(func() { s.drop(false) })
}

func (s *Slot) endTurn() {
	if s.Live() == nil && s.kept == 0 {
		s.Warn("release the lease", s.releaseLease())
	}
	<-s.turn
}

func (s *Slot) unuse() { s.drop(true) }

func (s *Slot) drop(used bool) {
	m := s.Manager
	m.mu.Lock()
	defer m.mu.Unlock()
	if used || s.used.IsZero() {
		s.used = time.Now()
	}
	s.users--
	if s.users > 0 {
		return
	}
	if s.idle != nil {
		s.idle.Stop()
	}
	ws := s.Live()
	if ws == nil {
		delete(m.slots, s.Key)
		return
	}
	s.idle = time.AfterFunc(time.Duration(ws.Config().Daemon.Idle)-time.Since(s.used), func() {
		m.Later("close an idle workspace", func() error { return m.closeIdle(s.Key) })
	})
}

// closeIdle closes a live workspace that nobody has used for a while and that has
// no processes. If it stays, leaving the slot sets the timer again.
func (m *Manager) closeIdle(key store.Key) error {
	s, err := m.EnterWith(context.Background(), key, m.Settings.LastValid())
	if err != nil {
		return err
	}
	defer s.Leave()
	m.mu.Lock()
	alone := s.users == 1
	m.mu.Unlock()
	ws := s.Live()
	if ws == nil || !alone || ws.Busy() {
		return nil
	}
	if err := ws.Tree.SaveForStop(caller.With(context.Background(), caller.Caller{Env: s.host})); err != nil {
		return err
	}
	return s.CloseLive(context.Background(), provider.Hibernate)
}

// CloseLive ends the live workspace, if there is one.
func (s *Slot) CloseLive(ctx context.Context, mode provider.Mode) error {
	ws := s.live.Swap(nil)
	if ws == nil {
		return nil
	}
	err := ws.Close(caller.WithDefault(ctx, caller.Caller{Env: s.host}), mode)
	s.logTeardown(ctx, mode, err)
	return err
}

func (s *Slot) releaseLease() error {
	l := s.Lease
	s.Lease = nil
	if l == nil {
		return nil
	}
	return l.Release(context.Background())
}

// Warn logs a failure that does not stop the job.
func (s *Slot) Warn(step string, err error) {
	if err != nil {
		s.Manager.Logger.Warn("a step failed", "step", step, "workspace", s.Key.ID, "error", err)
	}
}

// Live returns a workspace if it is live in this process, or nil. It starts nothing.
func (m *Manager) Live(key store.Key) *live.Workspace {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots[key]; s != nil {
		if ws := s.Live(); ws != nil && !ws.Ended() {
			return ws
		}
	}
	return nil
}
