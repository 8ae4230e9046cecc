package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// keepSkipped stores, as h's extras, what ordinary checkpoints skip although it
// cannot be rebuilt. It returns what it could not store. Extras lie beside the
// chain of steps, so the next ordinary checkpoint sees no change in them.
func (s *saver) keepSkipped(ctx context.Context, h *header, step []change) (unsaved []string, err error) {
	skipped := maps.Clone(s.history.skipped)
	for _, c := range step {
		skipped[c.path] = c.after.Skip
	}
	// A nested repository is kept whole or not at all.
	type group struct {
		files []change
		size  int64
	}
	var groups []group
	for _, path := range pathsWhere(skipped, irreplaceable) {
		if s.history.leftOut(path) {
			continue
		}
		records, err := s.tree.listTree(ctx, path)
		if fault.Is(err, fault.Unsaved) {
			unsaved = append(unsaved, path)
			continue
		} else if err != nil {
			return nil, err
		}
		var g group
		for _, r := range records {
			if r.Kind != scan.Other && within(r.Path, path) {
				g.files = append(g.files, change{path: r.Path, after: version{Entry: r.Entry}})
				g.size = plus(g.size, r.Size)
			}
		}
		if len(g.files) > 0 {
			groups = append(groups, g)
		}
	}
	extra, err := s.leftOutExtras(ctx, h)
	if err != nil || len(groups)+len(extra) == 0 {
		return unsaved, err
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(a.size, b.size) })

	// Earlier extras do not count against these, which mostly are the same
	// blobs, and make them needless.
	room := int64(s.config.Limits.WorkspaceBudget) - s.history.presentSize()
	for _, g := range groups {
		if g.size > room {
			unsaved = append(unsaved, g.files[0].path)
			continue
		}
		var files []*change
		for i := range g.files {
			if g.files[i].after.Kind == scan.File {
				files = append(files, &g.files[i])
			}
		}
		failed, err := s.download(ctx, h, files, 0)
		if err != nil {
			return nil, err
		}
		if len(failed) > 0 {
			unsaved = append(unsaved, g.files[0].path)
			continue
		}
		extra, room = append(extra, g.files...), room-g.size
	}
	sortChanges(extra)
	if len(extra) > 0 {
		h.Extra, err = s.archive.write(ctx, h, encodeChanges(extra))
	}
	return unsaved, err
}

// leftOutExtras carries over what an earlier full checkpoint holds of the worktrees
// that are left out, whose trees can no longer be read.
func (s *saver) leftOutExtras(ctx context.Context, h *header) (extra []change, err error) {
	if len(s.history.latest().States) == len(s.config.Worktrees) {
		return nil, nil
	}
	for _, earlier := range slices.Backward(s.history.headers) {
		if earlier.Extra != "" {
			extra, err = s.archive.readChanges(ctx, earlier.Extra)
			break
		}
	}
	extra = slices.DeleteFunc(extra, func(c change) bool {
		return !s.history.leftOut(c.path) || !s.history.beneathSkipped(c.path)
	})
	for i := 0; i < len(extra) && err == nil; i++ {
		err = s.history.shareBlobs(ctx, h, &extra[i])
	}
	if fault.Is(err, fault.Damaged) {
		caller.Note(ctx, "the large files that were saved of a tree that is gone are damaged: %v", err)
		return nil, nil
	}
	return extra, err
}

func (hs *history) beneathSkipped(path string) bool {
	for ; path != ""; path = scan.Parent(path) {
		if irreplaceable(hs.skipped[path]) {
			return true
		}
	}
	return false
}

// forSize reports whether a file is skipped only to save space.
func forSize(skip scan.Skip) bool { return skip == scan.TooLarge || skip == scan.OverBudget }

// irreplaceable reports whether a path that is skipped may be somebody's work.
func irreplaceable(skip scan.Skip) bool {
	return skip != scan.Held && skip != scan.Rebuildable && skip != scan.Special
}

func (t *tracker) listTree(ctx context.Context, path string) ([]scan.Record, error) {
	list, err := downloadList(ctx, t.config.Guest, wire.ListTree, path)
	if err != nil {
		return nil, err
	}
	return scan.Decode(list)
}

// verify reads all that the present depends on, before anyone relies on it in
// place of the tree, and starts afresh if some of it is damaged.
func (s *saver) verify(ctx context.Context) error {
	err := s.archive.verify(ctx, s.history.headers[0].Baseline[0])
	if fault.Is(err, fault.Damaged) {
		_, err = s.archive.Blobs.Put(ctx, s.archive.Key.Tenant, bytes.NewReader(s.history.present.base.encode(false)))
	}
	if err != nil || s.history.afresh {
		return err
	}
	needed := map[store.Digest]bool{}
	for _, v := range s.history.present.differs {
		blobs, err := s.archive.blobsOf(ctx, v)
		if err != nil && !fault.Is(err, fault.Damaged) { // a damaged list is found again below
			return err
		}
		for _, d := range blobs {
			needed[d] = true
		}
	}
	for _, h := range slices.Backward(s.history.headers) {
		needed[h.Snapshot], needed[h.Delta] = true, true
		if h.Snapshot != "" || h.Afresh {
			break
		}
	}
	delete(needed, "")
	err = s.archive.verify(ctx, slices.Collect(maps.Keys(needed))...)
	if fault.Is(err, fault.Damaged) {
		s.startAfresh(ctx, err)
		return nil
	}
	return err
}

// verify reads blobs, which checks their digests.
func (a Archive) verify(ctx context.Context, blobs ...store.Digest) error {
	for _, d := range blobs {
		if err := a.copyBlob(ctx, io.Discard, d); err != nil {
			return err
		}
	}
	return nil
}

// startAfresh also has the guest told of the tree again, as it now differs from the baseline.
func (s *saver) startAfresh(ctx context.Context, cause error) {
	s.history.startAfresh(ctx, s.history.headers, s.history.present.base, cause)
	s.tree.scanned = scanned{}
}
