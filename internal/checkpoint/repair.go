package checkpoint

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/store"
)

// startAfresh makes the next checkpoint stand on the baseline alone. The tree
// still has what a damaged blob held, so damage need cost only old checkpoints.
func (l *Log) startAfresh(ctx context.Context, history []header, base *baseline, cause error) {
	caller.Note(ctx, "some earlier checkpoints are damaged (%v); the present is being saved afresh", cause)
	l.adopt(history, manifest{base: base, differs: map[string]version{}})
	l.afresh = true
}

// verify reads all that the present depends on, before anyone relies on it in
// place of the tree, and starts afresh if some of it is damaged.
func (l *Log) verify(ctx context.Context) error {
	err := l.archive.verify(ctx, l.history[0].Baseline[0])
	if fault.Is(err, fault.Damaged) {
		_, err = l.archive.Blobs.Put(ctx, l.archive.Key.Tenant, bytes.NewReader(l.present.base.encode(false)))
	}
	if err != nil || l.afresh {
		return err
	}
	needed := map[store.Digest]bool{}
	for _, v := range l.present.differs {
		blobs, err := l.archive.blobsOf(ctx, v)
		if err != nil && !fault.Is(err, fault.Damaged) { // a damaged list is found again below
			return err
		}
		for _, d := range blobs {
			needed[d] = true
		}
	}
	for _, h := range slices.Backward(l.history) {
		if needed[h.Snapshot], needed[h.Delta] = true, true; h.Snapshot != "" || h.Afresh {
			break
		}
	}
	delete(needed, "")
	for d := range needed {
		if err := l.archive.verify(ctx, d); fault.Is(err, fault.Damaged) {
			l.startAfresh(ctx, l.history, l.present.base, err)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (a Archive) verify(ctx context.Context, d store.Digest) error {
	r, err := a.open(ctx, d)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, r)
	return err
}

// wayBack returns the versions that the checkpoint at an index has, wherever
// they differ from the present. The steps since then tell that at the least
// cost; if they cannot, the steps before it may.
func (l *Log) wayBack(ctx context.Context, index int) (map[string]version, error) {
	since := l.history[index+1:]
	if !slices.ContainsFunc(since, func(h header) bool { return h.Afresh }) {
		if target, err := l.before(ctx, since); !fault.Is(err, fault.Damaged) {
			return target, err
		}
	}
	then, err := l.archive.manifest(ctx, l.history[:index+1], l.present.base)
	if err != nil {
		return nil, err
	}
	for path := range l.present.differs {
		then.differs[path] = then.at(path)
	}
	return then.differs, nil
}

// before returns the versions that a run of steps started from.
func (l *Log) before(ctx context.Context, run []header) (map[string]version, error) {
	changes, err := l.archive.steps(ctx, run)
	versions := make(map[string]version, len(changes))
	for _, c := range changes {
		versions[c.path] = c.before
	}
	return versions, err
}
