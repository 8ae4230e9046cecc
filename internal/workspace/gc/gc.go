// Package gc finishes interrupted work and frees storage.
package gc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/internal/workspace/remove"
	"github.com/berth/berth/internal/workspace/scratch"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// keepVerdicts is how long the result of a validation is remembered.
const keepVerdicts = 30 * 24 * time.Hour

// Collect finishes interrupted work, removes expired workspaces and frees
// storage. What it cannot do it reports, and goes on.
func Collect(ctx context.Context, m *workspace.Manager, tenant string) (api.Collection, error) {
	done := api.Collection{Finished: []string{}, Expired: []string{}, Kept: []string{}}
	cfg, err := m.Settings.Current()
	if err != nil {
		return done, err
	}
	all, err := m.Records.All(ctx, store.Query{Tenant: tenant, States: workspace.InUse()})
	if err != nil {
		return done, err
	}
	lifetime, operations := time.Duration(cfg.Limits.Lifetime), 0
	for _, w := range all {
		list := &done.Finished
		if w.Usable() == nil {
			if !expired(w, lifetime) && !due(w) {
				continue
			}
			if refusal := foreseeRefusal(ctx, m, w); refusal != nil {
				done.Kept = append(done.Kept, fmt.Sprintf("%s: %v", w.Name, refusal))
				continue
			}
			list = &done.Expired
		}
		operations++
		if operations > cfg.Limits.CleanupOperations {
			return done, fault.New(fault.Limit, "gc stopped after %s; more are waiting",
				english.Plural(cfg.Limits.CleanupOperations, "clean-up", "")).
				WithHint("run it again, or raise limits.cleanup_operations in config.toml")
		}
		if acted, err := tidy(ctx, m, w.Key, lifetime); err != nil {
			done.Kept = append(done.Kept, fmt.Sprintf("%s: %v", w.Name, err))
		} else if acted {
			*list = append(*list, w.Name)
		}
	}
	done.Orphans, err = scratch.Sweep(ctx, m, tenant, "")
	if err != nil {
		done.Kept = append(done.Kept, fmt.Sprintf("the sandbox of an interrupted merge: %v", err))
	}
	done.Orphans += destroyOrphans(ctx, m, tenant, &done.Kept) + git.SweepScratch(os.TempDir())
	if err := m.Spares.Wait(ctx); err != nil {
		return done, err
	}
	if err := collectClones(ctx, m, tenant); err != nil {
		done.Kept = append(done.Kept, fmt.Sprintf("the clone of a URL: %v", err))
	}
	done.Orphans += m.Spares.Sweep(ctx)
	expiredBytes, expiry := m.Dirs.ExpireCaches(cfg.Trash)
	if _, err := m.Dirs.EmptyTrash(); err != nil || expiry != nil {
		done.Kept = append(done.Kept, fmt.Sprintf("the trash: %v", errors.Join(expiry, err)))
	}
	thinned, err := m.CollectCheckpoints(ctx, tenant)
	done.Checkpoints, done.FreedBytes = thinned.Checkpoints, thinned.FreedBytes+expiredBytes
	if err != nil {
		return done, err
	}
	if err := collectStores(ctx, m, tenant, &done.Kept); err != nil {
		return done, err
	}
	if err := collectPools(ctx, m, tenant); err != nil {
		return done, err
	}
	old := time.Now().Add(-workspace.KeepEvents)
	if err := m.Holder.Sweep(old); err != nil {
		return done, err
	}
	if err := verdict.Expire(ctx, m.Store, tenant, time.Now().Add(-keepVerdicts)); err != nil {
		return done, err
	}
	return done, m.Store.PruneEvents(ctx, tenant, old)
}

func expired(w record.Workspace, lifetime time.Duration) bool {
	return lifetime > 0 && w.Owned && time.Since(w.Obtained) > lifetime
}

// foreseeRefusal finds the work that would keep a workspace from being removed for its age,
// and starts no sandbox. Whatever it cannot tell is left to the removal.
func foreseeRefusal(ctx context.Context, m *workspace.Manager, w record.Workspace) error {
	if due(w) {
		return nil
	}
	w, err := m.WithStores(ctx, w.Key)
	if err != nil {
		return nil
	}
	var work []string
	err = look.Peek(ctx, m, w.Key, func(present checkpoint.Checkpoint) error {
		snapshot, err := present.Snapshot(ctx, w.Worktrees)
		switch {
		case err != nil:
		case w.Empty():
			work = snapshot.Files()
		default:
			work, err = snapshot.SomeUncommitted(ctx)
		}
		return err
	})
	if err != nil || len(work) == 0 {
		return nil
	}
	return fault.New(fault.Dirty, "it is past its lifetime, but has uncommitted files (%s)", git.Few(work))
}

// tidy settles one workspace. It looks at the record again under the lease,
// because whoever was at work on it may have finished.
func tidy(ctx context.Context, m *workspace.Manager, key store.Key, lifetime time.Duration) (acted bool, _ error) {
	s, err := m.Hold(ctx, key)
	if fault.Is(err, fault.NotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer s.Leave()
	switch w := s.Lease.Record(); {
	case w.State == api.Provisioning:
		err = provision.Build(ctx, s)
	case w.Intent.Op == record.OpRemove:
		// It had passed its checks. All that is there now gets saved again.
		_, err = remove.Held(ctx, s, fault.Dirty, fault.Locked, fault.Mismatched)
	case due(w):
		err = expire(ctx, s)
	case w.Usable() == nil && expired(w, lifetime):
		// Age proves nothing, so every refusal holds.
		_, err = remove.Held(ctx, s)
	default:
		return false, nil
	}
	return true, err
}

// destroyOrphans tears down the containers and pods that have no workspace.
func destroyOrphans(ctx context.Context, m *workspace.Manager, tenant string, kept *[]string) (destroyed int) {
	for kind, p := range m.Providers {
		lister, ok := p.(provider.Lister)
		if !ok {
			continue
		}
		places, err := lister.List(ctx, m.Installation)
		if err != nil {
			*kept = append(*kept, fmt.Sprintf("%s: %v", kind, err))
		}
		for _, at := range places {
			if at.Tenant != tenant {
				continue
			}
			r, err := m.Store.Get(ctx, store.Key{Tenant: tenant, ID: at.Workspace})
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

// collectStores prunes the stores of the workspaces that are not live. A live one
// prunes its own when it thins its checkpoints.
func collectStores(ctx context.Context, m *workspace.Manager, tenant string, kept *[]string) error {
	all, err := m.Records.All(ctx,
		store.Query{Tenant: tenant, States: []api.State{api.Active, api.Stopped, api.Closed}})
	if err != nil {
		return err
	}
	for _, w := range all {
		if workspace.HasStores(w) && !slices.ContainsFunc(w.Worktrees, pruneDue) {
			continue
		}
		err := collectStore(ctx, m, w.Key)
		if err != nil && !fault.Is(err, fault.Busy) && !fault.Is(err, fault.NotFound) {
			*kept = append(*kept, fmt.Sprintf("the git objects of %s: %v", w.Name, err))
		}
	}
	return ctx.Err()
}

func collectStore(ctx context.Context, m *workspace.Manager, key store.Key) error {
	if m.Live(key) != nil {
		return nil
	}
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	if s.Live() != nil {
		return nil
	}
	for _, u := range s.Lease.Record().Worktrees {
		err = errors.Join(err, u.Store().Prune(ctx))
	}
	return err
}

func pruneDue(u git.Worktree) bool { return u.Store().PruneDue() }
