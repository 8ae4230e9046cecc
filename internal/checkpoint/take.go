package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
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
	// Watched lets a full checkpoint trust the watcher, for a caller that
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
		return Checkpoint{}, fault.New(fault.Invalid, "a checkpoint's label is one line of at most %d bytes", maxLabel).
			WithHint("give a shorter label")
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
		if err := l.saver.verify(ctx); err != nil {
			return Checkpoint{}, err
		}
	}
	how := takeOptions{walk: o.Full && !o.Watched, full: o.Full, hold: o.Hold}
	how.always = h.Label != "" && h.Label != l.history.latest().Label
	if l.history.intent.Target != 0 && h.Kind == api.CheckpointStep {
		caller.Note(ctx, "a restore was interrupted, so the files may be a mix of checkpoints %d and %d; "+
			"restore one of them", l.history.intent.Saved, l.history.intent.Target)
		how.endRestore = true
	}
	taken, err := l.saver.take(ctx, h, how)
	if err != nil || h.Kind != api.CheckpointOutside || len(taken.Unsaved) > 0 || len(o.Hold) == 0 {
		return taken, err
	}
	// If thinning has just failed, the history has to be read again.
	if err := l.begin(ctx); err != nil {
		return Checkpoint{}, err
	}
	return l.saver.follow(ctx, taken, o.Hold)
}

// saver turns what the tracker has found into a checkpoint.
type saver struct {
	deps
	history *history
	tree    *tracker
	budget  *budget

	// underway has the steps that have begun and not ended, latest last.
	underway struct {
		sync.Mutex
		steps []*string
	}
}

// takeOptions say how to take one checkpoint.
type takeOptions struct {
	walk, full bool
	// always stores a checkpoint even when nothing has changed.
	always bool
	// endRestore drops the intent to restore, in the same write.
	endRestore bool
	// filesOnly is for right after a checkpoint, when git has not been touched.
	filesOnly bool
	// known has versions whose bytes are stored already.
	known []wanted
	// hold is [Options.Hold].
	hold []string
}

func (s *saver) take(ctx context.Context, h header, how takeOptions) (_ Checkpoint, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("no checkpoint was taken: %w", err)
		}
	}()
	if how.filesOnly {
		h.States = s.history.latest().States
		err = s.tree.update(ctx, h.States, how.walk)
	} else {
		h.States, err = s.tree.syncAndScan(ctx, how.walk, h.Live)
	}
	if err == nil {
		err = s.tree.hold(ctx, h.States, how)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	if h.Kind == api.CheckpointOutside && h.Step == "" {
		h.Step = s.runningStep()
		if h.Step != "" {
			h.Kind = api.CheckpointStep
		} else if how.full && len(s.tree.pending) == 0 {
			h.Step = "saved in full"
		} else {
			h.Step = "changes between steps"
		}
	}
	h.Blobs = map[store.Digest]int64{}
	changes, lacking, err := s.gather(ctx, &h, how)
	if fault.Is(err, fault.Damaged) && !s.history.afresh {
		s.startAfresh(ctx, err)
		how.known = nil
		return s.take(ctx, h, how)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	var unsaved []string
	if how.full {
		unsaved, err = s.keepSkipped(ctx, &h, changes)
		if err != nil {
			return Checkpoint{}, err
		}
		unsaved = append(unsaved, lacking...)
		slices.Sort(unsaved)
	}
	var also []store.Change
	if how.endRestore && s.history.intent.Target != 0 {
		also = []store.Change{{Item: store.Item{Kind: intentKind, Name: intentKind}, Delete: true}}
	}
	isNew := how.always || s.history.afresh || len(changes) > 0 || !slices.Equal(h.States, s.history.latest().States) ||
		how.full && h.Extra != s.history.latest().Extra
	if isNew {
		err = s.history.commit(ctx, h, changes, s.tree.times, also...)
	} else if also != nil {
		err = s.config.Lease.Apply(ctx, also)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	if how.endRestore {
		s.history.intent = intent{}
	}
	for _, c := range changes {
		if s.tree.pending[c.path] == c.after.Entry || c.after.Skip == scan.OverBudget {
			delete(s.tree.pending, c.path)
		}
	}
	taken := s.archive.checkpoint(s.history.latest())
	taken.New, taken.Unsaved, taken.base = isNew, append(unsaved, s.tree.unsaved(how.hold)...), s.history.present.base
	if isNew {
		clear(s.tree.times)
		s.budget.thinIfNeeded(ctx)
	}
	return taken, nil
}

// Underway says that a step has begun. Until end is called, changes that would
// count as made from outside count as that step's, so that undo covers a command
// that ran beside others or had to be stopped.
func (l *Log) Underway(step string) (end func()) {
	u := &l.saver.underway
	u.Lock()
	defer u.Unlock()
	u.steps = append(u.steps, &step)
	return func() {
		u.Lock()
		defer u.Unlock()
		u.steps = slices.DeleteFunc(u.steps, func(s *string) bool { return s == &step })
	}
}

// runningStep names the latest step that is under way, or returns "".
func (s *saver) runningStep() string {
	s.underway.Lock()
	defer s.underway.Unlock()
	if n := len(s.underway.steps); n > 0 {
		return oneLine(*s.underway.steps[n-1])
	}
	return ""
}

// oneLine makes a command line fit to name a step.
func oneLine(text string) string {
	const most = 120
	runes := []rune(strings.Join(strings.Fields(clip.Head(text, 8*most)), " "))
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return string(runes)
}
