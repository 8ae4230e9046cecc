package gc

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// keepClones is how long an unused clone is kept after its last fetch. That covers a
// workspace that has no record yet. It is short because clones count against a quota.
const keepClones = time.Hour

// collectClones deletes the clones of URLs that can be fetched again. The saved work of a
// removed workspace builds on its clone, so that keeps it too.
func collectClones(ctx context.Context, m *workspace.Manager, tenant string) error {
	dir, since := m.Records.Clones(tenant), time.Now().Add(-keepClones)
	entries, _ := os.ReadDir(dir)
	if len(entries) == 0 {
		return nil
	}
	all, err := m.Records.All(ctx, store.Query{Tenant: tenant})
	if err != nil {
		return err
	}
	used := map[string]bool{}
	for _, w := range all {
		for _, r := range w.Repos {
			// The folder's name is the URL's digest, and stays if the state directory moves.
			used[filepath.Base(filepath.Dir(r.Git.CommonDir))] = true
		}
	}
	for _, entry := range entries {
		if entry.IsDir() && !used[entry.Name()] {
			err = errors.Join(err, git.DiscardClone(ctx, filepath.Join(dir, entry.Name()), since, m.Dirs.Discard))
		}
	}
	return err
}
