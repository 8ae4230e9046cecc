package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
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
		case outside > 0 && (h.Kind == api.CheckpointManual || i == 0 || h.Kind == api.CheckpointCreated && !h.inPassing()):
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
	l.restoring = true // saving the present must not thin the checkpoint that is wanted
	defer func() { l.restoring = false }()

	// Old content is mostly git's, which can start while the present is saved.
	go l.objects(l.config.Worktrees[0]).Prepare(ctx)
	var r restoration
	for attempt := range attempts {
		if r, err = l.prepareWithCaches(ctx, undo, choose, attempt > 0); !fault.Is(err, fault.StaleRead) {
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
	resumed := next == l.intent
	done.Already = len(r.edits) == 0 && slices.Equal(r.states, l.latest().States) && !resumed && !r.putBack
	// From here on, a caller that gives up would leave the tree half-way.
	ctx = context.WithoutCancel(ctx)
	result := l.archive.checkpoint(l.latest())
	if !done.Already {
		if err := l.setIntent(ctx, next); err != nil {
			l.unstage(ctx)
			return done, untouched(err)
		}
		crashpoint.Reach("restore.recorded")
		err = l.carryOut(ctx, &r)
	}
	if refused := fault.Is(err, fault.Busy) || fault.Is(err, fault.Mismatched); refused && !resumed {
		return done, errors.Join(untouched(err), l.setIntent(ctx, intent{}))
	}
	if err == nil && (!done.Already || undo || l.intent.Target != 0) {
		result, err = l.take(ctx, h, taking{always: undo, settle: true, known: r.written, filesOnly: slices.Equal(r.states, l.latest().States)})
	}
	if err != nil {
		return done, fault.From(fmt.Errorf("the restore is unfinished, and checkpoint %d holds what was there before: %w", next.Saved, err)).
			WithHint("repeat the command to finish it")
	}
	slices.Sort(r.left)
	done.Saved, done.Left = header{ID: next.Saved}.id(), []string{}
	for _, path := range slices.Compact(r.left) {
		done.Left = append(done.Left, shown(path))
	}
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
	// missing are the target's caches that the tree lacks. PutBack is true once
	// it has been given some.
	missing []string
	putBack bool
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
	r.target, r.states = l.history[i], fillRefs(l.history[i].States, l.latest().States)
	var target map[string]version
	if undo {
		if r.states, err = l.undoStates(ctx, l.history[i-1].States, r.target.States); err != nil {
			return r, err
		}
		target, err = l.before(ctx, l.history[i:i+1])
	} else {
		target, err = l.wayBack(ctx, i)
	}
	if err == nil && !undo {
		err = l.addOriginals(ctx, target, i)
	}
	if err != nil {
		return r, err
	}
	r.missing = l.missingCaches(target)
	r.plan = l.newPlan(l.present.at, target, false)
	if undo {
		i--
	}
	if err := l.dateRestore(ctx, &r.plan, i); err != nil {
		return r, err
	}
	r.written, err = l.stage(ctx, r.plan, true, l.fetch)
	return r, err
}

// carryOut sets git before the files, because only git can still refuse.
func (l *Log) carryOut(ctx context.Context, r *restoration) error {
	if !slices.Equal(r.states, l.latest().States) {
		if err := l.restoreGit(ctx, r.states); err != nil {
			l.unstage(ctx)
			return err
		}
	}
	crashpoint.Reach("restore.git")
	if err := l.write(ctx, &r.plan); err != nil {
		return err
	}
	crashpoint.Reach("restore.files")
	return nil
}

func (l *Log) setIntent(ctx context.Context, next intent) error {
	value, err := json.Marshal(next)
	if err != nil {
		return err
	}
	l.intent = next
	return l.config.Lease.Apply(ctx, []store.Change{{Item: store.Item{Kind: intentKind, Name: intentKind, Value: value}, Delete: next == intent{}}})
}

func (l *Log) restoreGit(ctx context.Context, states []git.State) error {
	if l.fresh != nil {
		l.fresh.gitSet = true
	}
	return l.config.Git.Restore(ctx, slices.DeleteFunc(slices.Clone(states), func(s git.State) bool { return !l.hasWorktree(s.Worktree) }))
}
