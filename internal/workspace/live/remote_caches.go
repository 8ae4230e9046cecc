package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/store"
)

func (t *remoteTree) noteUse() { t.markUsed() }

// markUsed reports whether this is the first use.
func (t *remoteTree) markUsed() (first bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	first, t.used = !t.used, true
	return first
}

// afterReady notes which caches set-up has made. After a failure none counts as
// made, and so all are kept.
func (t *remoteTree) afterReady(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.used {
		return
	}
	caches, err := t.ws.Checkpoints.Caches(ctx)
	caches = without(caches, t.unpacked)
	if err != nil || len(caches) == 0 {
		return
	}
	if changed, err := t.lastChange(ctx, caches); err == nil {
		t.made, t.changed = caches, changed
	}
}

func (t *remoteTree) lastChange(ctx context.Context, paths []string) (int64, error) {
	extent, err := wire.MeasureTree.Call(ctx, t.ws.Guest, wire.MeasureRequest{Root: t.ws.Record().Root, Paths: paths})
	return extent.Changed, err
}

// sortCaches tells the caches that have to be kept from those that can be made
// again. Set-up may overwrite any that it made, so it is all of those or none.
func (t *remoteTree) sortCaches(ctx context.Context) (keep, rebuild []string, _ error) {
	caches, err := t.ws.Checkpoints.Caches(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil || len(t.made) == 0 {
		return caches, nil, err
	}
	if changed, err := t.lastChange(ctx, t.made); err != nil || changed != t.changed {
		return caches, nil, nil
	}
	return without(caches, t.made), t.made, nil
}

func without(paths, others []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return slices.Contains(others, path) })
}

// listed bounds a list of paths for an event.
func listed(paths []string) string {
	const most = 20
	if len(paths) > most {
		paths = append(paths[:most:most], fmt.Sprintf("and %d more", len(paths)-most))
	}
	return strings.ToValidUTF8(strings.Join(paths, ", "), "?")
}

func (t *remoteTree) KeepCaches(ctx context.Context) error {
	keep, _, err := t.sortCaches(ctx)
	if err != nil {
		return err
	}
	expires := time.Now().Add(time.Duration(t.ws.Config().Trash.Keep))
	unsaved, err := t.ws.Checkpoints.SaveFolders(ctx, checkpoint.Folders{Caches: keep, Expires: expires})
	switch {
	case err != nil:
		return fmt.Errorf("%s could not be saved, so nothing was removed: %w", git.Few(keep), err)
	case len(unsaved) > 0:
		caller.Note(ctx, "the budget for checkpoints has no room for these caches, so they are not kept: %s",
			git.Few(unsaved))
	case len(keep) > 0:
		caller.Note(ctx, "berth revive brings back %s until %s", git.Few(keep), expires.Format(time.DateOnly))
	}
	return nil
}

// reviveCaches brings back the caches that the workspace's removal saved, unless
// it has been worked in since. It follows set-up, which would overwrite them.
func (t *remoteTree) reviveCaches(ctx context.Context) error {
	if !t.ws.Checkpoints.Archive().HasRemovedFolders(ctx) || !t.markUsed() {
		return nil
	}
	release, err := t.ws.Acquire(ctx, permit.Request{Exclusive: true})
	if err != nil {
		return err
	}
	defer release()
	done, err := t.ws.Checkpoints.UnpackFolders(ctx)
	if err != nil {
		return err
	}
	t.mu.Lock()
	t.made = nil
	t.mu.Unlock()
	return t.ws.Lease.Apply(ctx, []store.Change{done.Spent})
}
