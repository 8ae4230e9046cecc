package git

import (
	"context"
	"path/filepath"
	"slices"
)

// TempWorktree stands in for the worktree of files that are in no repository, so that
// git can compare and pack them. It has no commit. Call done to delete its objects.
func TempWorktree(ctx context.Context, branch string) (_ Worktree, done func(), _ error) {
	side, err := newScratch("")
	if err == nil {
		err = In(side.dir).Run(ctx, "init", "--quiet", "--bare", "--template=", "--object-format=sha1", "git")
	}
	if err != nil {
		side.remove()
		return Worktree{}, nil, err
	}
	dir := filepath.Join(side.dir, "git")
	repo := Repo{CommonDir: dir, GitDir: dir, Format: "sha1"}
	return Worktree{Rel: ".", Repo: repo, Branch: branch, BaseTree: repo.EmptyTree()}, side.remove, nil
}

// Files lists the files and links that differ from the tree as it was created, and
// what was not captured.
func (s Snapshot) Files() []string {
	names := slices.Clone(s.Skipped)
	for _, change := range s.Changes {
		if !change.Mode.IsDir() {
			names = append(names, change.Path)
		}
	}
	return Distinct(names...)
}
