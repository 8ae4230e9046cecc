// Package spare keeps trees ready for workspaces that have not been asked for
// yet, and makes them out of the trees of workspaces that have been removed.
//
// A spare is a workspace's directory with no record: checked out, with its
// dependencies, cached set-up outputs and checkpoint baseline, at the path where
// it will be used if any of those names its path. No repository knows of it, and
// none of the repository's code runs for it. It is a cache: whatever goes wrong
// with one costs only time.
//
// Before any sandbox has a tree, each of its paths is recorded with its stat data.
// Recycling moves the tree to a new directory, deletes every path that is not as
// it was recorded, and writes again what is then missing.
package spare

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/metric"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/checkoutwatch"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

const (
	// keepUnused is how long a spare outlasts the use of its repository.
	keepUnused = 14 * 24 * time.Hour
	// mostWatchers bounds the pool's share of the user's inotify quota. A spare
	// without one is compared with its manifest instead.
	mostWatchers = 4

	hit, miss metric.Labels = `outcome="hit"`, `outcome="miss"`
)

// Options are what a pool is made of.
type Options struct {
	State statedir.Dir
	// Site returns where new trees go. A spare that lies elsewhere is dropped.
	Site            func() statedir.Site
	Settings        *config.Watcher
	Blobs           store.Blobs
	CheckoutWatcher *checkoutwatch.Set
	Logger          *slog.Logger
	// Discard takes a path away at once, and does nothing if it is not there.
	Discard func(path string) error
	// Owns reports whether a workspace's record names a directory.
	Owns func(context.Context, store.Key, record.Dir) (bool, error)
}

// Pool is the spares of one state directory, which other processes may share.
// It is safe for concurrent use.
type Pool struct {
	Options
	// Claims counts them by outcome: hit or miss.
	Claims metric.Counter
	// life ends when the pool is closed.
	life  context.Context //nolint:containedctx // it bounds background work
	close context.CancelFunc
	// building lets one tree at a time be made from nothing.
	building chan struct{}

	mu       sync.Mutex
	watchers map[record.Dir]*scan.Watcher
	// refills and tooLarge are by pool. The latter has a size that did not fit.
	refills  map[string]*time.Timer
	tooLarge map[string]int64
	// hurried has the pools whose last claim had to wait for a recycling.
	hurried map[string]bool
	tasks   map[*task]bool
}

// New does no work.
func New(opts Options) *Pool {
	p := &Pool{
		Options: opts, building: make(chan struct{}, 1), watchers: map[record.Dir]*scan.Watcher{},
		refills: map[string]*time.Timer{}, tooLarge: map[string]int64{}, hurried: map[string]bool{},
		tasks: map[*task]bool{},
	}
	p.Claims.Add(hit, 0)
	p.Claims.Add(miss, 0)
	p.life, p.close = context.WithCancel(context.Background())
	return p
}

// Recipe says what the spares of one repository are to hold. They follow the
// HEAD of Repo.
type Recipe struct {
	Tenant string
	Repo   git.Repo
	// Name is that of the tree's directory.
	Name     string
	Contract contract.Contract
	// SetUp has the cache's key for each set-up step, or "". When it is nil, the
	// outputs that a spare has are kept.
	SetUp []string
}

func (r Recipe) pool() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", r.Tenant, r.Repo.CommonDir, r.Name)))
}

// Claim returns a spare's directory for a workspace that is about to be
// recorded, or "" if there is none. It prefers one at the given commit, and
// waits for one that is being recycled. One in which nothing names its path is
// renamed to the wanted directory. Settle must then be told the outcome of the
// write to the store.
func (p *Pool) Claim(
	ctx context.Context, r Recipe, base string, claimant store.Key, wanted record.Dir,
) (dir record.Dir, settle func(error)) {
	for {
		// This comes first, or a recycling could end unnoticed in between.
		recycling := p.underway(func(t *task) bool { return t.pool == r.pool() && t.recycles })
		found := p.entries(r.pool())
		atBase := slices.DeleteFunc(slices.Clone(found), func(e *entry) bool { return e.Base != base })
		others := slices.DeleteFunc(found, func(e *entry) bool { return e.Base == base })
		for _, e := range append(atBase, others...) {
			if !e.Ready || !p.take(e) {
				continue
			}
			if p.assign(e, claimant, wanted) == nil {
				crashpoint.Reach("claim.taken")
				p.Claims.Add(hit, 1)
				return e.dir, func(err error) { p.settle(context.WithoutCancel(ctx), e, err) }
			}
			p.drop(e)
		}
		if len(recycling) == 0 || await(ctx, recycling[:1]) != nil {
			p.Claims.Add(miss, 1)
			return "", func(error) {}
		}
		p.mu.Lock()
		p.hurried[r.pool()] = true
		p.mu.Unlock()
	}
}

// assign records who has claimed a locked entry, and renames its tree if it can.
func (p *Pool) assign(e *entry, claimant store.Key, wanted record.Dir) error {
	if !e.Movable {
		return e.write(about{Claimant: claimant})
	}
	if err := e.write(about{Claimant: claimant, Renamed: wanted}); err != nil {
		return err
	}
	if err := os.Rename(string(e.dir), string(wanted)); err != nil {
		return err
	}
	watcher := p.TakeWatcher(e.dir)
	e.dir = wanted
	watcher.Moved(wanted.Work())
	p.KeepWatcher(wanted, watcher)
	return nil
}

// take locks a ready spare, if it is still what was recorded.
func (p *Pool) take(e *entry) bool {
	if !e.lock() {
		return false
	}
	if !e.Ready {
		e.unlock()
		return false
	}
	watcher := p.TakeWatcher(e.dir)
	changed, heard := watcher.Changed()
	quiet := heard && len(changed) == 0
	if quiet {
		p.KeepWatcher(e.dir, watcher)
	} else {
		watcher.Close()
	}
	if p.Site().Holds(e.dir) && e.Mode == creationMode(e.dir) && (quiet || intact(e.dir)) {
		return true
	}
	p.drop(e)
	return false
}

// TakeWatcher hands over the watcher, or nil, that has watched a claimed tree since
// it was recorded.
func (p *Pool) TakeWatcher(dir record.Dir) *scan.Watcher {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.watchers, dir)
	return p.watchers[dir]
}

// KeepWatcher takes over the watcher of a tree, if it has one.
func (p *Pool) KeepWatcher(dir record.Dir, watcher *scan.Watcher) {
	if watcher == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for other, s := range p.watchers {
		if len(p.watchers) >= mostWatchers || other == dir {
			s.Close()
			delete(p.watchers, other)
		}
	}
	p.watchers[dir] = watcher
}

// settle ends a claim. A write that failed may have been committed all the same.
func (p *Pool) settle(ctx context.Context, e *entry, written error) {
	owned, err := true, error(nil)
	if written != nil {
		owned, err = p.Owns(ctx, e.Claimant, e.dir)
	}
	switch {
	case err != nil:
		e.unlock() // a sweep asks again
	case !owned:
		p.drop(e)
	default:
		crashpoint.Reach("claim.recorded")
		p.warn("hand over a spare", e.remove())
	}
}

// drop deletes a locked entry with its tree.
func (p *Pool) drop(e *entry) {
	p.TakeWatcher(e.dir).Close()
	if err := p.Discard(string(e.dir)); err != nil {
		p.warn("drop a spare", errors.Join(err, e.write(about{})))
		e.unlock()
		return
	}
	p.warn("drop a spare", e.remove())
}

func (p *Pool) warn(work string, err error) {
	if err != nil && p.life.Err() == nil {
		p.Logger.Warn("background work failed", "work", work, "error", err)
	}
}

// Sweep clears away what crashes have left, and the spares that are not wanted
// any more: those of repositories that are gone or long unused, and the oldest
// while there are more than the budget allows. It returns how many went.
func (p *Pool) Sweep(ctx context.Context) (swept int) {
	cfg, err := p.Settings.Current()
	if err != nil {
		return 0
	}
	room := int64(cfg.Spares.Budget)
	for _, e := range p.entries("*") {
		wanted := func() bool {
			_, gone := os.Stat(e.Repo)
			fits := cfg.Spares.Count > 0 && e.Size <= room && p.Site().Holds(e.dir)
			return e.Ready && gone == nil && fits && time.Since(e.modified) < keepUnused
		}
		switch {
		case wanted():
			room -= e.Size
		case !e.lock():
		case wanted():
			room -= e.Size
			e.unlock()
		case e.Claimant != store.Key{}:
			p.settle(ctx, e, errors.New("interrupted"))
		default:
			p.drop(e)
			swept++
		}
	}
	pools, _ := os.ReadDir(p.State.Join("spares"))
	for _, pool := range pools {
		_ = os.Remove(p.State.Join("spares", pool.Name())) // it goes only if it is empty
	}
	return swept
}

// Close gives up the refills, and waits for the trees that are being recycled.
func (p *Pool) Close() {
	p.mu.Lock()
	p.close()
	for _, timer := range p.refills {
		timer.Stop()
	}
	p.mu.Unlock()
	_ = p.Wait(context.Background())
	p.mu.Lock()
	defer p.mu.Unlock()
	for dir, watcher := range p.watchers {
		watcher.Close()
		delete(p.watchers, dir)
	}
}
