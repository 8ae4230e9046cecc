package git

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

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
}

// Merge is a merge that has been computed and checked, and not yet applied.
type Merge struct {
	MergeRequest
	// Before and After are the target's tips. They are equal when it has the
	// work already.
	Before, After string

	worktree Worktree
	checkout *fastForward
}

// LockMerges keeps other merges out of the repositories until release is
// called, so that parallel merges queue instead of failing.
func LockMerges(ctx context.Context, repos []Repo) (release func(), err error) {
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
		lock, err := lockDir(ctx, dir)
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
	holders, err := r.holders(ctx, req.Into)
	if err != nil {
		return nil, err
	}
	for _, holder := range holders {
		if err := (userCheckout{holder}).recoverFastForward(ctx); err != nil {
			return nil, err
		}
	}
	if req.Repeated {
		if err := clearStaleLocks(ctx, r.refLocks(req.Into)); err != nil {
			return nil, err
		}
	}
	tip, err := r.Tip(ctx, req.Into)
	if err != nil {
		return nil, err
	}
	if tip == "" && w.Base != "" && len(holders) == 0 {
		return nil, fault.New(fault.NotFound, "%s has no branch %s", r.home(), req.Into).
			WithHint("name another with --into, or make it with git branch")
	}
	// Attributes, and so merge drivers, come from a checkout of the user's.
	checkout := r
	if len(holders) > 0 {
		checkout = holders[0]
	}
	checkout, err = checkout.Trusted(ctx)
	if err != nil {
		return nil, err
	}
	checkout.Store = r.Store
	m := &Merge{MergeRequest: req, Before: tip, worktree: w}
	m.After, err = m.compute(ctx, checkout.Git())
	if err != nil {
		return nil, err
	}
	if m.After == m.Before || len(holders) == 0 {
		return m, nil
	}
	if len(holders) > 1 {
		return nil, fault.New(fault.Busy, "%s is checked out both at %s and at %s; nothing was merged",
			req.Into, holders[0].Root, holders[1].Root).
			WithHint("switch one of them to another branch")
	}
	m.checkout = &fastForward{repo: userCheckout{holders[0]}, branch: req.Into, from: m.Before, to: m.After}
	// The repository gets the objects only when the merge is applied.
	m.checkout.repo.Store = r.Store
	err = m.checkout.check(ctx)
	m.checkout.repo.Store = ""
	return m, err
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

func (m *Merge) compute(ctx context.Context, git Runner) (string, error) {
	w, r := m.worktree, m.worktree.Repo
	// Merging against a stand-in that descends from earlier squashed heads
	// keeps their changes from conflicting with their own continuation.
	ours := m.Before
	oursTree, err := r.TreeOf(ctx, ours)
	if err != nil {
		return "", err
	}
	squashed, err := w.squashedInto(ctx, m.Before)
	if err == nil && len(squashed) > 0 {
		ours, err = git.asBerth().commitTree(ctx, oursTree, "stand-in", append(squashed, m.Before)...)
	}
	if err != nil {
		return "", err
	}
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
		tree, err = m.mergeTrees(ctx, git, ours)
	}
	switch {
	case err != nil:
		return "", err
	case !m.Squash:
		return w.commitTree(ctx, tree, cmp.Or(m.Message, "Merge branch '"+w.Branch+"' into "+m.Into), m.Before, m.Head)
	case tree == oursTree:
		return m.Before, nil
	}
	message := m.Message
	if message == "" {
		message, err = m.squashMessage(ctx, ours)
		if err != nil {
			return "", err
		}
	}
	return w.commitTree(ctx, tree, message, m.Before)
}

func (m *Merge) mergeTrees(ctx context.Context, git Runner, ours string) (string, error) {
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
	out, err := git.Fields(ctx, "merge-tree",
		"--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories", ours, m.Head)
	if Exited(err, 1) && len(out) > 0 {
		return "", &ConflictError{Into: m.Into, Paths: w.fromRoot(out[1:])}
	} else if err != nil {
		return "", err
	}
	return out[0], nil
}

// ConflictError is a merge that is not clean.
type ConflictError struct {
	Into string
	// Paths are relative to the workspace's root. A conflict between renamed
	// directories has none.
	Paths []string
}

func (e *ConflictError) Error() string {
	return "conflicts with " + e.Into + " in " + cmp.Or(Few(e.Paths), "renamed directories")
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

// Apply moves the target: by a fast-forward in the checkout that holds it, or
// by compare-and-swap if none does. Once begun it is not cancelled.
func (m *Merge) Apply(ctx context.Context) error {
	if m.After == m.Before {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	w, r := m.worktree, m.worktree.Repo
	if err := w.Store().Publish(ctx, []string{m.After}, m.Before); err != nil {
		return err
	}
	if m.Squash {
		// These count only while the target has the result, so they can come first.
		if err := w.Store().Pin(ctx, squashPins+m.Head+"/head", m.Head); err != nil {
			return err
		}
		if err := w.Store().Pin(ctx, squashPins+m.Head+"/result", m.After); err != nil {
			return err
		}
	}
	tip, err := r.Tip(ctx, m.Into)
	if err != nil {
		return err
	}
	holders, err := r.holders(ctx, m.Into)
	if err != nil {
		return err
	}
	if tip != m.Before || (len(holders) > 0) != (m.checkout != nil) ||
		m.checkout != nil && holders[0] != m.checkout.repo.Repo {
		return fault.New(fault.Busy, "%s changed while the merge was being prepared", m.Into).
			WithHint("repeat the command")
	}
	reason := "berth merge " + w.Branch
	if m.checkout != nil {
		return m.checkout.apply(ctx, reason)
	}
	update := RefUpdate{Name: branchPrefix + m.Into, New: m.After, Old: m.Before, Create: m.Before == ""}
	return r.updateRefs(ctx, r.Shared(), reason, update)
}

// MergedRefs is the prefix of the refs that [Worktree.KeepMerged] makes.
const MergedRefs = "refs/berth/merged/"

// KeepMerged makes a submodule's commit outlive the workspace's own pins,
// for a branch of the user's is about to point at it.
func (w Worktree) KeepMerged(ctx context.Context, commit string) error {
	if commit == w.Base || commit == "" {
		return nil
	}
	if err := w.Store().Publish(ctx, []string{commit}); err != nil {
		return err
	}
	return w.Repo.UpdateRefs(ctx, RefUpdate{Name: MergedRefs + commit, New: commit})
}
