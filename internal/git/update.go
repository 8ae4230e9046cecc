package git

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/shellword"
)

// Goal is where a repository's work is to be brought.
type Goal struct {
	// Commit is the tip of the branch that Name names.
	Commit, Name string
	// Target is the local branch that the work is meant for.
	Target string
	// Merge forbids a rebase.
	Merge bool
	// KeepBase says that others have the worktree's base, so that a rebase must not rewrite it.
	KeepBase bool
	// NoDrivers merges as text the files for which the user has a program run.
	NoDrivers bool
}

// Method is how a worktree's HEAD took in its goal.
type Method int

// The methods.
const (
	Unmoved Method = iota
	FastForwarded
	Rebased
	Merged
)

// Updated is a work after [Update].
type Updated struct {
	Work
	Method Method
	// Conflicting are the paths that conflict, from the workspace's root. Tree has them
	// with git's markers, and the commit and the index have them as the goal does.
	Conflicting []string
	// Unmarked are those of them that markers cannot show, such as a binary file
	// or one that one side deleted. The index has them as unmerged.
	Unmarked []string
}

// Update brings works up to their goals, by Rel, and each submodule up to the commit
// that its parent's goal names. What was committed, staged, unstaged or untracked
// stays so. It adds objects to the stores and changes nothing else.
func Update(ctx context.Context, works []Work, goals map[string]Goal) ([]Updated, error) {
	updates, byRel := make([]*update, len(works)), map[string]*update{}
	for i, work := range works {
		u := &update{Updated: Updated{Work: work}, goal: goals[work.Worktree.Rel], inner: map[string]*update{}}
		var err error
		if parent, dir := owning(byRel, work.Worktree.Rel); parent != nil && work.Worktree.Branch == "" {
			parent.inner[dir] = u
			err = u.aimAtPointer(ctx, parent, dir)
		} else {
			err = u.aim(ctx)
		}
		if err != nil {
			return nil, err
		}
		updates[i], byRel[work.Worktree.Rel] = u, u
	}
	results := make([]Updated, len(works))
	for i, u := range slices.Backward(updates) {
		if err := u.run(ctx); err != nil {
			return nil, err
		}
		results[i] = u.Updated
	}
	return results, nil
}

// update is one worktree's part in an [Update].
type update struct {
	Updated
	goal Goal
	// base is the last commit that the work shares with the goal. They are equal
	// when there is nothing to do.
	base string
	// theirs is the goal's commit, or a stand-in that knows of squashed work.
	theirs string
	// follows is set for a submodule that has no commit of its own.
	follows bool
	// inner has the submodules, by directory.
	inner  map[string]*update
	merger merger
}

func (u *update) aim(ctx context.Context) (err error) {
	w, head := u.Worktree, u.State.Commit
	u.theirs = u.goal.Commit
	if head == "" || u.goal.Commit == "" {
		return nil
	}
	u.base, err = w.Repo.mergeBase(ctx, head, u.goal.Commit)
	if err != nil || u.base == u.goal.Commit {
		return err
	}
	if u.base == "" && w.Base != "" {
		return fault.New(fault.MergeConflict, "%s%s and the workspace have no commit in common; nothing was changed",
			w.MessagePrefix(), u.goal.Name).
			WithHint("in a shallow clone, fetch more history with git fetch --deepen")
	}
	u.theirs, err = w.withSquashed(ctx, u.goal.Commit)
	return err
}

// aimAtPointer gives a submodule a goal if its parent's goal has moved it.
func (u *update) aimAtPointer(ctx context.Context, parent *update, dir string) error {
	if parent.base == parent.goal.Commit {
		return nil
	}
	var pointers [3]string
	for i, tree := range []string{parent.base, parent.goal.Commit, parent.Tree} {
		entries, err := parent.Worktree.Repo.listTree(ctx, tree, dir)
		if err != nil {
			return err
		}
		if entries[dir].mode == ModeGitlink {
			pointers[i] = entries[dir].object
		}
	}
	from, to, own := pointers[0], pointers[1], pointers[2]
	if to == "" || to == from || own == "" {
		return nil
	}
	w := u.Worktree
	known, err := w.Repo.Shared().Resolve(ctx, to+"^{commit}")
	if err != nil {
		return err
	}
	if known == "" {
		return fault.New(fault.NotFound,
			"%s has the submodule %s at %.12s, which your copy of it lacks; nothing was changed",
			parent.goal.Name, Quote(w.Rel), to).
			WithHint("fetch it: git -C %s fetch", shellword.Quote(w.Repo.home()))
	}
	// Commits of the parent's may point at the submodule's, so those are never rewritten.
	u.goal = Goal{Commit: to, Name: parent.goal.Name, Merge: true, NoDrivers: parent.goal.NoDrivers}
	if u.follows = own == from; u.follows {
		u.base = u.State.Commit
		return nil
	}
	return u.aim(ctx)
}

func (u *update) run(ctx context.Context) (err error) {
	if u.base == u.goal.Commit {
		return nil
	}
	u.merger, err = u.Worktree.merger(ctx, u.goal.Target)
	if err == nil && u.goal.NoDrivers {
		u.merger.git, err = u.merger.git.withoutMergeDrivers(ctx)
	}
	if err != nil {
		return err
	}
	head, err := u.newHead(ctx)
	if err != nil {
		return err
	}
	return u.carry(ctx, head)
}

// newHead returns a commit that has both the goal and the work's commits.
func (u *update) newHead(ctx context.Context) (string, error) {
	w, head := u.Worktree, u.State.Commit
	if u.follows || u.base == head {
		u.Method = FastForwarded
		return u.goal.Commit, nil
	}
	if !u.goal.Merge {
		shared, err := w.shared(ctx, head, u.goal.Commit, u.goal.KeepBase)
		if err != nil {
			return "", err
		}
		if !shared {
			tip, err := u.merger.replay(ctx, head, u.theirs, u.goal.Commit)
			if err != nil || tip != "" {
				u.Method = Rebased
				return tip, err
			}
		}
	}
	u.Method = Merged
	merged, err := u.merge(ctx, u.merger, head, u.theirs)
	if err != nil {
		return "", err
	}
	// With the goal's side, no commit has markers or takes back another's change.
	tree, err := u.takeConflictsFrom(ctx, merged, u.goal.Commit)
	if err != nil {
		return "", err
	}
	message := "Merge branch '" + u.goal.Name + "' into " + cmp.Or(w.Branch, "HEAD")
	if w.Branch == "" {
		message = "Merge commit '" + u.goal.Commit + "'"
	}
	return w.commitTree(ctx, tree, message, head, u.goal.Commit)
}

// merge settles a conflict over a submodule's pointer if the submodule now has both
// sides, and notes the other conflicts.
func (u *update) merge(ctx context.Context, m merger, ours, theirs string) (mergeResult, error) {
	merged, err := m.merge(ctx, ours, theirs)
	if err != nil {
		return merged, err
	}
	settled := map[string]entry{}
	for dir, stages := range merged.conflicts {
		if sub := u.inner[dir]; sub != nil && sub.has(ctx, stages[1]) && sub.has(ctx, stages[2]) {
			settled[dir] = entry{mode: ModeGitlink, object: sub.State.Commit}
			delete(merged.conflicts, dir)
		}
	}
	u.Conflicting = Distinct(append(u.Conflicting, merged.paths(u.Worktree)...)...)
	merged.tree, err = u.Worktree.Repo.editTree(ctx, merged.tree, settled)
	return merged, err
}

// has reports whether a submodule is known to have a pointer's commit in its history.
func (u *update) has(ctx context.Context, pointer entry) bool {
	if pointer.mode != ModeGitlink {
		return false
	}
	found, err := u.Worktree.Repo.IsAncestor(ctx, pointer.object, u.State.Commit)
	return found && err == nil
}

// takeConflictsFrom returns the merged tree with each path that conflicts as a commit has it.
func (u *update) takeConflictsFrom(ctx context.Context, merged mergeResult, commit string) (string, error) {
	edits, err := u.Worktree.Repo.entriesAt(ctx, commit, merged.conflicts)
	if err != nil {
		return "", err
	}
	return u.Worktree.Repo.editTree(ctx, merged.tree, edits)
}

// carry moves the index and the files from the old HEAD to a new one.
func (u *update) carry(ctx context.Context, head string) error {
	r, old := u.Worktree.Repo, u.State.Commit
	oldTree, err := r.TreeOf(ctx, old)
	if err != nil {
		return err
	}
	headTree, err := r.TreeOf(ctx, head)
	if err != nil {
		return err
	}
	// After a conflict, the new HEAD lacks some of the work's changes.
	theirs, clean := u.theirs, len(u.Conflicting) == 0
	if clean {
		theirs, err = r.standIn(ctx, headTree, old)
		if err != nil {
			return err
		}
	}
	// As with git stash, a new file stays where it is when its directory moves.
	m := u.merger
	m.git = m.git.withConfig("merge.directoryRenames", "false")
	results := map[string]mergeResult{}
	if clean {
		results[oldTree] = mergeResult{tree: headTree}
	}
	index := r.orEmpty(u.State.Index)
	for _, tree := range []string{index, u.Tree} {
		if _, done := results[tree]; done {
			continue
		}
		ours, err := r.standIn(ctx, tree, old)
		if err != nil {
			return err
		}
		results[tree], err = u.merge(ctx, m, ours, theirs)
		if err != nil {
			return err
		}
	}
	u.State.Index, err = u.takeConflictsFrom(ctx, results[index], head)
	if err != nil {
		return err
	}
	files := results[u.Tree]
	u.State.Commit, u.Tree = head, files.tree
	return u.flagIndex(ctx, files)
}

// Clean reports whether the work's files are those of its commit.
func (w Work) Clean(ctx context.Context) (bool, error) {
	if w.State.Commit == w.Worktree.Base && w.Worktree.BaseTree != "" {
		return w.Tree == w.Worktree.BaseTree, nil
	}
	tree, err := w.Worktree.Repo.TreeOf(ctx, w.State.Commit)
	return tree == w.Tree, err
}
