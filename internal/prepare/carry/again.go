package carry

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/internal/git"
)

// Again copies one dependency directory of a worktree's checkout to the same path
// beneath an empty directory, as the worktree's tree should have it. That is for a
// tree that is in a sandbox's hands, which the copy can then be renamed into.
func Again(ctx context.Context, worktree git.Worktree, dir, scratch string) error {
	if _, err := os.Lstat(filepath.Join(worktree.Repo.Root, dir)); err != nil {
		return err
	}
	c := &copier{from: worktree.Repo.Root, to: scratch}
	c.group, c.ctx = errgroup.WithContext(ctx)
	c.group.SetLimit(2 * runtime.GOMAXPROCS(0))
	r := c.relocationOf(dir)
	r.to = worktree.Tree
	err := c.top(dir, r)
	return cmp.Or(c.group.Wait(), err)
}
