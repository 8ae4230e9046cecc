package checkpoint

import (
	"context"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// history is a live workspace's checkpoints, in memory.
type history struct {
	deps
	// headers is nil until it has been read, and after a write that may or may
	// not have been committed. The fields down to intent follow from it.
	headers []header
	present manifest
	skipped map[string]scan.Skip
	// blobs has the stored size of each blob that the history needs.
	blobs map[store.Digest]int64
	used  int64
	// churn measures what a reader has to replay since the last snapshot.
	churn int
	// afresh is true when present is the baseline and not the latest checkpoint.
	afresh bool
	intent intent

	// following are the paths that the next checkpoint starts to follow.
	following []string
	// restoring holds thinning off.
	restoring bool
}

func (hs *history) load(ctx context.Context) error {
	history, err := hs.archive.headers(ctx, 0)
	if err != nil {
		return err
	}
	if len(history) == 0 {
		return fault.New(fault.NotFound, "%s has no checkpoint yet", hs.workspace().Name).
			WithHint("repeat berth new to finish making it")
	}
	base := cachedBaseline(hs.workspace().Dir)
	if base != nil && !slices.Equal(base.Blobs, history[0].Baseline) {
		base = nil
	}
	hs.intent, err = hs.readIntent(ctx)
	if err != nil {
		return err
	}
	present, err := hs.archive.manifest(ctx, history, base)
	if fault.Is(err, fault.Damaged) && present.base != nil {
		hs.startAfresh(ctx, history, present.base, err)
		return nil
	} else if err == nil {
		hs.adopt(history, present)
	}
	return err
}

func (hs *history) adopt(history []header, present manifest) {
	hs.headers, hs.present, hs.skipped, hs.afresh = history, present, map[string]scan.Skip{}, false
	for path, v := range present.differs {
		if v.Skip != scan.Held {
			hs.skipped[path] = v.Skip
		}
	}
	hs.recount()
}

// startAfresh makes the next checkpoint stand on the baseline alone. The tree
// still has what a damaged blob held, so damage need cost only old checkpoints.
func (hs *history) startAfresh(ctx context.Context, history []header, base *baseline, cause error) {
	caller.Note(ctx, "some earlier checkpoints are damaged (%v); the present is being saved afresh", cause)
	hs.adopt(history, manifest{base: base, differs: map[string]version{}})
	hs.afresh = true
}

func (hs *history) recount() {
	hs.blobs, hs.used, hs.churn = map[store.Digest]int64{}, 0, 0
	for _, h := range hs.headers {
		hs.count(h)
	}
}

func (hs *history) count(h header) {
	for d, size := range h.Blobs {
		hs.used += size - hs.blobs[d]
		hs.blobs[d] = size
	}
	hs.churn += 1 + h.Paths
	if h.Snapshot != "" {
		hs.churn = 0
	}
}

func (hs *history) latest() header { return hs.headers[len(hs.headers)-1] }

// commit appends a checkpoint whose bytes are stored, with other items.
func (hs *history) commit(
	ctx context.Context, h header, changes []change, times scan.Times, also ...store.Change,
) (err error) {
	defer func() {
		if err != nil {
			hs.headers = nil
		}
	}()
	h.ID, h.Time = 1, time.Now()
	if len(hs.headers) > 0 {
		h.ID, h.Git = hs.latest().ID+1, gitChanged(hs.latest().States, h.States)
	}
	if hs.afresh {
		h.Afresh, h.Kind, h.Step = true, api.CheckpointCreated, "saved afresh after damage"
	}
	if err := hs.archive.setStep(ctx, &h, changes); err != nil {
		return err
	}
	if err := hs.archive.setTimes(ctx, &h, times); err != nil {
		return err
	}
	hs.present.apply(changes)
	// Each snapshot is paid for by steps of twice its size.
	if hs.churn+h.Paths > 2*len(hs.present.differs)+1024 {
		h.Snapshot, err = hs.archive.write(ctx, &h, encodeChanges(hs.present.changes()))
		if err != nil {
			return err
		}
	}
	item, err := h.put()
	if err != nil {
		return err
	}
	item.Compare = true
	attrs := map[string]string{"checkpoint": h.id(), "kind": string(h.Kind)}
	event := api.Event{Type: "checkpoint.created", Attrs: attrs}
	if err := hs.config.Lease.Apply(ctx, append(also, item), event); err != nil {
		return err
	}
	hs.headers, hs.afresh = append(hs.headers, h), false
	hs.count(h)
	for _, c := range changes {
		delete(hs.skipped, c.path)
		if c.after.Skip != scan.Held {
			hs.skipped[c.path] = c.after.Skip
		}
	}
	return nil
}

// presentSize is what the present needs, and so no thinning can free.
func (hs *history) presentSize() (size int64) {
	counted := map[string]bool{}
	for _, v := range hs.present.differs {
		if d, ok := v.blob(); ok && !counted[v.name] {
			counted[v.name] = true
			if v.storage == inChunks {
				size += v.offset
			} else {
				size += hs.blobs[d]
			}
		}
	}
	return size
}

// leftOut reports whether a path is in a worktree that the log was opened without.
func (hs *history) leftOut(path string) bool {
	states := hs.latest().States
	return len(states) > len(hs.config.Worktrees) &&
		slices.ContainsFunc(states, func(s git.State) bool {
			return within(path, s.Worktree) && !hs.config.hasWorktree(s.Worktree)
		})
}

// versionsAt returns the versions that the checkpoint at an index has, wherever
// they differ from the present. The steps since then tell that at the least
// cost; if they cannot, the steps before it may.
func (hs *history) versionsAt(ctx context.Context, index int) (map[string]version, error) {
	since := hs.headers[index+1:]
	if !slices.ContainsFunc(since, func(h header) bool { return h.Afresh }) {
		if target, err := hs.versionsBefore(ctx, since); !fault.Is(err, fault.Damaged) {
			return target, err
		}
	}
	then, err := hs.archive.manifest(ctx, hs.headers[:index+1], hs.present.base)
	if err != nil {
		return nil, err
	}
	for path := range hs.present.differs {
		then.differs[path] = then.at(path)
	}
	return then.differs, nil
}

// versionsBefore returns the versions that a run of steps started from.
func (hs *history) versionsBefore(ctx context.Context, run []header) (map[string]version, error) {
	changes, err := hs.archive.steps(ctx, run)
	versions := make(map[string]version, len(changes))
	for _, c := range changes {
		versions[c.path] = c.before
	}
	return versions, err
}
