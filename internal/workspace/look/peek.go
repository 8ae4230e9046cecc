package look

import (
	"context"
	"errors"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// ErrNeedsSandbox says that only the workspace's guest can tell how it stands.
var ErrNeedsSandbox = errors.New("the sandbox was lost during a command")

// Peek hands use the present as a checkpoint would have it, without storing one.
// That can be read from only until use returns.
func Peek(ctx context.Context, m *workspace.Manager, key store.Key, use func(checkpoint.Checkpoint) error) error {
	return PeekAt(ctx, m, key, nil, use)
}

// PeekAt is [Peek] for a caller that knows where the tree of a workspace that is not
// live may differ from its last checkpoint. Nil stands for anywhere.
func PeekAt(
	ctx context.Context, m *workspace.Manager, key store.Key, suspects []string, use func(checkpoint.Checkpoint) error,
) error {
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return err
	}
	v, err := viewOf(ctx, s)
	if err == nil && v.Live != nil {
		release := s.Glance()
		defer release()
		return v.Live.Peek(ctx, use)
	}
	// The turn and the lease keep a sandbox from starting while the host scans.
	defer s.Leave()
	if err != nil {
		return err
	}
	present, err := v.peekOnHost(ctx, s, suspects)
	if err != nil {
		return err
	}
	return use(present)
}

// SavedAlready returns the last checkpoint of a workspace that is not live, if
// that is known to hold all of its work.
func SavedAlready(ctx context.Context, m *workspace.Manager, key store.Key) (last checkpoint.Checkpoint, whole bool) {
	if m.Live(key) != nil {
		return last, false
	}
	err := Peek(ctx, m, key, func(present checkpoint.Checkpoint) error {
		last = present
		return nil
	})
	return last, err == nil && last.Stored()
}

func (v *View) peekOnHost(
	ctx context.Context, s *workspace.Slot, suspects []string,
) (none checkpoint.Checkpoint, _ error) {
	w := v.Record
	if problem := w.EmptyRootMissing(); problem != nil {
		return none, problem
	}
	for _, r := range w.Repos {
		status, err := w.WorktreeOf(r).Inspect(ctx)
		if err != nil {
			return none, err
		}
		if problem := w.Mismatch(r, status); problem != nil {
			return none, problem
		}
	}
	syncer, err := private.Open(ctx, private.Config{Worktrees: w.Worktrees, Dir: w.Dir.Host(), RemoteTree: v.Away()})
	if err != nil {
		return none, err
	}
	if v.Away() || syncer.Unsynced() {
		lost, err := process.Unrecorded(ctx, v.m.Store, w.Key, w.Dir.Output())
		if err != nil {
			return none, err
		}
		if len(lost) > 0 {
			return none, ErrNeedsSandbox
		}
	}
	states, err := syncer.Peek(ctx)
	if err != nil {
		return none, err
	}
	present, err := checkpoint.PeekOnHost(ctx, checkpoint.Config{
		Lease: s.Lease, Blobs: v.m.Blobs, Limits: s.Config.Checkpoints, Rebuildable: w.Contract.Outputs(w.First().Rel),
	}, states, !v.Away(), suspects)
	present.Unsaved = append(present.Unsaved, syncer.Obstacles()...)
	return present, err
}
