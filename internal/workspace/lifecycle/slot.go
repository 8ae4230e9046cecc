package lifecycle

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// slot is this process's hold on one workspace. The lease keeps other processes
// out, and the turn keeps this one's lifecycle operations apart. Between
// operations the slot keeps its lease only while it has a live owner or is kept.
type slot struct {
	key  store.Key
	turn chan struct{}

	// These change only with the turn.
	lease *lease.Lease
	owner atomic.Pointer[owner.Owner]
	// config is the operator's settings when the turn was taken.
	config config.Config
	// kept counts those who need the lease to be held even without an owner.
	kept int
	// host is the environment that the owner was started with, for closing it
	// when nobody has asked.
	host caller.Environ

	// These are guarded by the manager's mutex. users counts those who have or
	// want the turn, or are using the owner.
	users int
	idle  *time.Timer
}

// enter waits for a workspace's turn, for an operation that needs valid settings.
// The caller must call leave.
func (m *Manager) enter(ctx context.Context, key store.Key) (*slot, error) {
	cfg, err := m.settings.Current()
	if err != nil {
		return nil, err
	}
	return m.enterWith(ctx, key, cfg)
}

func (m *Manager) enterWith(ctx context.Context, key store.Key, cfg config.Config) (*slot, error) {
	m.mu.Lock()
	s := m.slots[key]
	if s == nil {
		s = &slot{key: key, turn: make(chan struct{}, 1)}
		m.slots[key] = s
	}
	s.users++
	m.mu.Unlock()

	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		m.unuse(s)
		return nil, ctx.Err()
	}
	s.config = cfg
	m.mu.Lock()
	closed := m.closed
	m.mu.Unlock()
	if closed {
		m.leave(s)
		return nil, fault.New(fault.Busy, "berth is shutting down; nothing was changed").WithHint("repeat the command")
	}
	m.dropDead(ctx, s)
	return s, nil
}

// hold is enter, and then holds the lease too.
func (m *Manager) hold(ctx context.Context, key store.Key) (*slot, error) {
	cfg, err := m.settings.Current()
	if err != nil {
		return nil, err
	}
	return m.holdWith(ctx, key, cfg)
}

func (m *Manager) holdWith(ctx context.Context, key store.Key, cfg config.Config) (*slot, error) {
	s, err := m.enterWith(ctx, key, cfg)
	if err != nil || s.lease != nil {
		return s, err
	}
	if s.lease, err = m.holder.Acquire(ctx, key, s.terms()); err != nil {
		m.leave(s)
		return nil, err
	}
	if err := m.openStores(ctx, s); err != nil {
		m.leave(s)
		return nil, err
	}
	return s, nil
}

func (s *slot) terms() lease.Terms {
	return lease.Terms{
		TTL:           time.Duration(s.config.Daemon.LeaseTTL),
		MaxRecord:     int(s.config.Limits.RecordBytes),
		MaxWorkspaces: s.config.Limits.Workspaces,
	}
}

// dropDead lets go of an owner whose guest has ended and of a lease that has
// been lost, so that the operation starts afresh.
func (m *Manager) dropDead(ctx context.Context, s *slot) {
	lost := s.lease != nil && s.lease.Check(context.WithoutCancel(ctx)) != nil
	if o := s.owner.Load(); o != nil && (lost || o.Ended()) {
		// The place may be another owner's by now, and resuming replaces it
		// in any case, so it is left as it is.
		m.warn(s, "close a dead owner", s.closeOwner(ctx, provider.Keep))
	}
	if lost {
		m.warn(s, "release a lost lease", s.releaseLease())
	}
}

// leave gives up the turn and stops using the slot.
func (m *Manager) leave(s *slot) {
	m.endTurn(s)
	m.unuse(s)
}

func (m *Manager) endTurn(s *slot) {
	if s.owner.Load() == nil && s.kept == 0 {
		m.warn(s, "release the lease", s.releaseLease())
	}
	<-s.turn
}

func (m *Manager) unuse(s *slot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.users--; s.users > 0 {
		return
	}
	if s.idle != nil {
		s.idle.Stop()
	}
	o := s.owner.Load()
	if o == nil {
		delete(m.slots, s.key)
		return
	}
	s.idle = time.AfterFunc(time.Duration(o.Config().Daemon.Idle), func() {
		m.later("rest an idle workspace", func() error { return m.rest(s.key) })
	})
}

// rest closes an owner that nobody has used for a while and that has no
// processes. Leaving the slot sets the timer again if the owner stays.
func (m *Manager) rest(key store.Key) error {
	s, err := m.enterWith(context.Background(), key, m.settings.LastValid())
	if err != nil {
		return err
	}
	defer m.leave(s)
	m.mu.Lock()
	alone := s.users == 1
	m.mu.Unlock()
	o := s.owner.Load()
	if o == nil || !alone || o.Busy() {
		return nil
	}
	if err := o.Stow(caller.With(context.Background(), caller.Caller{Env: s.host})); err != nil {
		return err
	}
	return s.closeOwner(context.Background(), provider.Hibernate)
}

func (s *slot) closeOwner(ctx context.Context, mode provider.Mode) error {
	if o := s.owner.Swap(nil); o != nil {
		return o.Close(caller.WithDefault(ctx, caller.Caller{Env: s.host}), mode)
	}
	return nil
}

func (s *slot) releaseLease() error {
	l := s.lease
	if s.lease = nil; l == nil {
		return nil
	}
	return l.Release(context.Background())
}

func (m *Manager) warn(s *slot, step string, err error) {
	if err != nil {
		m.log.Warn("a step failed", "step", step, "workspace", s.key.ID, "error", err)
	}
}

// live returns a workspace's owner in this process, or nil. It starts nothing.
func (m *Manager) live(key store.Key) *owner.Owner {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots[key]; s != nil {
		if o := s.owner.Load(); o != nil && !o.Ended() {
			return o
		}
	}
	return nil
}
