package checkpoint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/store"
)

// grace is far longer than another process takes from storing a blob to
// committing the checkpoint that needs it.
const grace = time.Hour

// Collection is one tenant's checkpoints, and how to reach each workspace's [Log].
type Collection struct {
	Store  store.Store
	Blobs  store.Blobs
	Tenant string
	Limits config.Checkpoints
	// Live returns the log of a workspace that is open in this process, or nil.
	Live func(store.Key) *Log
	// Borrow calls use with a log of a workspace that is not, under its lease.
	// It fails with busy when another process has that.
	Borrow func(ctx context.Context, key store.Key, use func(*Log) error) error
}

// Collected is what [Collect] did.
type Collected struct {
	Checkpoints int
	FreedBytes  int64
}

// Collect thins histories that are over a budget, and deletes the blobs that no
// checkpoint needs. Checkpoints may be taken meanwhile.
func Collect(ctx context.Context, c Collection) (done Collected, err error) {
	found, err := c.mark(ctx)
	if err != nil {
		return done, err
	}
	excess := -int64(c.Limits.TotalBudget)
	for _, size := range found.needed {
		excess += size
	}
	slices.SortFunc(found.usage, func(a, b usage) int { return cmp.Compare(b.size, a.size) })
	for _, u := range found.usage {
		size := min(int64(c.Limits.WorkspaceBudget), u.size-excess)
		if u.size <= size {
			continue
		}
		thin := func(l *Log) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			if err := l.begin(ctx); err != nil {
				return err
			}
			dropped, err := l.budget.thin(ctx, size)
			done.Checkpoints, excess = done.Checkpoints+dropped, excess-(u.size-l.history.used)
			return err
		}
		if l := c.Live(u.key); l != nil {
			err = thin(l)
		} else {
			err = c.Borrow(ctx, u.key, thin)
		}
		if err != nil && !fault.Is(err, fault.Busy) && !fault.Is(err, fault.NotFound) && !fault.Is(err, fault.Fenced) {
			return done, err
		}
	}
	if done.Checkpoints > 0 {
		found, err = c.mark(ctx)
		if err != nil {
			return done, err
		}
	}
	done.FreedBytes, err = c.Blobs.Sweep(ctx, c.Tenant, found.horizon, func(d store.Digest) bool {
		_, ok := found.needed[d]
		return ok
	})
	return done, err
}

type usage struct {
	key  store.Key
	size int64
}

type marks struct {
	needed map[store.Digest]int64
	usage  []usage
	// horizon is the time before which a blob that is not needed can be deleted.
	// A newer one may belong to a checkpoint that is still being written.
	horizon time.Time
}

func (c Collection) mark(ctx context.Context) (marks, error) {
	// Asking the blob store for the time keeps a database's clock out of it.
	clock, err := c.Blobs.Put(ctx, c.Tenant, strings.NewReader(""))
	if err != nil {
		clock.Touched = time.Now().Add(-time.Minute) // a full disk is when a sweep is needed most
	}
	m := marks{needed: map[store.Digest]int64{clock.Digest: 0}, horizon: clock.Touched}
	for query := (store.Query{Tenant: c.Tenant, Limit: 500}); ; {
		page, next, err := c.Store.List(ctx, query)
		if err != nil {
			return m, err
		}
		for _, r := range page {
			// A writer in this process is waited for, after which all that it
			// stores is newer than the horizon. Any other is given time.
			l := c.Live(r.Key)
			if l != nil {
				l.mu.Lock()
			} else if r.Lease.Holder.ID != "" && time.Since(r.Lease.Expires) < time.Minute {
				m.horizon = clock.Touched.Add(-grace)
			}
			err := m.add(ctx, Archive{Store: c.Store, Key: r.Key})
			if l != nil {
				l.mu.Unlock()
			}
			if err != nil {
				return m, err
			}
		}
		query.Cursor = next
		if next == "" {
			return m, nil
		}
	}
}

// add marks what a workspace needs. Its saved folders count towards the total,
// but not as its usage, which thinning could not free them from.
func (m *marks) add(ctx context.Context, a Archive) error {
	history, err := a.headers(ctx, 0)
	if err != nil {
		return err
	}
	folders, err := a.folders(ctx)
	if err != nil {
		return err
	}
	conversations, err := a.conversations(ctx)
	if err != nil {
		return err
	}
	maps.Copy(m.needed, conversations.Blobs)
	maps.Copy(m.needed, folders.Home.Blobs)
	maps.Copy(m.needed, folders.Caches.Blobs)
	own := map[store.Digest]int64{}
	for _, h := range history {
		maps.Copy(own, h.Blobs)
		for _, d := range h.Baseline {
			m.needed[d] += 0 // needed, though it counts against no budget
		}
	}
	u := usage{key: a.Key}
	for d, size := range own {
		m.needed[d], u.size = size, u.size+size
	}
	m.usage = append(m.usage, u)
	return nil
}
