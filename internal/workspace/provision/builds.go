package provision

import (
	"context"
	"time"

	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// builds are the build results that a fork takes from its source.
type builds struct {
	carry.Builds
	// sameBefore is the time before which the fork has all of the source's changes.
	sameBefore time.Time
}

// copyBuilds does nothing unless the workspace is a fork, and its source's files are here.
// The checkpoints of an empty workspace hold its build results.
func copyBuilds(ctx context.Context, s *workspace.Slot) (b builds, _ error) {
	m, w := s.Manager, s.Lease.Record()
	if w.Intent.Op != record.OpFork || w.Empty() || !m.Capabilities(w).SharedFiles {
		return b, nil
	}
	source, err := m.Records.Get(ctx, store.Key{Tenant: w.Tenant, ID: w.Intent.Source})
	if err != nil || source.Usable() != nil {
		return b, nil
	}
	for _, cache := range sandbox.GoBuildCaches {
		_ = carry.CopyAtRest(ctx, string(source.Dir), string(w.Dir), cache) // Go compiles what is missing
	}
	b.From, b.To = source.Root, w.Root
	if w.ForkedAt == "" {
		b.sameBefore = source.Obtained
	}
	b.Caches, err = cachesOf(ctx, m, source, w.Intent.Checkpoint)
	if err != nil {
		return b, err
	}
	notes, err := b.Copy(ctx)
	if err != nil || len(notes) == 0 {
		return b, err
	}
	return b, s.Lease.Update(ctx, func(w *record.Workspace) { addNotes(w, notes) })
}

func cachesOf(ctx context.Context, m *workspace.Manager, source record.Workspace, checkpoint string) ([]string, error) {
	if ws := m.Live(source.Key); ws != nil {
		if caches, err := ws.Checkpoints.Caches(ctx); err == nil {
			return caches, nil
		}
	}
	from, err := m.Archive(source.Key).Get(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	return from.Caches(ctx)
}

// date follows the seeding.
func (b builds) date(ctx context.Context, ws *live.Workspace) error {
	w := ws.Record()
	redated, err := b.Date(ctx, b.sameBefore, statedir.BeforeCheckout(w.Dir))
	if err != nil || !redated {
		return err
	}
	// Git's plumbing would take every file for modified. Failing that, git status does this.
	refresh := []string{"git", "-c", "core.hooksPath=/dev/null", "update-index", "-q", "--refresh"}
	for _, worktree := range w.Worktrees {
		_, _ = wire.Run(ctx, ws.Guest, wire.Command{Argv: refresh, Dir: worktree.Tree, Env: ws.Instance.Env})
	}
	return nil
}
