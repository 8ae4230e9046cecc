package checkpoint

import (
	"bytes"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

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
	s.tree.view = view{}
}
