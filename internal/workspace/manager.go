// Package workspace decides who may act on a workspace and in what order. Its
// [Manager] holds what every job shares, and each job that a user can ask for is
// a package below this one: create, look, ready, land, remove, gc and doctor.
// Package live is a workspace while its sandbox runs, and packages command and
// upload work in one.
//
// A job that changes a workspace's life holds its [Slot], records its intent
// before it has an effect, and is safe to repeat. After a crash, the record says
// where the job stood and repeating the command finishes it.
package workspace

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/network"
	"github.com/berth/berth/internal/prepare/checkoutwatch"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/login"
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
	// Providers are by kind.
	Providers map[string]provider.Provider
	Logger    *slog.Logger
	Address   string
	// Isolate is as in [live.Options].
	Isolate bool
	// Push comes from above, since pushing is a job that uses the manager.
	Push live.Pusher
	// Withdraw drops the questions of a workspace that is going. Approvals lie above too.
	Withdraw func(context.Context, store.Store, store.Key) error
	// Inherit goes on with the runs of [live.Workspace.Inherited]. It must not wait.
	Inherit func(context.Context, *live.Workspace)
}

// Manager holds what every job shares. It is safe for concurrent use.
type Manager struct {
	Options
	Records         Records
	Deadlines       Deadlines
	Dirs            *Dirs
	Spares          *spare.Pool
	CheckoutWatcher checkoutwatch.Set
	Holder          *lease.Holder
	Guard           *network.Guard
	Callers         Callers
	// Installation tells this berth's containers and pods from another's.
	Installation string
	Tally        Tally
	// Warming lets one berth warm run at a time.
	Warming sync.Mutex
	// sizes has the last measurement of each key, for quotas.
	sizes sync.Map
	// inPlace has the repositories that are known not to have moved.
	inPlace sync.Map
	// Scratch holds the keys of the scratch sandboxes that this process is using,
	// and of the tenants whose abandoned ones it has looked for.
	Scratch sync.Map

	mu         sync.Mutex
	slots      map[store.Key]*Slot
	closed     bool
	background sync.WaitGroup
	reclaiming sync.Mutex
	close      func() error
	// leaving is set by BeginHandOver.
	leaving atomic.Bool
	// pinsMoved holds the tenants that moveOldPins has seen to.
	pinsMoved sync.Map
	// pruned has, for each tenant, when pruneEvents last saw to it.
	pruned sync.Map
	// enrolled holds the tenants that enrol has seen to.
	enrolled sync.Map
}

// Open starts a manager.
func Open(ctx context.Context, opts Options) (*Manager, error) {
	m := &Manager{Options: opts, slots: map[store.Key]*Slot{}}
	m.Guard = &network.Guard{Settings: m.Settings.LastValid}
	m.Records = Records{store: opts.Store, state: opts.State, found: m.followMove}
	m.Deadlines = Deadlines{store: opts.Store, Moved: make(chan struct{}, 1)}
	m.Dirs = &Dirs{state: m.State, userHome: m.UserHome, settings: m.Settings, log: m.Logger, later: m.Later}
	m.Spares = spare.New(spare.Options{
		State: m.State, Site: m.Dirs.Site, Settings: m.Settings, Blobs: m.Blobs, CheckoutWatcher: &m.CheckoutWatcher,
		Logger: m.Logger, Discard: m.Dirs.Discard, Owns: m.owns,
	})
	m.close = sync.OnceValue(m.shutDown)
	var err error
	m.Installation, err = installation(ctx, opts.Store)
	if err != nil {
		return nil, err
	}
	m.Holder, err = lease.NewHolder(opts.Store, opts.State.Join("holders"), opts.Address)
	if err != nil {
		return nil, statedir.Unusable(err)
	}
	if _, err := login.LedgerIn(m.State).Recover(); err != nil {
		m.Logger.Warn("could not take back a login", "error", err)
	}
	return m, nil
}

// installation returns the id that all who share a store label their
// containers and pods with.
func installation(ctx context.Context, s store.Store) (string, error) {
	for {
		item, err := s.Item(ctx, System, "installation", "id")
		if !fault.Is(err, fault.NotFound) {
			return string(item.Value), err
		}
		first := store.Change{
			Item: store.Item{Kind: "installation", Name: "id", Value: []byte(statedir.NewID())}, Compare: true,
		}
		_, err = s.Apply(ctx, store.Batch{Owner: System, Changes: []store.Change{first}})
		if err != nil && !fault.Is(err, fault.StaleRead) {
			return "", err
		}
	}
}

// Close closes every live workspace and waits for background work. It is idempotent.
func (m *Manager) Close() error { return m.close() }

func (m *Manager) shutDown() error {
	m.Spares.Close() // first, while what it discards still gets deleted
	defer m.CheckoutWatcher.Close()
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
			for _, err := range []error{s.closeForExit(context.Background()), s.releaseLease()} {
				if !fault.Is(err, fault.Fenced) { // it is another's to close
					errs[i] = errors.Join(errs[i], err)
				}
			}
		})
	}
	closing.Wait()
	m.background.Wait()
	return errors.Join(append(errs, m.Holder.Close())...)
}

// Busy names the workspaces that have running processes.
func (m *Manager) Busy() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	var names []string
	for _, s := range m.slots {
		if ws := s.Live(); ws != nil && ws.Busy() {
			names = append(names, ws.Record().Name)
		}
	}
	slices.Sort(names)
	return names
}

// Provider returns the provider of a kind.
func (m *Manager) Provider(kind string) (provider.Provider, error) {
	if p, ok := m.Providers[kind]; ok {
		return p, nil
	}
	return nil, fault.New(fault.Invalid, "there is no provider %q", kind).
		WithHint("choose from: %s", strings.Join(slices.Sorted(maps.Keys(m.Providers)), ", "))
}

// Later runs work that no caller waits for, unless the manager is closing.
func (m *Manager) Later(what string, work func() error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	m.background.Go(func() {
		if err := work(); err != nil {
			m.Tally.Failed(BackgroundFailed, "", err)
			m.Logger.Warn("background work failed", "work", what, "error", err)
		}
	})
}

// Archive reads a workspace's checkpoints, whether or not it is live.
func (m *Manager) Archive(key store.Key) checkpoint.Archive {
	return checkpoint.Archive{Store: m.Store, Blobs: m.Blobs, Key: key}
}

func (m *Manager) owns(ctx context.Context, key store.Key, dir record.Dir) (bool, error) {
	w, err := m.Records.Get(ctx, key)
	if fault.Is(err, fault.NotFound) {
		return false, nil
	}
	return w.Dir == dir, err
}

// Capabilities are those of a workspace's provider. One that this runtime lacks
// has none, so that its files count as being elsewhere.
func (m *Manager) Capabilities(w record.Workspace) provider.Capabilities {
	if p, ok := m.Providers[w.Provider]; ok {
		return p.Capabilities()
	}
	return provider.Capabilities{}
}
