package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

const maxLabel = 1000

// Options say why a checkpoint is taken. With none of Step, Label and Manual,
// it captures edits that were made from outside, which undo leaves in place.
type Options struct {
	// Step names the command or tool call that has just run.
	Step string
	// Label keeps the checkpoint from being thinned. A new label makes a new
	// checkpoint even when nothing has changed.
	Label string
	// Manual is true when the user asked for it.
	Manual bool
	// Setup is true when berth itself made the changes, as part of making the
	// workspace. Undo never goes back over them.
	Setup bool
	// Live is true while background processes may be writing.
	Live bool
	// Full is for merge, fork and removal. It walks the whole tree whatever the
	// watcher says, and holds large files and nested repositories' git
	// directories too, as far as the budget allows.
	Full bool
	// Watched lets a full checkpoint take the watcher's word, for a caller that
	// leaves the tree as it is.
	Watched bool
	// Hold names paths that berth itself is about to write or has just written.
	// They are held whatever their size, or else named in [Checkpoint.Unsaved].
	Hold []string
}

// Take syncs git and returns a checkpoint of the present. When nothing has
// changed that is the latest one, and nothing is written.
func (l *Log) Take(ctx context.Context, o Options) (Checkpoint, error) {
	h := header{Kind: api.CheckpointOutside, Label: strings.TrimSpace(o.Label), Step: oneLine(o.Step), Live: o.Live}
	if len(h.Label) > maxLabel || strings.ContainsFunc(h.Label, unicode.IsControl) {
		return Checkpoint{}, fault.New(fault.Invalid, "a checkpoint's label is one line of at most %d bytes", maxLabel).WithHint("give a shorter label")
	}
	switch {
	case o.Setup:
		h.Kind = api.CheckpointCreated
	case o.Manual || h.Label != "":
		h.Kind = api.CheckpointManual
	case h.Step != "":
		h.Kind = api.CheckpointStep
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return Checkpoint{}, err
	}
	if o.Full {
		if err := l.verify(ctx); err != nil {
			return Checkpoint{}, err
		}
	}
	how := taking{walk: o.Full && !o.Watched, full: o.Full, always: h.Label != "" && h.Label != l.latest().Label}
	how.hold = o.Hold
	if l.intent.Target != 0 && h.Kind == api.CheckpointStep {
		caller.Note(ctx, "a restore was interrupted, so the files may be a mix of checkpoints %d and %d; restore one of them", l.intent.Saved, l.intent.Target)
		how.settle = true
	}
	taken, err := l.take(ctx, h, how)
	if err != nil || h.Kind != api.CheckpointOutside || len(taken.Unsaved) > 0 {
		return taken, err
	}
	return l.follow(ctx, taken, o.Hold)
}

// taking is how to take one checkpoint.
type taking struct {
	walk, full bool
	// always stores a checkpoint even when nothing has changed.
	always bool
	// settle drops the intent to restore, in the same write.
	settle bool
	// filesOnly is for right after a checkpoint, when git has not been touched.
	filesOnly bool
	// known has versions whose bytes are stored already.
	known []wanted
	// hold is [Options.Hold].
	hold []string
}

func (l *Log) take(ctx context.Context, h header, how taking) (_ Checkpoint, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("no checkpoint was taken: %w", err)
		}
	}()
	if how.filesOnly {
		h.States = l.latest().States
		err = l.observe(ctx, h.States, how.walk)
	} else {
		h.States, err = l.look(ctx, how.walk, h.Live)
	}
	if err == nil {
		err = l.hold(ctx, h.States, how)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	if h.Kind == api.CheckpointOutside && h.Step == "" {
		if h.Step = l.runningStep(); h.Step != "" {
			h.Kind = api.CheckpointStep
		} else if how.full && len(l.tree.pending) == 0 {
			h.Step = "saved in full"
		} else {
			h.Step = "changes between steps"
		}
	}
	h.Blobs = map[store.Digest]int64{}
	changes, unsettled, err := l.gather(ctx, &h, how)
	if fault.Is(err, fault.Damaged) && !l.afresh {
		l.startAfresh(ctx, l.history, l.present.base, err)
		how.known = nil
		return l.take(ctx, h, how)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	var unsaved []string
	if how.full {
		if unsaved, err = l.keepSkipped(ctx, &h, changes); err != nil {
			return Checkpoint{}, err
		}
		unsaved = append(unsaved, unsettled...)
		slices.Sort(unsaved)
	}
	var also []store.Change
	if how.settle && l.intent.Target != 0 {
		also = []store.Change{{Item: store.Item{Kind: intentKind, Name: intentKind}, Delete: true}}
	}
	fresh := how.always || l.afresh || len(changes) > 0 || !slices.Equal(h.States, l.latest().States) || how.full && h.Extra != l.latest().Extra
	if fresh {
		err = l.commit(ctx, h, changes, also...)
	} else if also != nil {
		err = l.config.Lease.Apply(ctx, also)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	if how.settle {
		l.intent = intent{}
	}
	for _, c := range changes {
		if l.tree.pending[c.path] == c.after.Entry || c.after.Skip == scan.OverBudget {
			delete(l.tree.pending, c.path)
		}
	}
	taken := l.archive.checkpoint(l.latest())
	taken.New, taken.Unsaved, taken.base = fresh, append(unsaved, l.unheld(how.hold)...), l.present.base
	if fresh {
		l.tidy(ctx)
	}
	return taken, nil
}
