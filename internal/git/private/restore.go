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

// Restore sets HEAD, the index, the operation under way, the private refs and the stash,
// inside and on the host. It never touches the tree's files. The states may come from
// another workspace of the same repositories; a worktree without one is left alone.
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
	for _, p := range s.worktrees {
		state, ok := git.StateOf(states, p.Rel)
		if !ok {
			continue
		}
		to := p.localize(state)
		if to == p.Inside.State && p.unread == nil {
			continue
		}
		if err := p.awaitInside(ctx); err != nil {
			return err
		}
		defer p.hostSide.holdIndex(ctx) // reading the host lets it go
		if err := p.hostSide.ready(ctx); err != nil {
			return err
		}
		targets[p] = to
	}
	for _, p := range s.worktrees {
		if to, ok := targets[p]; ok {
			if err := errors.Join(p.restore(ctx, to), p.save()); err != nil {
				return err
			}
		}
	}
	return nil
}

// localize turns a state of any workspace into one of this worktree.
func (p *pair) localize(state git.State) git.State {
	if state.OnBranch() {
		state.Head = p.BranchRef()
	}
	state.Aside = state.Head != "" && state.Head != p.BranchRef()
	state.Refs = cmp.Or(state.Refs, p.Inside.State.Refs)
	if state.Progress == "" {
		state.Operation = ""
	}
	return state
}

func (p *pair) restore(ctx context.Context, to git.State) error {
	var refs *gitdir.SavedRefs // nil leaves the private refs and the stash as they are
	needed := to.Refs != p.Inside.State.Refs || p.offUsersBranch(to)
	// Refs that could not be copied out are in no checkpoint, and so must stay.
	if needed && !p.refsUnread {
		saved, err := p.objects.readSavedRefs(ctx, to.Refs)
		if err != nil {
			return err
		}
		refs = &saved
	}
	if err := p.spareUsersCommits(ctx, &to, refs); err != nil {
		return err
	}
	if err := p.objects.pinState(ctx, to); err != nil {
		return err
	}
	if err := p.keepUnsynced(ctx); err != nil {
		return err
	}
	// From here on the host counts as unchanged, so the inside wins any sync.
	p.Agreed = contentOf(p.Host.State)
	if err := p.save(); err != nil {
		return err
	}
	if err := p.sandbox.move(ctx, to, refs, true, "berth: restored"); err != nil {
		return err
	}
	crashpoint.Reach("sync.restored")
	if refs != nil {
		// At once, because a directory that is lost is repaired from the last saved refs.
		if err := p.sandbox.saveRefs(ctx, ""); err != nil {
			return err
		}
	}
	if to.Aside {
		p.Mirror.Behind = to.Head + " " + to.Operation // it may be a copy that the host is ahead of
	}
	if p.offUsersBranch(to) {
		return p.restoreBranchOnly(ctx, refs)
	}
	if to.Operation != "" || to.Commit == "" && to.Head != p.BranchRef() {
		return nil
	}
	return p.hostSide.move(ctx, contentOf(to))
}

// restoreBranchOnly gives the host the user's branch as it is inside, while HEAD
// there is elsewhere.
func (p *pair) restoreBranchOnly(ctx context.Context, refs *gitdir.SavedRefs) error {
	tip := p.Host.State.Commit
	if refs != nil {
		tip = cmp.Or(refs.Own, tip)
	}
	target, err := p.objects.cleanAt(ctx, tip)
	if err != nil {
		return err
	}
	return p.hostSide.move(ctx, target)
}

// keepUnsynced keeps what was done on the host and has not gone inside yet.
func (p *pair) keepUnsynced(ctx context.Context) error {
	host := contentOf(p.Host.State)
	if host == p.Agreed || host == contentOf(p.Inside.State) {
		return nil
	}
	ref, err := p.keep(ctx, host)
	if err == nil {
		p.note(ctx, "what was committed or staged outside the sandbox is kept as %s", ref)
	}
	return err
}

// CanRestore fails as [Syncer.Restore] would because of what the user is doing
// in a tree outside the sandbox. It changes nothing.
func (s *Syncer) CanRestore(ctx context.Context, states []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.each(func(p *pair) error {
		state, ok := git.StateOf(states, p.Rel)
		if !ok || p.localize(state) == p.Inside.State {
			return nil
		}
		return p.hostSide.ready(ctx)
	})
}

// awaitInside fails with busy unless git inside lets go of its locks within a
// second. Those of a killed git go with any look.
func (p *pair) awaitInside(ctx context.Context) error {
	for deadline := time.Now().Add(time.Second); p.lockedInside; {
		if time.Now().After(deadline) {
			return errGitInside()
		}
		time.Sleep(50 * time.Millisecond)
		looks, err := lookInside(ctx, p.config.Guest, p.worktree)
		if err == nil {
			err = p.sync(ctx, looks[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}
