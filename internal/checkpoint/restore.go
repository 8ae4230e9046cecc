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

// restorer takes a workspace back to a checkpoint, or over its last step.
type restorer struct {
	deps
	history *history
	tree    *tracker
	saver   *saver
	writer  *writer
	links   *cacheLinks
}

// goal is the checkpoint with an id or label, or else the step to undo.
type goal struct {
	id   string
	undo bool
}

// intent is a restore or an undo that has begun to write.
type intent struct {
	Target int64 `json:"target"`
	Undo   bool  `json:"undo,omitempty"`
	// Saved is the checkpoint of the tree before its first attempt.
	Saved int64 `json:"saved"`
}

func (hs *history) readIntent(ctx context.Context) (i intent, _ error) {
	item, err := hs.archive.Store.Item(ctx, hs.archive.Key, intentKind, intentKind)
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
	return l.goBack(ctx, goal{id: id})
}

// Undo is a restore of what the last step changed, and of nothing else. Each
// call takes the step before.
func (l *Log) Undo(ctx context.Context) (api.Restoration, error) {
	return l.goBack(ctx, goal{undo: true})
}

func (l *Log) goBack(ctx context.Context, to goal) (api.Restoration, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return api.Restoration{}, err
	}
	settled := l.history.settled()
	done, err := l.restorer.run(ctx, to)
	if err == nil && to.undo {
		l.noteChangedCaches(ctx, done.Target, settled)
	}
	return done, err
}

// lastStep finds the step to undo. Edits made between steps count as one only
// when no step is left since the start, or the last checkpoint asked for.
func (hs *history) lastStep() (int, error) {
	if hs.intent.Undo {
		return find(hs.headers, header{ID: hs.intent.Target}.id())
	}
	undone, outside := map[int64]bool{}, 0
	for i, h := range slices.Backward(hs.headers) {
		changed := (h.Changed > 0 || h.Git) && !undone[h.ID]
		// Berth makes these in the middle of a history, so they are not its start.
		later := h.Step == Revived || h.Step == followedStep || h.Step == putBackStep
		start := h.Kind == api.CheckpointManual || i == 0 || h.Kind == api.CheckpointCreated && !later
		switch {
		case h.Kind == api.CheckpointUndo:
			undone[h.Undid] = true
		case h.Kind == api.CheckpointOutside:
			if changed && outside == 0 {
				outside = i
			}
		case outside > 0 && start:
			return outside, nil
		case changed && h.Kind != api.CheckpointCreated:
			return i, nil
		}
	}
	return 0, fault.New(fault.NotFound, "%s has no step left to undo", hs.workspace().Name).
		WithHint("berth log %s lists the checkpoints that can be restored", hs.workspace().Name)
}

func (rs *restorer) run(ctx context.Context, to goal) (done api.Restoration, err error) {
	rs.history.restoring = true // saving the present must not thin the checkpoint that is wanted
	defer func() { rs.history.restoring = false }()

	var r restoration
	for attempt := range attempts {
		r, err = rs.prepareWithCaches(ctx, to, attempt > 0)
		if !fault.Is(err, fault.StaleRead) {
			break
		}
	}
	if err != nil {
		return done, nothingRestored(err)
	}
	crashpoint.Reach("restore.staged")
	h := header{Kind: api.CheckpointRestore, Step: "restore " + r.target.id()}
	if to.undo {
		h = header{Kind: api.CheckpointUndo, Step: "undo " + r.target.id(), Undid: r.target.ID}
	}
	next := intent{Target: r.target.ID, Undo: to.undo, Saved: rs.history.latest().ID}
	if rs.history.intent.Target == next.Target && rs.history.intent.Undo == to.undo {
		next = rs.history.intent
	}
	resumed := next == rs.history.intent
	done.Already = len(r.edits) == 0 && slices.Equal(r.states, rs.history.latest().States) && !resumed && !r.putBack
	// From here on, a caller that gives up would leave the tree half-way.
	ctx = context.WithoutCancel(ctx)
	result := rs.archive.checkpoint(rs.history.latest())
	if !done.Already {
		if err := rs.history.setIntent(ctx, next); err != nil {
			rs.writer.unstage(ctx)
			return done, nothingRestored(err)
		}
		crashpoint.Reach("restore.recorded")
		err = rs.apply(ctx, &r)
	}
	if refused := fault.Is(err, fault.Busy) || fault.Is(err, fault.Mismatched); refused && !resumed {
		return done, errors.Join(nothingRestored(err), rs.history.setIntent(ctx, intent{}))
	}
	if err == nil && (!done.Already || to.undo || rs.history.intent.Target != 0) {
		result, err = rs.saver.take(ctx, h, takeOptions{
			always: to.undo, endRestore: true, known: r.written,
			filesOnly: slices.Equal(r.states, rs.history.latest().States),
		})
	}
	if err != nil {
		return done, fault.New(fault.OutcomeUnknown,
			"the restore is unfinished, and checkpoint %d holds what was there before: %w", next.Saved, err).
			WithHint("repeat the command to finish it")
	}
	slices.Sort(r.left)
	done.Saved, done.Left = header{ID: next.Saved}.id(), []string{}
	for _, path := range slices.Compact(r.left) {
		done.Left = append(done.Left, shown(path))
	}
	done.Checkpoint, err = result.View(ctx)
	if err == nil {
		done.Target, err = rs.archive.checkpoint(r.target).View(ctx)
	}
	return done, err
}

func nothingRestored(err error) error {
	switch fault.From(err).Code {
	case fault.NotFound:
		return err
	case fault.StaleRead:
		return fault.New(fault.Busy, "something keeps writing to the workspace (%v); nothing was restored", err).
			WithHint("stop it, then repeat the command")
	case fault.Damaged:
		return fault.New(fault.Damaged, "the checkpoint is damaged, so nothing was restored: %w", err).
			WithHint("restore another; berth log NAME lists them")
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

func (rs *restorer) prepare(ctx context.Context, to goal, walk bool) (r restoration, err error) {
	if _, err := find(rs.history.headers, to.id); err != nil && !to.undo {
		return r, err
	}
	saving := header{Kind: api.CheckpointOutside}
	if rs.history.intent.Target != 0 {
		saving.Step = "interrupted restore"
	}
	if _, err := rs.saver.take(ctx, saving, takeOptions{walk: walk}); err != nil {
		return r, err
	}
	crashpoint.Reach("restore.saved")
	i, err := find(rs.history.headers, to.id)
	if to.undo {
		i, err = rs.history.lastStep()
	}
	if err != nil {
		return r, err
	}
	r.target, r.states = rs.history.headers[i], fillRefs(rs.history.headers[i].States, rs.history.latest().States)
	var target map[string]version
	if to.undo {
		i--
		r.states, err = rs.undoStates(ctx, rs.history.headers[i].States, r.target.States)
		if err == nil {
			target, err = rs.history.versionsBefore(ctx, []header{r.target})
		}
	} else {
		target, err = rs.history.versionsAt(ctx, i)
		if err == nil {
			err = rs.history.addOriginals(ctx, target, i)
		}
	}
	if err != nil {
		return r, err
	}
	r.missing = rs.history.missingCaches(target)
	r.plan = rs.writer.newPlan(rs.history.present.at, target, false)
	if err := rs.writer.orderRestore(ctx, &r.plan, i); err != nil {
		return r, err
	}
	r.written, err = rs.writer.stage(ctx, r.plan, true, rs.writer.fetch)
	return r, err
}

// apply sets git before the files, because only git can still refuse.
func (rs *restorer) apply(ctx context.Context, r *restoration) error {
	if !slices.Equal(r.states, rs.history.latest().States) {
		if err := rs.writer.restoreGit(ctx, r.states); err != nil {
			rs.writer.unstage(ctx)
			return err
		}
	}
	crashpoint.Reach("restore.git")
	if err := rs.writer.write(ctx, &r.plan); err != nil {
		return err
	}
	crashpoint.Reach("restore.files")
	return nil
}

func (hs *history) setIntent(ctx context.Context, next intent) error {
	item, err := putItem(intentKind, intentKind, next)
	if err != nil {
		return err
	}
	hs.intent, item.Delete = next, next == intent{}
	return hs.config.Lease.Apply(ctx, []store.Change{item})
}

// CheckRestore saves the present and does all else of [Log.Restore] that the
// log can refuse, but changes no file. Processes may be running. It returns the
// states that git would be given, if they are not the present ones.
func (l *Log) CheckRestore(ctx context.Context, id string) ([]git.State, error) {
	return l.dryRun(ctx, goal{id: id})
}

// CheckUndo is [Log.CheckRestore] for [Log.Undo].
func (l *Log) CheckUndo(ctx context.Context) ([]git.State, error) {
	return l.dryRun(ctx, goal{undo: true})
}

func (l *Log) dryRun(ctx context.Context, to goal) ([]git.State, error) {
	return locked(ctx, l, func() ([]git.State, error) {
		l.history.restoring = true
		defer func() { l.history.restoring = false }()

		r, err := l.restorer.prepare(ctx, to, false)
		l.writer.unstage(ctx)
		// Files stop changing when the services have ended.
		if err != nil && !fault.Is(err, fault.StaleRead) {
			return nil, nothingRestored(err)
		}
		if slices.Equal(r.states, l.history.latest().States) {
			return nil, nil
		}
		return r.states, nil
	})
}
