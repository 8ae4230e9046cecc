package checkpoint

import (
	"context"
	"errors"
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
	return locked(ctx, l, func() ([]string, error) { return l.history.caches(), nil })
}

func (hs *history) caches() []string {
	return pathsWhere(hs.skipped, func(skip scan.Skip) bool { return skip == scan.Rebuildable })
}

func isCache(v version) bool { return v.Skip == scan.Rebuildable }

// Caches returns the folders that the checkpoint skips as rebuildable.
func (c Checkpoint) Caches(ctx context.Context) ([]string, error) {
	m, _, err := c.contents(ctx, nil, nil)
	return pathsWhere(m.differs, isCache), err
}

// missingCaches returns the caches that a target has and the tree lacks.
func (hs *history) missingCaches(target map[string]version) []string {
	return slices.DeleteFunc(pathsWhere(target, isCache), func(path string) bool {
		return hs.present.at(path).Kind != scan.Absent || hs.leftOut(path)
	})
}

// ErrCannotRebuild is what [Config.Rebuild] says of a folder that berth did not make.
var ErrCannotRebuild = errors.New("berth has no copy of it, so run its tool again")

// putBack gives the tree deleted caches again, as far as it can, and saves the
// result. It only adds, so a restore that fails after it has lost nothing.
func (rs *restorer) putBack(ctx context.Context, folders []string) error {
	var back []string
	for _, folder := range folders {
		if err := rs.config.Lease.Check(ctx); err != nil {
			return err
		}
		err := rs.links.moveIn(folder)
		if err != nil && rs.config.Rebuild != nil {
			err = rs.config.Rebuild(ctx, folder)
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
	rs.tree.touch(folders...)
	_, err := rs.saver.take(ctx, header{Kind: api.CheckpointCreated, Step: putBackStep}, takeOptions{})
	return err
}

// prepareWithCaches is prepare that first puts back the caches that the
// target has and the tree lacks.
func (rs *restorer) prepareWithCaches(ctx context.Context, to goal, walk bool) (restoration, error) {
	r, err := rs.prepare(ctx, to, walk)
	if err != nil || len(r.missing) == 0 {
		return r, err
	}
	rs.writer.unstage(ctx)
	if err := rs.putBack(ctx, r.missing); err != nil {
		return r, err
	}
	missing := len(r.missing)
	r, err = rs.prepare(ctx, to, walk)
	r.putBack = len(r.missing) < missing
	return r, err
}
