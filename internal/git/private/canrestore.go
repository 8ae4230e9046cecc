package private

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/internal/git"
)

// CanRestore fails as [Syncer.Restore] would because of what the user is doing
// in a tree outside the sandbox. It changes nothing.
func (s *Syncer) CanRestore(ctx context.Context, states []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.worktrees {
		at := slices.IndexFunc(states, func(state git.State) bool { return state.Worktree == u.Rel })
		if at < 0 || u.adopt(states[at]) == u.Inside.State {
			continue
		}
		if err := cmp.Or(u.readHost(ctx), u.awaitHost(ctx), u.hostInUse()); err != nil {
			return err
		}
	}
	return nil
}
