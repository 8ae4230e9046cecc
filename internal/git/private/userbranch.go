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

// usersBranch reports whether the workspace's branch is one that berth did not make.
func (w *worktree) usersBranch() bool {
	return w.Branch != "" && slices.Contains(w.config.UsersBranches, w.Rel)
}

// offUsersBranch reports whether the branch is the user's, and a state's HEAD is elsewhere.
func (w *worktree) offUsersBranch(state git.State) bool { return w.usersBranch() && !state.OnBranch() }

// markOutside adds the host's commit to [git.OutsidePin], if the user put it there.
func (h *hostSide) markOutside(ctx context.Context) error {
	commit := h.Host.State.Commit
	if !h.usersBranch() || slices.Contains([]string{"", h.Outside, h.Agreed.Commit, h.branchInside()}, commit) {
		return nil
	}
	earlier, err := h.Store().Pinned(git.OutsidePin)
	if err != nil {
		return err
	}
	empty, err := h.objects.tree(ctx, nil, nil, "", nil)
	if err != nil {
		return err
	}
	link, err := h.objects.commit(ctx, empty, "berth: committed outside the sandbox", earlier, commit)
	if err != nil {
		return err
	}
	if err := h.Store().Pin(ctx, git.OutsidePin, link); err != nil {
		return err
	}
	h.Outside = commit
	return nil
}

// branchInside is the commit of the workspace's branch inside, or "".
func (w *worktree) branchInside() string {
	if w.Inside.State.OnBranch() {
		return w.Inside.State.Commit
	}
	return w.SavedRefs.Own
}

// cleanAt is a commit with nothing staged.
func (o *objectStore) cleanAt(ctx context.Context, commit string) (content, error) {
	tree, err := o.Repo.TreeOf(ctx, commit)
	return content{Commit: commit, staged: staged{Index: tree}}, err
}

// followBranch is all that crosses over while HEAD inside is off the user's
// branch: a move of that branch itself, as by git commit && git switch main.
func (p *pair) followBranch(ctx context.Context) error {
	tip := p.SavedRefs.Own
	if p.refsUnread || tip == "" || tip == p.Agreed.Commit {
		return nil
	}
	target, err := p.objects.cleanAt(ctx, tip)
	if err != nil {
		return err
	}
	if err := p.hostSide.await(ctx); err != nil {
		return err
	}
	if err := p.hostSide.inUse(); err != nil {
		return err
	}
	host := contentOf(p.Host.State)
	if host.Commit != p.Agreed.Commit && host.Commit != tip ||
		host.staged != p.Agreed.staged && host.staged != target.staged {
		return fmt.Errorf("%s has changed both inside and outside the sandbox, and HEAD inside is not on it", p.Branch)
	}
	return p.hostSide.move(ctx, target)
}

// keepLead is for work that an earlier release stored. The user's branch followed
// HEAD then, so it may be ahead of the branch inside. The commits by which it is
// ahead count as the user's.
func (s *sandboxSide) keepLead(ctx context.Context, own string) error {
	if !s.usersBranch() || own == "" {
		return nil
	}
	ahead, err := s.Repo.IsAncestor(ctx, own, s.Agreed.Commit)
	if ahead {
		s.Agreed.Commit = own
	}
	return err
}

// keepOverruled pins a commit that was made inside, before the user's replaces it.
func (p *pair) keepOverruled(ctx context.Context, commit string) (string, error) {
	c, err := p.objects.cleanAt(ctx, commit)
	if err != nil {
		return "", err
	}
	return p.keep(ctx, c)
}

// spareUsersCommits changes the state and the refs of a restore that would take a commit
// off the user's branch which the workspace did not make, so that the branch stays where it is.
func (p *pair) spareUsersCommits(ctx context.Context, to *git.State, refs *gitdir.SavedRefs) error {
	host, tip := contentOf(p.Host.State), to.Commit
	if !p.usersBranch() || !to.OnBranch() && refs == nil {
		return nil
	}
	if !to.OnBranch() {
		refs.Own = cmp.Or(refs.Own, host.Commit)
		tip = refs.Own
	}
	if host.Commit == "" || host.Commit == tip {
		return nil
	}
	drops, err := p.hostSide.dropsUsersCommits(ctx, tip)
	if err != nil || !drops {
		return err
	}
	if to.OnBranch() || to.Operation != "" {
		*to = host.in(git.State{Worktree: p.Rel, Head: p.BranchRef(), Refs: to.Refs})
	} else {
		refs.Own = host.Commit
	}
	dropped := p.Branch
	if tip != "" {
		dropped = fmt.Sprintf("%.12s..%s", tip, p.Branch)
	}
	p.note(ctx, "only the files go back: %s stays at %.12s, because not all of %s was made in this workspace",
		p.Branch, host.Commit, dropped)
	return nil
}

// dropsUsersCommits reports whether moving the host's branch to tip would take
// off a commit that it had at the start, or was given from outside the sandbox.
func (h *hostSide) dropsUsersCommits(ctx context.Context, tip string) (bool, error) {
	if err := h.markOutside(ctx); err != nil {
		return false, err
	}
	outside, err := h.Store().Pinned(git.OutsidePin)
	if err != nil {
		return false, err
	}
	host := h.Host.State.Commit
	copied, err := h.SignedOriginals(ctx, tip)
	if err != nil {
		return false, err
	}
	// A signed copy stands for its original, on either side.
	originals, err := h.SignedOriginals(ctx, host)
	if err != nil {
		return false, err
	}
	countBeyond := func(commits ...string) (string, error) {
		revisions := slices.Concat(originals, git.Without(commits...), git.Without(copied...))
		return h.git().WithLines(revisions...).Line(ctx, "rev-list", "--count", "--stdin", host, "--")
	}
	dropped, err := countBeyond(tip)
	if err != nil || dropped == "0" {
		return false, err
	}
	ours, err := countBeyond(tip, outside, h.Base)
	return ours != dropped, err
}
