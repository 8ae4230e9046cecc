package git

import (
	"context"
	"path"
)

// Transplant makes in a tree the changes that lead from one tree to another, by
// a three-way merge. It adds objects and changes nothing else. Where there are
// conflicts, the result has git's markers.
func (c Comparison) Transplant(ctx context.Context, onto string) (result string, conflicts []string, err error) {
	switch c.From {
	case onto:
		return c.To, nil, nil
	case c.To:
		return onto, nil, nil
	}
	// Before git 2.40, merge-tree takes its base only from the history.
	git := c.Worktree.Repo.Shared().asBerth()
	base, err := git.commitTree(ctx, c.From, "base")
	if err != nil {
		return "", nil, err
	}
	ours, err := git.commitTree(ctx, onto, "ours", base)
	if err != nil {
		return "", nil, err
	}
	theirs, err := git.commitTree(ctx, c.To, "theirs", base)
	if err != nil {
		return "", nil, err
	}
	out, err := git.Fields(ctx, "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, theirs)
	if len(out) == 0 || err != nil && !Exited(err, 1) {
		return "", nil, err
	}
	for _, name := range out[1:] {
		conflicts = append(conflicts, path.Join(c.Worktree.Rel, name))
	}
	if err != nil && conflicts == nil {
		conflicts = []string{"renamed directories"}
	}
	return out[0], conflicts, nil
}
