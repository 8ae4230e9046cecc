package private

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// A branch that berth made follows HEAD inside, wherever that goes. One of the
// user's follows only the branch of its name, and berth itself takes no commit
// off it that came from outside the sandbox.

// outsidePin is a chain of commits that reaches each commit which the user's
// branch was moved to from outside the sandbox.
const outsidePin = "outside"

// usersBranch reports whether the workspace's branch is one that berth did not make.
func (u *worktree) usersBranch() bool {
	return u.Branch != "" && slices.Contains(u.config.UsersBranches, u.Rel)
}

// offUsersBranch reports whether the branch is the user's, and a state's HEAD is elsewhere.
func (u *worktree) offUsersBranch(state git.State) bool { return u.usersBranch() && !state.OnBranch() }

// markOutside adds the host's commit to [outsidePin], if the user put it there.
func (u *hostSide) markOutside(ctx context.Context) error {
	commit := u.Host.State.Commit
	if !u.usersBranch() || slices.Contains([]string{"", u.Outside, u.Agreed.Commit, u.branchInside()}, commit) {
		return nil
	}
	earlier, err := u.Store().Pinned(outsidePin)
	if err != nil {
		return err
	}
	empty, err := u.objects.tree(ctx, nil, nil, "", nil)
	if err != nil {
		return err
	}
	link, err := u.objects.commit(ctx, empty, "berth: committed outside the sandbox", earlier, commit)
	if err != nil {
		return err
	}
	if err := u.Store().Pin(ctx, outsidePin, link); err != nil {
		return err
	}
	u.Outside = commit
	return nil
}

// branchInside is the commit of the workspace's branch inside, or "".
func (u *worktree) branchInside() string {
	if u.Inside.State.OnBranch() {
		return u.Inside.State.Commit
	}
	return u.SavedRefs.Own
}

// cleanAt is a commit with nothing staged.
func (u *objectStore) cleanAt(ctx context.Context, commit string) (content, error) {
	tree, err := u.Repo.TreeOf(ctx, commit)
	return content{Commit: commit, staged: staged{Index: tree}}, err
}

// followBranch is all that crosses over while HEAD inside is off the user's
// branch: a move of that branch itself, as by git commit && git switch main.
func (u *pair) followBranch(ctx context.Context) error {
	tip := u.SavedRefs.Own
	if u.refsUnread || tip == "" || tip == u.Agreed.Commit {
		return nil
	}
	target, err := u.objects.cleanAt(ctx, tip)
	if err != nil {
		return err
	}
	if err := u.hostSide.await(ctx); err != nil {
		return err
	}
	if err := u.hostSide.inUse(); err != nil {
		return err
	}
	host := contentOf(u.Host.State)
	if host.Commit != u.Agreed.Commit && host.Commit != tip ||
		host.staged != u.Agreed.staged && host.staged != target.staged {
		return fmt.Errorf("%s has changed both inside and outside the sandbox, and HEAD inside is not on it", u.Branch)
	}
	return u.hostSide.move(ctx, target)
}

// keepLead is for work that an earlier release stored. The user's branch followed
// HEAD then, so it may be ahead of the branch inside. The commits by which it is
// ahead count as the user's.
func (u *sandboxSide) keepLead(ctx context.Context, own string) error {
	if !u.usersBranch() || own == "" {
		return nil
	}
	ahead, err := u.Repo.IsAncestor(ctx, own, u.Agreed.Commit)
	if ahead {
		u.Agreed.Commit = own
	}
	return err
}

// keepOverruled pins a commit that was made inside, before the user's replaces it.
func (u *pair) keepOverruled(ctx context.Context, commit string) (string, error) {
	c, err := u.objects.cleanAt(ctx, commit)
	if err != nil {
		return "", err
	}
	return u.keep(ctx, c)
}

// spareUsersCommits changes the state and the refs of a restore that would take a commit
// off the user's branch which the workspace did not make, so that the branch stays where it is.
func (u *pair) spareUsersCommits(ctx context.Context, to *git.State, refs *gitdir.SavedRefs) error {
	host, tip := contentOf(u.Host.State), to.Commit
	if !u.usersBranch() || !to.OnBranch() && refs == nil {
		return nil
	}
	if !to.OnBranch() {
		refs.Own = cmp.Or(refs.Own, host.Commit)
		tip = refs.Own
	}
	if host.Commit == "" || host.Commit == tip {
		return nil
	}
	drops, err := u.hostSide.dropsUsersCommits(ctx, tip)
	if err != nil || !drops {
		return err
	}
	if to.OnBranch() || to.Operation != "" {
		*to = host.in(git.State{Worktree: u.Rel, Head: u.BranchRef(), Refs: to.Refs})
	} else {
		refs.Own = host.Commit
	}
	dropped := u.Branch
	if tip != "" {
		dropped = fmt.Sprintf("%.12s..%s", tip, u.Branch)
	}
	u.note(ctx, "only the files go back: %s stays at %.12s, because not all of %s was made in this workspace",
		u.Branch, host.Commit, dropped)
	return nil
}

// dropsUsersCommits reports whether moving the host's branch to tip would take
// off a commit that it had at the start, or was given from outside the sandbox.
func (u *hostSide) dropsUsersCommits(ctx context.Context, tip string) (bool, error) {
	if err := u.markOutside(ctx); err != nil {
		return false, err
	}
	outside, err := u.Store().Pinned(outsidePin)
	if err != nil {
		return false, err
	}
	host := u.Host.State.Commit
	countBeyond := func(commits ...string) (string, error) {
		return u.git().WithLines(git.Without(commits...)...).Line(ctx, "rev-list", "--count", "--stdin", host, "--")
	}
	dropped, err := countBeyond(tip)
	if err != nil || dropped == "0" {
		return false, err
	}
	ours, err := countBeyond(tip, outside, u.Base)
	return ours != dropped, err
}
