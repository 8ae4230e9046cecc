package private

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/internal/caller"
	"github.com/berth/berth/internal/crashpoint"
	"github.com/berth/berth/internal/git"
)

// Restore sets HEAD, the index and the operation under way, inside and on the
// host, and never touches the tree's files. The states may come from another
// workspace of the same repositories; a unit without one is left alone.
//
// It changes nothing when it fails with busy or mismatched, which means that git
// is at work on one side. After a crash, repeat it.
func (s *Syncer) Restore(ctx context.Context, states []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.sync(ctx); err != nil {
		return err
	}
	targets := map[*unit]git.State{}
	for _, u := range s.units {
		at := slices.IndexFunc(states, func(state git.State) bool { return state.Unit == u.Rel })
		if at < 0 {
			continue
		}
		to := u.adopt(states[at])
		if to == u.Inside.State && u.unread == nil {
			continue
		}
		if err := u.awaitInside(ctx); err != nil {
			return err
		}
		defer u.holdIndex(ctx) // reading the host lets it go
		if err := cmp.Or(u.readHost(ctx), u.awaitHost(ctx), u.hostInUse()); err != nil {
			return err
		}
		targets[u] = to
	}
	for _, u := range s.units {
		if to, ok := targets[u]; ok {
			if err := errors.Join(u.restore(ctx, to), u.save()); err != nil {
				return err
			}
		}
	}
	return nil
}

// adopt turns a state of any workspace into one of this unit.
func (u *unit) adopt(state git.State) git.State {
	if state.Head != "" && !state.Aside {
		state.Head = u.branch()
	}
	state.Aside = state.Head != "" && state.Head != u.branch()
	if state.Progress == "" {
		state.Operation = ""
	}
	return state
}

func (u *unit) restore(ctx context.Context, to git.State) error {
	if err := u.anchor(ctx, to); err != nil {
		return err
	}
	if err := u.keepUnagreed(ctx); err != nil {
		return err
	}
	// From here on the host counts as unchanged, so the inside wins any sync.
	u.Agreed = contentOf(u.Host.State)
	if err := u.save(); err != nil {
		return err
	}
	if err := u.moveInside(ctx, to, true, "berth: restored"); err != nil {
		return err
	}
	crashpoint.Reach("sync.restored")
	if to.Operation != "" || to.Commit == "" && to.Head != u.branch() {
		return nil
	}
	if err := u.moveHost(ctx, contentOf(to)); err != nil {
		return err
	}
	u.Agreed = contentOf(to)
	return nil
}

// keepUnagreed keeps what was done on the host and has not gone inside yet.
func (u *unit) keepUnagreed(ctx context.Context) error {
	host := contentOf(u.Host.State)
	if host == u.Agreed || host == contentOf(u.Inside.State) {
		return nil
	}
	ref, err := u.keep(ctx, host)
	if err == nil {
		caller.Note(ctx, "%swhat was committed or staged outside the sandbox is kept as %s", u.where(), ref)
	}
	return err
}
