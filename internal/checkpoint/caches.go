package checkpoint

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// putBackStep names the checkpoint that has a deleted cache again.
const putBackStep = "put back a cache"

// Caches returns the folders that the latest checkpoint skips as rebuildable.
func (l *Log) Caches(ctx context.Context) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return nil, err
	}
	return l.caches(), nil
}

func (l *Log) caches() (folders []string) {
	for path, skip := range l.skipped {
		if skip == scan.Rebuildable {
			folders = append(folders, path)
		}
	}
	slices.Sort(folders)
	return folders
}

// Caches returns the folders that the checkpoint skips as rebuildable.
func (c Checkpoint) Caches(ctx context.Context) ([]string, error) {
	m, _, err := c.contents(ctx, nil, nil)
	folders := slices.Collect(maps.Keys(m.differs))
	return slices.DeleteFunc(folders, func(path string) bool { return m.differs[path].Skip != scan.Rebuildable }), err
}

// cacheOptions tell a scanner which folders berth itself has put into the tree.
func (l *Log) cacheOptions() scan.Options {
	options := scan.Options{Carried: l.config.Lease.Record().Carried}
	for _, path := range l.config.Rebuildable {
		options.Rebuildable = append(options.Rebuildable, filepath.Clean(path))
	}
	return options
}

// missingCaches returns the caches that a target has and the tree lacks.
func (l *Log) missingCaches(target map[string]version) (folders []string) {
	for path, v := range target {
		if v.Skip == scan.Rebuildable && l.present.at(path).Kind == scan.Absent && !l.leftOut(path) {
			folders = append(folders, path)
		}
	}
	slices.Sort(folders)
	return folders
}

// ErrCannotRebuild is what [Config.Rebuild] says of a folder that berth did not make.
var ErrCannotRebuild = errors.New("berth has no copy of it, so run its tool again")

// putBack gives the tree deleted caches again, as far as it can, and saves the
// result. It only adds, so a restore that fails after it has lost nothing.
func (l *Log) putBack(ctx context.Context, folders []string) error {
	var back []string
	for _, folder := range folders {
		if err := l.config.Lease.Check(ctx); err != nil {
			return err
		}
		err := l.moveLinksIn(folder)
		if err != nil && l.config.Rebuild != nil {
			err = l.config.Rebuild(ctx, folder)
		}
		if err != nil {
			caller.Note(ctx, "%s was not put back: %v", git.Quote(folder), err)
		} else {
			back = append(back, folder)
		}
	}
	if len(back) > 0 {
		caller.Note(ctx, "put back %s", git.Few(back))
	}
	l.touch(slices.Values(folders))
	_, err := l.take(ctx, header{Kind: api.CheckpointCreated, Step: putBackStep}, taking{})
	return err
}

// prepareWithCaches is prepareRestore that first puts back the caches that the
// target has and the tree lacks.
func (l *Log) prepareWithCaches(ctx context.Context, undo bool, choose func() (int, error), walk bool) (restoration, error) {
	r, err := l.prepareRestore(ctx, undo, choose, walk)
	if err != nil || len(r.missing) == 0 {
		return r, err
	}
	l.unstage(ctx)
	if err := l.putBack(ctx, r.missing); err != nil {
		return r, err
	}
	missing := len(r.missing)
	r, err = l.prepareRestore(ctx, undo, choose, walk)
	r.putBack = len(r.missing) < missing
	return r, err
}

// inPassing reports whether berth made a checkpoint in the middle of a history,
// so that it starts nothing anew.
func (h header) inPassing() bool {
	return h.Step == Revived || h.Step == followedStep || h.Step == putBackStep
}
