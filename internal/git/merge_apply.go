package git

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
)

// Check makes sure that the target is still at a commit, and that the checkout
// which holds it can go from there to After.
func (m *Merge) Check(ctx context.Context, from string) error {
	tip, err := m.worktree.Repo.Tip(ctx, m.Into)
	if err != nil {
		return err
	}
	if tip != from {
		return m.moved()
	}
	holders, err := m.worktree.Repo.holders(ctx, m.Into)
	if err != nil {
		return err
	}
	return m.check(ctx, from, holders)
}

func (m *Merge) moved() error {
	return fault.New(fault.Busy, "%s %w", m.Into, ErrTargetMoved).WithHint("repeat the command")
}

func (m *Merge) check(ctx context.Context, from string, holders []Repo) error {
	m.from, m.checkout = from, nil
	if m.After == from || len(holders) == 0 {
		return nil
	}
	if len(holders) > 1 {
		return fault.New(fault.Busy, "%s is checked out both at %s and at %s; nothing was merged",
			m.Into, holders[0].Root, holders[1].Root).
			WithHint("switch one of them to another branch")
	}
	m.checkout = &fastForward{repo: userCheckout{holders[0]}, branch: m.Into, from: from, to: m.After}
	// The repository gets the objects only when the merge is applied.
	m.checkout.repo.Store = m.worktree.Repo.Store
	defer func() { m.checkout.repo.Store = "" }()
	return m.checkout.check(ctx)
}

// Amend gives the merge another Before with the same tree, and its commit, if it
// makes one, another message. Finish may replace that commit by one with the same
// tree. Before must have been published. The merge has to be checked again.
func (m *Merge) Amend(ctx context.Context, before, message string, finish func(commit string) (string, error)) error {
	commit, err := m.After, error(nil)
	switch {
	case m.After == m.Before:
		commit = before
	case !m.MakesCommit():
	case m.Squash && (before != m.Before || message != m.Message):
		commit, err = m.worktree.commitTree(ctx, m.Tree, message, before)
	case before != m.Before || message != m.Message:
		commit, err = m.worktree.commitTree(ctx, m.Tree, message, before, m.Head)
	}
	if err == nil && m.MakesCommit() {
		commit, err = finish(commit)
	}
	if err != nil {
		return err
	}
	m.Before, m.After, m.Message = before, commit, message
	return nil
}

// Publish gives the repository the objects of After, and moves no ref.
func (m *Merge) Publish(ctx context.Context) error {
	return m.worktree.Store().Publish(ctx, []string{m.After}, m.from)
}

// RememberSquash lets later merges of the worktree take only what is new. It counts
// only while the target has the result, so it comes before that is applied.
func (m *Merge) RememberSquash(ctx context.Context) error {
	if !m.Squash || m.After == m.Before {
		return nil
	}
	store := m.worktree.Store()
	if err := store.Pin(ctx, squashPins+m.Head+"/head", m.Head); err != nil {
		return err
	}
	return store.Pin(ctx, squashPins+m.Head+"/result", m.After)
}

// Apply moves the target from where it was last checked: by a fast-forward in the
// checkout that holds it, or by compare-and-swap if none does. Once begun it is
// not cancelled.
func (m *Merge) Apply(ctx context.Context) error {
	if m.After == m.from {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	r := m.worktree.Repo
	if err := m.Publish(ctx); err != nil {
		return err
	}
	if err := m.RememberSquash(ctx); err != nil {
		return err
	}
	tip, err := r.Tip(ctx, m.Into)
	if err != nil {
		return err
	}
	holders, err := r.holders(ctx, m.Into)
	if err != nil {
		return err
	}
	if tip != m.from || (len(holders) > 0) != (m.checkout != nil) ||
		m.checkout != nil && holders[0] != m.checkout.repo.Repo {
		return m.moved()
	}
	if m.checkout != nil {
		return m.checkout.apply(ctx, m.reason)
	}
	update := RefUpdate{Name: branchPrefix + m.Into, New: m.After, Old: m.from, Create: m.from == ""}
	return r.updateRefs(ctx, r.Shared(), m.reason, update)
}

// PrepareUnmerge returns the checked move of a branch back from one commit to an earlier one.
func (w Worktree) PrepareUnmerge(ctx context.Context, branch, from, to string) (m *Merge, err error) {
	m = &Merge{Before: from, After: to, worktree: w, reason: "berth unmerge " + w.Branch}
	m.Into = branch
	m.Tree, err = w.Repo.TreeOf(ctx, to)
	if err != nil {
		return nil, err
	}
	return m, m.Check(ctx, from)
}

// PushedTo names a remote-tracking branch that has a commit of a local branch, or
// returns "". With namesake, only one that stands for that branch counts.
func (r Repo) PushedTo(ctx context.Context, branch, commit string, namesake bool) (string, error) {
	having, err := r.Shared().Line(ctx, "for-each-ref", "--format=%(refname)", "--contains="+commit, "refs/remotes/")
	if err != nil || having == "" {
		return "", err
	}
	own, err := r.Shared().Line(ctx, "for-each-ref", "--format=%(upstream) %(push)", branchPrefix+branch)
	if err != nil {
		return "", err
	}
	for name := range strings.FieldsSeq(having) {
		short := strings.TrimPrefix(name, "refs/remotes/")
		_, there, _ := strings.Cut(short, "/")
		if path.Base(name) != "HEAD" && (!namesake || there == branch || slices.Contains(strings.Fields(own), name)) {
			return short, nil
		}
	}
	return "", nil
}

// CheckoutOf returns the user's checkout that holds a branch, if there is one.
func (r Repo) CheckoutOf(ctx context.Context, branch string) (checkout Repo, found bool, err error) {
	holders, err := r.holders(ctx, branch)
	if err != nil || len(holders) == 0 || holders[0].Sandboxed() {
		return Repo{}, false, err
	}
	return holders[0], true, nil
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
