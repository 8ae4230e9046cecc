package gc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// keepPools is how long an unused pool is kept after a sandbox last started on it. The next
// workspace would wait for a new copy, and one that is being made has no worktrees yet.
const keepPools = 24 * time.Hour

// collectPools deletes the copies of history that no workspace of a tenant borrows.
func collectPools(ctx context.Context, m *workspace.Manager, tenant string) error {
	dir := m.State.Pools(tenant)
	entries, _ := os.ReadDir(dir)
	if len(entries) == 0 {
		return nil
	}
	all, err := m.Records.All(ctx, store.Query{Tenant: tenant, States: workspace.InUse()})
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, w := range all {
		for _, worktree := range private.Isolate(w.Worktrees, dir) {
			used[worktree.Pool] = true
		}
	}
	for _, entry := range entries {
		pool := filepath.Join(dir, entry.Name())
		if info, statErr := os.Stat(pool); statErr == nil && !used[pool] && time.Since(info.ModTime()) > keepPools {
			err = errors.Join(err, private.DeletePool(pool))
		}
	}
	return err
}
