package private

import (
	"context"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// Refill gives a guest that has lost its files new private directories, in the
// given states, and then syncs. What the last guest did after those states is
// taken back on the host too, and what the user has done there is kept.
func (s *Syncer) Refill(ctx context.Context, states []git.State) ([]git.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.worktrees {
		if state, ok := git.StateOf(states, u.Rel); ok {
			u.Inside = side{State: u.adopt(state)}
		}
		u.Repairing = gitdir.DamagedWhole
	}
	states, err := s.flush(ctx)
	for _, u := range s.worktrees {
		if err == nil {
			err = u.transfer.reviveModules(ctx)
		}
	}
	return states, err
}

// Stow copies out all that [Syncer.Refill] can bring back. It fails with unsaved
// if something cannot be read.
func (s *Syncer) Stow(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.flush(ctx)
	for _, u := range s.worktrees {
		if err == nil {
			err = u.transfer.saveModules(ctx)
		}
	}
	return err
}
