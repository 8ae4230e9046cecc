// Package lifecycle decides who may act on a workspace and in what order, from
// its creation to its removal.
//
// Every operation holds the workspace's lease, records its intent before it has
// an effect, and is safe to repeat. After a crash, the record says where the
// operation stood and repeating the command finishes it.
package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/prepare/lookout"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// Options are what a manager is made of.
type Options struct {
	State statedir.Dir
	// UserHome is [config.Home.User].
	UserHome string
	Settings *config.Watcher
	Store    store.Store
	Blobs    store.Blobs
	// Providers are found by kind; of two with the same, the later wins.
	Providers []provider.Provider
	Logger    *slog.Logger
	Address   string
}

// Manager runs the lifecycle of every workspace that this process touches.
type Manager struct {
	state        statedir.Dir
	userHome     string
	settings     *config.Watcher
	store        store.Store
	blobs        store.Blobs
	providers    map[string]provider.Provider
	log          *slog.Logger
	holder       *lease.Holder
	installation string
	spares       *spare.Pool
	lookout      lookout.Set

	mu         sync.Mutex
	slots      map[store.Key]*slot
	closed     bool
	background sync.WaitGroup
	emptying   sync.Mutex
	reclaiming sync.Mutex
	warming    sync.Mutex
	close      func() error
	// anchorsMoved holds the tenants that moveOldAnchors has seen to.
	anchorsMoved sync.Map
}

// Open starts a manager.
func Open(ctx context.Context, opts Options) (*Manager, error) {
	m := &Manager{
		state: opts.State, settings: opts.Settings, store: opts.Store, blobs: opts.Blobs, log: opts.Logger,
		userHome: opts.UserHome, providers: map[string]provider.Provider{}, slots: map[store.Key]*slot{},
	}
	m.spares = spare.New(spare.Options{
		State: m.state, Site: m.site, Settings: m.settings, Blobs: m.blobs, Lookout: &m.lookout, Logger: m.log,
		Discard: m.discard, Owns: m.owns,
		Expect: func(dir record.Dir, cfg config.Config) func() {
			return m.expect("local", provider.Place{Dir: string(dir)}, cfg.Sandbox.Require)
		},
	})
	m.close = sync.OnceValue(m.shutDown)
	for _, p := range opts.Providers {
		m.providers[p.Kind()] = p
	}
	var err error
	if m.installation, err = installation(ctx, opts.Store); err != nil {
		return nil, err
	}
	if m.holder, err = lease.NewHolder(opts.Store, opts.State.Join("holders"), opts.Address); err != nil {
		return nil, statedir.Unusable(err)
	}
	return m, nil
}

// installation returns the id that all who share a store label their
// containers and pods with.
func installation(ctx context.Context, s store.Store) (string, error) {
	system := store.Key{Tenant: "_system"}
	for {
		item, err := s.Item(ctx, system, "installation", "id")
		if !fault.Is(err, fault.NotFound) {
			return string(item.Value), err
		}
		first := store.Change{Item: store.Item{Kind: "installation", Name: "id", Value: []byte(statedir.NewID())}, Compare: true}
		if _, err := s.Apply(ctx, store.Batch{Owner: system, Changes: []store.Change{first}}); err != nil && !fault.Is(err, fault.StaleRead) {
			return "", err
		}
	}
}

// Close closes every owner and waits for background work. It is idempotent.
func (m *Manager) Close() error { return m.close() }

func (m *Manager) shutDown() error {
	m.spares.Close() // first, while what it discards still gets deleted
	defer m.lookout.Close()
	m.mu.Lock()
	m.closed = true
	slots := slices.Collect(maps.Values(m.slots))
	m.mu.Unlock()

	errs := make([]error, len(slots))
	var closing sync.WaitGroup
	for i, s := range slots {
		closing.Go(func() {
			s.turn <- struct{}{}
			defer func() { <-s.turn }()
			for _, err := range []error{s.closeOwner(context.Background(), provider.Hibernate), s.releaseLease()} {
				if !fault.Is(err, fault.Fenced) { // it is another's to close
					errs[i] = errors.Join(errs[i], err)
				}
			}
		})
	}
	closing.Wait()
	m.background.Wait()
	return errors.Join(append(errs, m.holder.Close())...)
}

// Store is for reads, and for what belongs to a tenant and not to a workspace.
func (m *Manager) Store() store.Store { return m.store }

// Logger gets the failures that have no caller to go to.
func (m *Manager) Logger() *slog.Logger { return m.log }

// Blobs holds checkpoint content.
func (m *Manager) Blobs() store.Blobs { return m.blobs }

// Config returns the operator's settings as they are now.
func (m *Manager) Config() (config.Config, error) { return m.settings.Current() }

// Busy names the workspaces that have running processes.
func (m *Manager) Busy() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for _, s := range m.slots {
		if o := s.owner.Load(); o != nil && o.Busy() {
			names = append(names, o.Record().Name)
		}
	}
	slices.Sort(names)
	return names
}

func (m *Manager) provider(kind string) (provider.Provider, error) {
	if p, ok := m.providers[kind]; ok {
		return p, nil
	}
	return nil, fault.New(fault.Invalid, "there is no provider %q", kind).
		WithHint("choose from: %s", strings.Join(slices.Sorted(maps.Keys(m.providers)), ", "))
}

// later runs work that no caller waits for, unless the manager is closing.
func (m *Manager) later(what string, work func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.background.Go(func() {
		if err := work(); err != nil {
			m.log.Warn("background work failed", "work", what, "error", err)
		}
	})
}

// discard takes a directory away now and deletes it later.
func (m *Manager) discard(path string) error {
	if err := m.state.Discard(path); err != nil {
		return err
	}
	m.later("empty the trash", func() error {
		_, err := m.emptyTrash()
		return err
	})
	return nil
}

func (m *Manager) emptyTrash() (int, error) {
	m.emptying.Lock()
	defer m.emptying.Unlock()
	return m.state.EmptyTrash()
}
