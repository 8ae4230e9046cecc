package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

// SaveStray pins a HEAD that the user has moved off the workspace's branch,
// which no sync follows, with what they have staged on it.
func (u Worktree) SaveStray(ctx context.Context, head string) (State, error) {
	index, err := u.stagedTree(ctx)
	if err != nil {
		// An index with conflicts makes no tree. Their markers are in the files.
		if index, err = u.Repo.TreeOf(ctx, head); err != nil {
			return State{}, err
		}
	}
	err = errors.Join(u.Pin(ctx, "stray/"+head, head), u.Pin(ctx, "stray/"+index, index))
	return State{Worktree: u.Rel, Commit: head, Index: index}, err
}

// stagedTree works on a copy of the index, since the index may be locked.
func (u Worktree) stagedTree(ctx context.Context) (string, error) {
	content, err := os.ReadFile(u.indexFile())
	if err != nil {
		return "", err
	}
	side, err := newScratch(u.Admin)
	if err != nil {
		return "", err
	}
	defer side.remove()
	copied := filepath.Join(side.dir, "index")
	if err := os.WriteFile(copied, content, 0o600); err != nil {
		return "", err
	}
	return u.Git().WithEnv("GIT_INDEX_FILE="+copied).withConfig("core.splitIndex", "false").Line(ctx, "write-tree")
}

// Contains reports whether a commit's history has another in it.
func (r Repo) Contains(ctx context.Context, commit, ancestor string) (bool, error) {
	return r.isAncestor(ctx, ancestor, commit)
}
