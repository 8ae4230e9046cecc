package git

import (
	"context"
	"errors"
)

// SaveStray anchors a HEAD that the user has moved off the workspace's branch,
// which no sync follows, with what they have staged on it.
func (u Unit) SaveStray(ctx context.Context, head string) (State, error) {
	index, err := u.Git().Line(ctx, "write-tree")
	if err != nil {
		// An index with conflicts makes no tree. Their markers are in the files.
		if index, err = u.Repo.TreeOf(ctx, head); err != nil {
			return State{}, err
		}
	}
	err = errors.Join(u.Anchor(ctx, "stray/"+head, head), u.Anchor(ctx, "stray/"+index, index))
	return State{Unit: u.Rel, Commit: head, Index: index}, err
}

// Contains reports whether a commit's history has another in it.
func (r Repo) Contains(ctx context.Context, commit, ancestor string) (bool, error) {
	return r.isAncestor(ctx, ancestor, commit)
}
