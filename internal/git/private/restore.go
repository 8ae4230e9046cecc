package private

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// Restore sets HEAD, the index, the operation under way, the private refs and the
// stash, inside and on the host. It never touches the tree's files. The states may come from another
// workspace of the same repositories; a worktree without one is left alone.
//
// It changes nothing when it fails with busy or mismatched, which means that git
// is at work on one side. After a crash, repeat it.
func (s *Syncer) Restore(ctx context.Context, states []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.sync(ctx); err != nil {
		return err
	}
	targets := map[*pair]git.State{}
	for _, u := range s.worktrees {
		state, ok := git.StateOf(states, u.Rel)
		if !ok {
			continue
		}
		to := u.localize(state)
		if to == u.Inside.State && u.unread == nil {
			continue
		}
		if err := u.awaitInside(ctx); err != nil {
			return err
		}
		defer u.hostSide.holdIndex(ctx) // reading the host lets it go
		if err := u.hostSide.ready(ctx); err != nil {
			return err
		}
		targets[u] = to
	}
	for _, u := range s.worktrees {
		if to, ok := targets[u]; ok {
			if err := errors.Join(u.restore(ctx, to), u.save()); err != nil {
				return err
			}
		}
	}
	return nil
}

// localize turns a state of any workspace into one of this worktree.
func (u *pair) localize(state git.State) git.State {
	if state.OnBranch() {
		state.Head = u.BranchRef()
	}
	state.Aside = state.Head != "" && state.Head != u.BranchRef()
	state.Refs = cmp.Or(state.Refs, u.Inside.State.Refs)
	if state.Progress == "" {
		state.Operation = ""
	}
	return state
}

func (u *pair) restore(ctx context.Context, to git.State) error {
	var refs *gitdir.SavedRefs // nil leaves the private refs and the stash as they are
	needed := to.Refs != u.Inside.State.Refs || u.offUsersBranch(to)
	// Refs that could not be copied out are in no checkpoint, and so must stay.
	if needed && !u.refsUnread {
		saved, err := u.objects.readSavedRefs(ctx, to.Refs)
		if err != nil {
			return err
		}
		refs = &saved
	}
	if err := u.spareUsersCommits(ctx, &to, refs); err != nil {
		return err
	}
	if err := u.objects.pinState(ctx, to); err != nil {
		return err
	}
	if err := u.keepUnsynced(ctx); err != nil {
		return err
	}
	// From here on the host counts as unchanged, so the inside wins any sync.
	u.Agreed = contentOf(u.Host.State)
	if err := u.save(); err != nil {
		return err
	}
	if err := u.sandbox.move(ctx, to, refs, true, "berth: restored"); err != nil {
		return err
	}
	crashpoint.Reach("sync.restored")
	if refs != nil {
		// At once, because a directory that is lost is repaired from the last saved refs.
		if err := u.sandbox.saveRefs(ctx, ""); err != nil {
			return err
		}
	}
	if to.Aside {
		u.Mirror.Behind = to.Head + " " + to.Operation // it may be a copy that the host is ahead of
	}
	if u.offUsersBranch(to) {
		return u.restoreBranchOnly(ctx, refs)
	}
	if to.Operation != "" || to.Commit == "" && to.Head != u.BranchRef() {
		return nil
	}
	return u.hostSide.move(ctx, contentOf(to))
}

// restoreBranchOnly gives the host the user's branch as it is inside, while HEAD
// there is elsewhere.
func (u *pair) restoreBranchOnly(ctx context.Context, refs *gitdir.SavedRefs) error {
	tip := u.Host.State.Commit
	if refs != nil {
		tip = cmp.Or(refs.Own, tip)
	}
	target, err := u.objects.cleanAt(ctx, tip)
	if err != nil {
		return err
	}
	return u.hostSide.move(ctx, target)
}

// keepUnsynced keeps what was done on the host and has not gone inside yet.
func (u *pair) keepUnsynced(ctx context.Context) error {
	host := contentOf(u.Host.State)
	if host == u.Agreed || host == contentOf(u.Inside.State) {
		return nil
	}
	ref, err := u.keep(ctx, host)
	if err == nil {
		u.note(ctx, "what was committed or staged outside the sandbox is kept as %s", ref)
	}
	return err
}

// CanRestore fails as [Syncer.Restore] would because of what the user is doing
// in a tree outside the sandbox. It changes nothing.
func (s *Syncer) CanRestore(ctx context.Context, states []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.worktrees {
		state, ok := git.StateOf(states, u.Rel)
		if !ok || u.localize(state) == u.Inside.State {
			continue
		}
		if err := u.hostSide.ready(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitInside fails with busy unless git inside lets go of its locks within a
// second. Those of a killed git go with any look.
func (u *pair) awaitInside(ctx context.Context) error {
	for deadline := time.Now().Add(time.Second); u.lockedInside; {
		if time.Now().After(deadline) {
			return errGitInside()
		}
		time.Sleep(50 * time.Millisecond)
		looks, err := lookInside(ctx, u.config.Guest, u.worktree)
		if err == nil {
			err = u.sync(ctx, looks[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
