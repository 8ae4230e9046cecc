package private

import (
	"context"
	"os"
	"path/filepath"

	"github.com/berth/berth/internal/git"
)

// Peek returns the states that [Syncer.Sync] would, for a workspace whose
// sandbox has not run since the last sync. It needs no guest and moves nothing.
func (s *Syncer) Peek(ctx context.Context) ([]git.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	states := make([]git.State, len(s.worktrees))
	for i, p := range s.worktrees {
		states[i] = p.Inside.State
		// As in a sync, a host's side that cannot be followed is left out.
		if states[i].Operation != "" || p.hostSide.refresh(ctx) != nil || p.hostSide.inUse() != nil ||
			p.Host.State.Commit == "" {
			continue
		}
		target, _, err := p.combine(ctx, contentOf(states[i]), contentOf(p.Host.State))
		if err != nil {
			return nil, err
		}
		states[i] = target.in(states[i])
	}
	return states, ctx.Err()
}

// Unsynced reports whether git may have been used inside since the last sync. It
// goes by times alone, since the host reads nothing that a sandbox wrote there.
func (s *Syncer) Unsynced() bool {
	for _, p := range s.worktrees {
		synced, err := os.Stat(p.file("json"))
		if err != nil {
			return true
		}
		for _, name := range []string{"HEAD", "index", "logs/HEAD"} {
			info, err := os.Lstat(filepath.Join(p.Private, name))
			if err == nil && info.ModTime().After(synced.ModTime()) {
				return true
			}
		}
	}
	return false
}

// Obstacles says why the last sync could not move everything, if it could not.
func (s *Syncer) Obstacles() (reasons []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.worktrees {
		if p.Obstacle != "" {
			reasons = append(reasons, p.Obstacle)
		}
	}
	return reasons
}
