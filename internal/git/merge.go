package git

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
)

// squashPins holds, under the name of each head that was squashed, the
// commit that it became.
const squashPins = "merge/"

// MergeRequest asks for a worktree's commits to be merged.
type MergeRequest struct {
	// Head is the commit to merge; empty on an unborn branch.
	Head string
	// Into is the short name of a local branch.
	Into   string
	Squash bool
	// Message, if given, is that of the merge or squash commit.
	Message string
	// Repeated says that an earlier merge of this worktree did not finish.
	Repeated bool
	// Onto, if set, is a merge into the same branch that has not been applied.
	// This one then builds on its result, and applying this one applies both.
	Onto *Merge
	// DryRun says that the merge will not be applied, and that [LockMerges] is not held.
	DryRun bool
}

// Merge is a merge that has been computed and checked, and not yet applied.
type Merge struct {
	MergeRequest
	// Before and After are the target's tips. They are equal when it has the
	// work already.
	Before, After string
	// Tree is that of After.
	Tree string

	worktree Worktree
	// reason is for the reflog.
	reason string
	// ours is Before, or a stand-in that has the squashed heads in its history too.
	ours string
	// from is where the last check found the target, and checkout is how to
	// move the checkout that held it then, if one did.
	from     string
	checkout *fastForward
}

// ErrTargetMoved is in the error of a merge whose target is not where it was.
var ErrTargetMoved = errors.New("changed while the merge was being prepared")

// LockMerges keeps other merges out of the repositories until release is called.
// It waits for as long as those take, and calls waiting if it has to.
func LockMerges(ctx context.Context, repos []Repo, waiting func()) (release func(), err error) {
	var dirs []string
	for _, r := range repos {
		dirs = append(dirs, filepath.Join(r.CommonDir, "refs"))
	}
	var locks []dirLock
	release = func() {
		for _, lock := range locks {
			lock.release()
		}
	}
	for _, dir := range Distinct(dirs...) { // all take them in one order
		soon, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		lock, err := lockDir(soon, dir)
		cancel()
		for ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || fault.Is(err, fault.Busy)) {
			waiting()
			lock, err = lockDir(ctx, dir)
		}
		if err != nil {
			release()
			return nil, err
		}
		locks = append(locks, lock)
	}
	return release, nil
}

// PrepareMerge computes the merge off to the side, and checks that the checkout
// which holds the target can take it. It recovers from a merge that was interrupted
// there, adds objects, and changes nothing else.
func (w Worktree) PrepareMerge(ctx context.Context, req MergeRequest) (*Merge, error) {
	r := w.Repo
	if err := r.checkBranchName(ctx, req.Into); err != nil {
		return nil, err
	}
	if req.Into == w.Branch {
		return nil, fault.New(fault.Invalid, "%s is the workspace's own branch", req.Into).
			WithHint("name another with --into")
	}
	if !req.DryRun {
		if err := r.RecoverMerge(ctx, req.Into, req.Repeated); err != nil {
			return nil, err
		}
	}
	holders, err := r.holders(ctx, req.Into)
	if err != nil {
		return nil, err
	}
	tip, err := r.Tip(ctx, req.Into)
	if err != nil {
		return nil, err
	}
	if tip == "" && w.Base != "" && len(holders) == 0 {
		return nil, fault.New(fault.NotFound, "%s has no branch %s", r.home(), req.Into).
			WithHint("name another with --into, or make it with git branch")
	}
	merger, err := w.merger(ctx, req.Into)
	if err != nil {
		return nil, err
	}
	m := &Merge{MergeRequest: req, Before: tip, worktree: w, reason: "berth merge " + w.Branch}
	if req.Onto != nil {
		m.Before = req.Onto.After
		if err := w.Store().take(ctx, req.Onto.worktree.Repo, m.Before, tip); err != nil {
			return nil, err
		}
	}
	m.After, err = m.compute(ctx, merger)
	if err != nil {
		return nil, err
	}
	m.Tree, err = r.TreeOf(ctx, m.After)
	if err != nil {
		return nil, err
	}
	return m, m.check(ctx, tip, holders)
}

// RecoverMerge clears up after a merge that was killed in the checkout that holds
// a branch. With locks it also clears those that a killed git left on the branch.
func (r Repo) RecoverMerge(ctx context.Context, branch string, locks bool) error {
	holders, err := r.holders(ctx, branch)
	if err != nil {
		return err
	}
	for _, holder := range holders {
		if err := (userCheckout{holder}).recoverFastForward(ctx); err != nil {
			return err
		}
	}
	if !locks {
		return nil
	}
	return clearStaleLocks(ctx, r.refLocks(branch))
}

// take copies from another store what a commit has and the repository's commit have lacks.
func (s Store) take(ctx context.Context, other Repo, commit, have string) error {
	if commit == have || other.Store == s.repo.Store {
		return nil
	}
	git := other.Quarantined(s.Objects()).Offline().WithLines(append(Without(have), commit)...)
	return git.Run(ctx, "pack-objects", "-q", "--revs", "--non-empty", "--missing=allow-any", "--index-version=2",
		filepath.Join(s.Objects(), "pack", "pack"))
}

// squashedInto returns the heads whose squashes are in a commit's history.
func (w Worktree) squashedInto(ctx context.Context, commit string) ([]string, error) {
	if commit == "" {
		return nil, nil
	}
	pins, err := w.Store().Pins()
	if err != nil {
		return nil, err
	}
	var heads []string
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		head, ok := strings.CutSuffix(strings.TrimPrefix(name, squashPins), "/result")
		if !ok || pins[name] == "" {
			continue
		}
		merged, err := w.Repo.IsAncestor(ctx, pins[name], commit)
		if err != nil {
			return nil, err
		}
		if merged {
			heads = append(heads, head)
		}
	}
	return heads, nil
}

func (m *Merge) compute(ctx context.Context, merger merger) (string, error) {
	w, r := m.worktree, m.worktree.Repo
	oursTree, err := r.TreeOf(ctx, m.Before)
	if err != nil {
		return "", err
	}
	// This keeps the changes of earlier squashes from conflicting with their own continuation.
	ours, err := w.withSquashed(ctx, m.Before)
	if err != nil {
		return "", err
	}
	m.ours = ours
	if merged, err := r.IsAncestor(ctx, m.Head, ours); merged || err != nil {
		return m.Before, err
	}
	forward, err := r.IsAncestor(ctx, m.Before, m.Head)
	if err != nil || forward && !m.Squash {
		return m.Head, err
	}
	var tree string
	if forward {
		tree, err = r.TreeOf(ctx, m.Head)
	} else {
		tree, err = m.mergeTrees(ctx, merger, ours)
	}
	switch {
	case err != nil:
		return "", err
	case !m.Squash:
		m.Message = cmp.Or(m.Message, "Merge branch '"+w.Branch+"' into "+m.Into)
		return w.commitTree(ctx, tree, m.Message, m.Before, m.Head)
	case tree == oursTree:
		return m.Before, nil
	}
	if m.Message == "" {
		m.Message, err = m.squashMessage(ctx, ours)
		if err != nil {
			return "", err
		}
	}
	return w.commitTree(ctx, tree, m.Message, m.Before)
}

// MakesCommit reports whether After is a merge or squash commit of berth's, with Message.
func (m *Merge) MakesCommit() bool { return m.After != m.Before && m.After != m.Head }

func (m *Merge) mergeTrees(ctx context.Context, merger merger, ours string) (string, error) {
	w := m.worktree
	base, err := w.Repo.mergeBase(ctx, ours, m.Head)
	if err != nil {
		return "", err
	}
	if base == "" && w.Base != "" {
		return "", fault.New(fault.MergeConflict, "%s and %s have no commit in common; nothing was merged",
			w.Branch, m.Into).
			WithHint("name another branch with --into; in a shallow clone, fetch more history with git fetch --deepen")
	}
	merged, err := merger.merge(ctx, ours, m.Head)
	if err == nil && !merged.clean() {
		err = &ConflictError{Into: m.Into, Paths: merged.paths(w)}
	}
	return merged.tree, err
}

// ConflictError is a merge that is not clean.
type ConflictError struct {
	Into string
	// Paths are relative to the workspace's root. A repository's own stands for a
	// conflict in which git names no file.
	Paths []string
}

func (e *ConflictError) Error() string {
	if slices.Equal(e.Paths, []string{"."}) {
		return "conflicts with " + e.Into + " over a renamed folder"
	}
	return "conflicts with " + e.Into + " in " + Few(e.Paths)
}

// squashMessage is the message of a lone commit, or else a list of subjects.
func (m *Merge) squashMessage(ctx context.Context, ours string) (string, error) {
	messages, err := m.worktree.Repo.Shared().Fields(ctx, "log", "-z", "--no-merges", "--no-show-signature",
		"--reverse", "--format=%B", m.Head, "^"+m.worktree.Repo.orEmpty(ours), "--")
	if err != nil || len(messages) == 1 {
		return strings.Join(messages, ""), err
	}
	lines := []string{"Squash branch '" + m.worktree.Branch + "'", ""}
	for _, message := range messages {
		subject, _, _ := strings.Cut(message, "\n")
		lines = append(lines, "* "+subject)
	}
	return strings.Join(lines, "\n"), nil
}
