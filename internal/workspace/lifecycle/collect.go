package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// keepEvents is how long the log is kept, and the files of dead lease holders.
const keepEvents = 90 * 24 * time.Hour

// Collect finishes interrupted work, puts away expired workspaces and frees
// storage. What it cannot do it reports, and goes on.
func (m *Manager) Collect(ctx context.Context, tenant string) (api.Collection, error) {
	done := api.Collection{Finished: []string{}, Expired: []string{}, Kept: []string{}}
	cfg, err := m.settings.Current()
	if err != nil {
		return done, err
	}
	all, err := m.all(ctx, store.Query{Tenant: tenant, States: inUse()})
	if err != nil {
		return done, err
	}
	lifetime, operations := time.Duration(cfg.Limits.Lifetime), 0
	for _, w := range all {
		list := &done.Finished
		if usable(w) == nil {
			if !expired(w, lifetime) {
				continue
			}
			list = &done.Expired
		}
		if operations++; operations > cfg.Limits.CleanupOperations {
			return done, fault.New(fault.Limit, "gc stopped after %s; more are waiting", count(cfg.Limits.CleanupOperations, "clean-up")).
				WithHint("run it again, or raise limits.cleanup_operations in config.toml")
		}
		if err := m.tidy(ctx, w.Key, lifetime); err != nil {
			done.Kept = append(done.Kept, fmt.Sprintf("%s: %v", w.Name, err))
		} else {
			*list = append(*list, w.Name)
		}
	}
	done.Orphans = m.destroyOrphans(ctx, tenant, &done.Kept) + git.SweepScratch(os.TempDir())
	if err := m.spares.Wait(ctx); err != nil {
		return done, err
	}
	done.Orphans += m.spares.Sweep(ctx)
	expiredBytes, expiry := m.expireCaches(cfg.Trash)
	if _, err := m.emptyTrash(); err != nil || expiry != nil {
		done.Kept = append(done.Kept, fmt.Sprintf("the trash: %v", errors.Join(expiry, err)))
	}
	thinned, err := m.collectCheckpoints(ctx, tenant)
	thinned.FreedBytes += expiredBytes
	if done.Checkpoints, done.FreedBytes = thinned.Checkpoints, thinned.FreedBytes; err != nil {
		return done, err
	}
	if err := m.collectStores(ctx, tenant, &done.Kept); err != nil {
		return done, err
	}
	if err := m.holder.Sweep(time.Now().Add(-keepEvents)); err != nil {
		return done, err
	}
	return done, m.store.PruneEvents(ctx, tenant, time.Now().Add(-keepEvents))
}

func expired(w record.Workspace, lifetime time.Duration) bool {
	return lifetime > 0 && w.Owned && time.Since(w.Obtained) > lifetime
}

// tidy settles one workspace. It looks at the record again under the lease,
// because whoever was at work on it may have finished.
func (m *Manager) tidy(ctx context.Context, key store.Key, lifetime time.Duration) error {
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	switch w := s.lease.Record(); {
	case w.State == api.Provisioning:
		return m.build(ctx, s)
	case w.Intent.Op == opRemove:
		// It had passed its checks. All that is there now gets saved again.
		_, err = m.remove(ctx, s, allowance{codes: []fault.Code{fault.Dirty, fault.Locked, fault.Mismatched}})
	case usable(w) == nil && expired(w, lifetime):
		// Age proves nothing, so every refusal holds.
		_, err = m.remove(ctx, s, allowance{})
	}
	return err
}

// destroyOrphans tears down the containers and pods that have no workspace.
func (m *Manager) destroyOrphans(ctx context.Context, tenant string, kept *[]string) (destroyed int) {
	for kind, p := range m.providers {
		lister, ok := p.(provider.Lister)
		if !ok {
			continue
		}
		places, err := lister.List(ctx, m.installation)
		if err != nil {
			*kept = append(*kept, fmt.Sprintf("%s: %v", kind, err))
		}
		for _, at := range places {
			if at.Tenant != tenant {
				continue
			}
			r, err := m.store.Get(ctx, store.Key{Tenant: tenant, ID: at.Workspace})
			if orphan := fault.Is(err, fault.NotFound) || err == nil && r.State == api.Closed; !orphan {
				continue
			}
			if err := p.Teardown(ctx, at, provider.Destroy); err != nil {
				*kept = append(*kept, fmt.Sprintf("%s of %s: %v", kind, at.Workspace, err))
			} else {
				destroyed++
			}
		}
	}
	return destroyed
}

// reclaim collects checkpoints in the background, unless that is under way.
func (m *Manager) reclaim(tenant string) {
	m.later("reclaim checkpoint storage", func() error {
		if !m.reclaiming.TryLock() {
			return nil
		}
		defer m.reclaiming.Unlock()
		_, err := m.collectCheckpoints(context.Background(), tenant)
		return err
	})
}

func (m *Manager) collectCheckpoints(ctx context.Context, tenant string) (checkpoint.Collected, error) {
	cfg, err := m.settings.Current()
	if err != nil {
		return checkpoint.Collected{}, err
	}
	return checkpoint.Collect(ctx, checkpoint.Collection{
		Store: m.store, Blobs: m.blobs, Tenant: tenant, Limits: cfg.Checkpoints,
		Live: func(key store.Key) *checkpoint.Log {
			if o := m.live(key); o != nil {
				return o.Checkpoints()
			}
			return nil
		},
		Borrow: func(ctx context.Context, key store.Key, use func(*checkpoint.Log) error) error {
			s, err := m.hold(ctx, key)
			if err != nil {
				return err
			}
			defer m.leave(s)
			if o := s.owner.Load(); o != nil {
				return use(o.Checkpoints())
			}
			log, err := checkpoint.Open(ctx, checkpoint.Config{Lease: s.lease, Blobs: m.blobs, Limits: cfg.Checkpoints})
			if err != nil {
				return err
			}
			return use(log)
		},
	})
}
