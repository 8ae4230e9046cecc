package checkpoint

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/internal/git"
)

// Tips returns, by worktree, the commits that checkpoints have seen the workspace's
// branch at. A commit that was only looked at is not among them.
func (a Archive) Tips(ctx context.Context) (map[string][]string, error) {
	history, err := a.headers(ctx, 0)
	tips := map[string][]string{}
	for _, h := range history {
		for _, state := range h.States {
			if state.OnBranch() && !slices.Contains(tips[state.Worktree], state.Commit) {
				tips[state.Worktree] = append(tips[state.Worktree], state.Commit)
			}
		}
	}
	return tips, err
}

// gitChanged compares two checkpoints' states. The first record of the refs,
// after checkpoints that have none, is no change.
func gitChanged(before, after []git.State) bool {
	return !slices.Equal(fillRefs(before, after), after)
}

// fillRefs gives each state that has no record of the refs that of another.
func fillRefs(states, from []git.State) []git.State {
	states = slices.Clone(states)
	for i, state := range states {
		other, _ := git.StateOf(from, state.Worktree)
		states[i].Refs = cmp.Or(state.Refs, other.Refs)
	}
	return states
}

// undoStates takes back what a step changed in git, and only that: in each worktree
// HEAD with the index, and each ref and stash entry by itself.
func (rs *restorer) undoStates(ctx context.Context, before, after []git.State) ([]git.State, error) {
	states := slices.Clone(rs.history.latest().States)
	for i, present := range states {
		earlier, known := git.StateOf(before, present.Worktree)
		later, _ := git.StateOf(after, present.Worktree)
		if !known {
			continue
		}
		if earlier.WithoutRefs() != later.WithoutRefs() {
			states[i] = earlier
		}
		var err error
		switch {
		case earlier.Refs == "", earlier.Refs == later.Refs, !rs.config.hasWorktree(present.Worktree):
			states[i].Refs = present.Refs
		case later.Refs == present.Refs:
			states[i].Refs = earlier.Refs
		default:
			states[i].Refs, err = rs.config.Git.UndoRefs(ctx, present, earlier, later)
		}
		if err != nil {
			return nil, err
		}
	}
	return states, nil
}
