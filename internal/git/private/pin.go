package private

import (
	"context"
	"slices"

	"github.com/berth/berth/internal/git"
)

// The names of this package's pins in a worktree's store.
const (
	// statesPin is a chain of commits, each of which holds on to the objects
	// of some states. So there is one pin, however many checkpoints there are.
	statesPin = "states"
	// liveRefsPin follows the private branches and the stash.
	liveRefsPin = "private"
	// removedRefsPin holds the saved refs of a removed tree, which the first syncs of a new
	// tree must not overwrite.
	removedRefsPin = "saved"
	// keptPrefix starts the pins of what the host had when both sides moved.
	keptPrefix = "kept/"
	// taggedPrefix starts the pins of saved objects that are not commits.
	taggedPrefix = "tags/"
)

// pinState keeps a state's objects.
func (u *objectStore) pinState(ctx context.Context, state git.State) error {
	earlier, err := u.Store().Pinned(statesPin)
	if err != nil {
		return err
	}
	return u.pinStates(ctx, earlier, state)
}

// pinStates points [statesPin] at a new commit that reaches the states' objects and
// an earlier such commit, if one is given.
func (u *objectStore) pinStates(ctx context.Context, earlier string, states ...git.State) error {
	var trees []string
	parents := []string{earlier}
	for _, s := range states {
		trees = append(trees, s.Index, s.IndexExtra)
		parents = append(parents, s.Commit, s.Progress, savedRefsCommit(s.Refs))
	}
	tree, err := u.tree(ctx, trees, nil, "", nil)
	if err != nil {
		return err
	}
	commit, err := u.commit(ctx, tree, "berth: keep what checkpoints depend on", parents...)
	if err != nil {
		return err
	}
	if err := u.owns(ctx); err != nil {
		return err
	}
	return u.Store().Pin(ctx, statesPin, commit)
}

// Prune lets go of every state that was ever returned, except
// those given and the present ones.
func (s *Syncer) Prune(ctx context.Context, keep []git.State) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.worktrees {
		if err := u.objects.prune(ctx, keep); err != nil {
			return err
		}
	}
	return nil
}

// Prune is [Syncer.Prune] for one worktree of a workspace that is not running. Dir is
// the syncer's, or empty once the tree has been removed.
func Prune(ctx context.Context, of git.Worktree, dir string, keep []git.State) error {
	u := newPair(of, &Config{Dir: dir})
	if dir != "" && !u.read(seedPath(of)) {
		u.read(u.file("json"))
	}
	return u.objects.prune(ctx, keep)
}

func (u *objectStore) prune(ctx context.Context, keep []git.State) error {
	keep = slices.DeleteFunc(slices.Clone(keep), func(s git.State) bool { return s.Worktree != u.Rel })
	keep = append(keep, u.Inside.State, u.Host.State, u.Agreed.in(git.State{}))
	if err := u.pinStates(ctx, "", keep...); err != nil {
		return err
	}
	return u.Store().Prune(ctx)
}
