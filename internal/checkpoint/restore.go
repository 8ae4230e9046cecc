package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/scan"
	"github.com/berth/berth/internal/wire"
	"github.com/berth/berth/store"
)

// attempts is how often a restore starts over when files change beneath it.
const attempts = 3

// intent is a restore or an undo that has begun to write.
type intent struct {
	Target int64 `json:"target"`
	Undo   bool  `json:"undo,omitempty"`
	// Saved is the checkpoint of the tree before its first attempt.
	Saved int64 `json:"saved"`
}

func (l *Log) readIntent(ctx context.Context) (i intent, _ error) {
	item, err := l.archive.Store.Item(ctx, l.archive.Key, intentKind, intentKind)
	if fault.Is(err, fault.NotFound) {
		return i, nil
	} else if err != nil {
		return i, err
	}
	return i, json.Unmarshal(item.Value, &i)
}

// Restore saves the present, and then takes the files, HEAD and index back to
// the checkpoint with an id or label. It writes only what differs, and nothing
// until all of that has been verified. Repeating it finishes it.
func (l *Log) Restore(ctx context.Context, id string) (api.Restoration, error) {
	return l.goBack(ctx, false, func() (int, error) { return find(l.history, id) })
}

// Undo is a restore of what the last step changed, and of nothing else. Each
// call takes the step before.
func (l *Log) Undo(ctx context.Context) (api.Restoration, error) {
	return l.goBack(ctx, true, l.lastStep)
}

// lastStep finds the step to undo. Edits made between steps count as one only
// when no step is left since the start, or the last checkpoint asked for.
func (l *Log) lastStep() (int, error) {
	if l.intent.Undo {
		return find(l.history, header{ID: l.intent.Target}.id())
	}
	undone, outside := map[int64]bool{}, 0
	for i, h := range slices.Backward(l.history) {
		changed := (h.Changed > 0 || h.Git) && !undone[h.ID]
		switch {
		case h.Kind == api.CheckpointUndo:
			undone[h.Undid] = true
		case h.Kind == api.CheckpointOutside:
			if changed && outside == 0 {
				outside = i
			}
		case outside > 0 && (h.Kind == api.CheckpointManual || i == 0 || h.Kind == api.CheckpointCreated && h.Step != revived):
			return outside, nil
		case changed && h.Kind != api.CheckpointCreated:
			return i, nil
		}
	}
	return 0, fault.New(fault.NotFound, "%s has no step left to undo", l.config.Lease.Record().Name).
		WithHint("berth log %s lists the checkpoints that can be restored", l.config.Lease.Record().Name)
}

func (l *Log) goBack(ctx context.Context, undo bool, choose func() (int, error)) (done api.Restoration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return done, err
	}
	// Saving the present must not thin the checkpoint that is wanted.
	l.restoring = true
	defer func() { l.restoring = false }()

	var r restoration
	for attempt := range attempts {
		if r, err = l.prepareRestore(ctx, undo, choose, attempt > 0); !fault.Is(err, fault.StaleRead) {
			break
		}
	}
	if err != nil {
		return done, untouched(err)
	}
	crashpoint.Reach("restore.staged")
	h := header{Kind: api.CheckpointRestore, Step: "restore " + r.target.id()}
	if undo {
		h = header{Kind: api.CheckpointUndo, Step: "undo " + r.target.id(), Undid: r.target.ID}
	}
	next := intent{Target: r.target.ID, Undo: undo, Saved: l.latest().ID}
	if l.intent.Target == next.Target && l.intent.Undo == undo {
		next = l.intent
	}
	done.Already = len(r.edits) == 0 && slices.Equal(r.states, l.latest().States) && next != l.intent
	// From here on, a caller that gives up would leave the tree half-way.
	ctx = context.WithoutCancel(ctx)
	if !done.Already {
		if err := l.writeIntent(ctx, next); err != nil {
			_, _ = wire.FinishTree.Call(ctx, l.config.Guest, false)
			return done, untouched(err)
		}
		crashpoint.Reach("restore.recorded")
	}
	result, err := l.finish(ctx, &r, h, taking{always: undo, settle: true}, "restore")
	if err != nil {
		return done, fault.From(fmt.Errorf("the restore is unfinished, and checkpoint %d holds what was there before: %w", next.Saved, err)).
			WithHint("repeat the command to finish it")
	}
	slices.Sort(r.left)
	done.Saved, done.Left = header{ID: next.Saved}.id(), append([]string{}, slices.Compact(r.left)...)
	if done.Checkpoint, err = result.View(ctx); err == nil {
		done.Target, err = l.archive.checkpoint(r.target).View(ctx)
	}
	return done, err
}

func untouched(err error) error {
	switch f := fault.From(err); f.Code {
	case fault.NotFound:
		return err
	case fault.StaleRead:
		return fault.New(fault.Busy, "something keeps writing to the workspace (%v); nothing was restored", err).WithHint("stop it, then repeat the command")
	case fault.Damaged:
		return fault.New(fault.Damaged, "the checkpoint is damaged, so nothing was restored: %w", err).WithHint("restore another; berth log NAME lists them")
	default:
		return fmt.Errorf("nothing was restored: %w", err)
	}
}

// restoration is a plan whose bytes have been staged.
type restoration struct {
	plan
	target  header
	states  []git.State
	written []wanted
}

func (l *Log) prepareRestore(ctx context.Context, undo bool, choose func() (int, error), walk bool) (r restoration, err error) {
	if !undo {
		if _, err := choose(); err != nil {
			return r, err
		}
	}
	saving := header{Kind: api.CheckpointOutside}
	if l.intent.Target != 0 {
		saving.Step = "interrupted restore"
	}
	if _, err := l.take(ctx, saving, taking{walk: walk}); err != nil {
		return r, err
	}
	crashpoint.Reach("restore.saved")
	i, err := choose()
	if err != nil {
		return r, err
	}
	r.target, r.states = l.history[i], l.history[i].States
	back := l.history[i+1:]
	if undo {
		back, r.states = l.history[i:i+1], slices.Clone(l.latest().States)
		for _, before := range l.history[i-1].States {
			if j := slices.IndexFunc(r.states, func(s git.State) bool { return s.Unit == before.Unit }); j >= 0 && !slices.Contains(r.target.States, before) {
				r.states[j] = before
			}
		}
	}
	changes, err := l.archive.steps(ctx, back)
	if err != nil {
		return r, err
	}
	target := make(map[string]version, len(changes))
	for _, c := range changes {
		target[c.path] = c.before
	}
	if r.plan = l.newPlan(l.present.at, target); len(r.edits) > 0 {
		r.written, err = l.stage(ctx, r.plan, true)
	}
	return r, err
}

func (l *Log) writeIntent(ctx context.Context, next intent) error {
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	l.intent = next
	return l.config.Lease.Apply(ctx, []store.Change{{Item: store.Item{Kind: intentKind, Name: intentKind, Value: value}}})
}

// finish writes what has been staged, sets git, and records the result.
func (l *Log) finish(ctx context.Context, r *restoration, h header, how taking, operation string) (Checkpoint, error) {
	if err := l.config.Lease.Check(ctx); err != nil {
		return Checkpoint{}, err
	}
	if len(r.edits) > 0 {
		left, err := wire.FinishTree.Call(ctx, l.config.Guest, true)
		if err != nil {
			return Checkpoint{}, err
		}
		r.left = append(r.left, left...)
	}
	crashpoint.Reach(operation + ".files")
	now, err := l.sync(ctx)
	if err == nil && !slices.Equal(now, r.states) {
		err = l.config.Git.Restore(ctx, slices.DeleteFunc(slices.Clone(r.states), func(s git.State) bool { return !l.hasUnit(s.Unit) }))
	}
	if err != nil {
		return Checkpoint{}, err
	}
	crashpoint.Reach(operation + ".git")
	how.known = r.written
	return l.take(ctx, h, how)
}

// revived names the step of an Apply of the workspace's own checkpoint.
const revived = "revived"

// Apply puts a checkpoint, with all that a full one holds, onto a fresh tree of
// the same base. The checkpoint is another workspace's for a fork, after
// Baseline; or this one's, to revive it or to refill a tree that was lost. What
// the tree has of its own is overwritten, and is not saved. Repeating Apply
// finishes it.
func (l *Log) Apply(ctx context.Context, c Checkpoint) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return err
	}
	source, extra, err := c.contents(ctx)
	if err != nil {
		return err
	}
	if err := l.observe(ctx, l.latest().States, false); err != nil {
		return err
	}
	present := func(path string) version {
		if entry, ok := l.tree.pending[path]; ok {
			return version{Entry: entry}
		}
		return l.present.at(path)
	}
	paths := slices.Concat(slices.Collect(maps.Keys(source.differs)), slices.Collect(maps.Keys(l.present.differs)), slices.Collect(maps.Keys(l.tree.pending)))
	// Another umask or line ending makes another baseline of the same commit.
	if !slices.EqualFunc(source.base.records, l.present.base.records, func(a, b scan.Record) bool { return a.Path == b.Path && a.Entry == b.Entry }) {
		for _, r := range slices.Concat(source.base.records, l.present.base.records) {
			paths = append(paths, r.Path)
		}
	}
	target := make(map[string]version, len(paths))
	for _, path := range paths {
		target[path] = source.at(path)
	}
	r := restoration{plan: l.newPlan(present, target), states: c.States}
	for _, e := range extra {
		if e.before = present(e.path); e.before.Skip != scan.Held {
			e.before = version{}
		}
		r.edits[e.path] = e
	}
	if len(r.edits) > 0 {
		if r.written, err = l.stage(ctx, r.plan, false); err != nil {
			return err
		}
	}
	h := header{Kind: api.CheckpointCreated, Step: "forked at checkpoint " + c.ID}
	if c.archive.Key == l.archive.Key {
		h.Step = revived
	}
	_, err = l.finish(ctx, &r, h, taking{settle: true}, "apply")
	return err
}
