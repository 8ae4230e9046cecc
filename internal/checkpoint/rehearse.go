package checkpoint

import (
	"context"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
)

// RehearseRestore saves the present and does all else of [Log.Restore] that the
// log can refuse, but changes no file. Processes may be running. It returns the
// states that git would be given, if they are not the present ones.
func (l *Log) RehearseRestore(ctx context.Context, id string) ([]git.State, error) {
	return l.rehearse(ctx, false, func() (int, error) { return find(l.history, id) })
}

// RehearseUndo is [Log.RehearseRestore] for [Log.Undo].
func (l *Log) RehearseUndo(ctx context.Context) ([]git.State, error) {
	return l.rehearse(ctx, true, l.lastStep)
}

func (l *Log) rehearse(ctx context.Context, undo bool, choose func() (int, error)) ([]git.State, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return nil, err
	}
	l.restoring = true
	defer func() { l.restoring = false }()

	r, err := l.prepareRestore(ctx, undo, choose, false)
	l.unstage(ctx)
	// Files stop changing when the processes have ended.
	if err != nil && !fault.Is(err, fault.StaleRead) {
		return nil, untouched(err)
	}
	if slices.Equal(r.states, l.latest().States) {
		return nil, nil
	}
	return r.states, nil
}
