package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MoveIntoStore gives a store to a worktree from before there were any, whose
// pins are refs under u.RefPrefix in the repository. It copies what they hold,
// deletes them, and returns the worktree to record. It is safe to repeat at any
// point. While the repository is missing, it returns the worktree as it is.
func (u Worktree) MoveIntoStore(ctx context.Context, stores string) (Worktree, error) {
	if !exists(u.Repo.CommonDir) {
		return u, nil
	}
	refs, err := u.Repo.listRefs(ctx, u.RefPrefix)
	if err != nil {
		return u, err
	}
	u.Repo.Store = StoreIn(stores, u.Rel)
	if err := u.Store().Make(); err != nil {
		return u, err
	}
	var updates []RefUpdate
	for full, ref := range refs {
		name := strings.TrimPrefix(full, u.RefPrefix)
		switch {
		case name == "base":
			updates = append(updates, RefUpdate{Name: u.keepRef(name), New: ref.object})
		case strings.HasPrefix(name, "sub/"):
			continue // a submodule's, which may be the same repository
		default:
			err := u.Store().Pin(ctx, name, ref.object)
			if _, unreadable := errors.AsType[*Error](err); unreadable {
				// The ref goes on keeping what is left of it.
				err = u.Store().writePin(name, ref.object)
				if err == nil {
					continue
				}
			}
			if err != nil {
				return u, err
			}
		}
		updates = append(updates, RefUpdate{Name: full, Old: ref.object})
	}
	if err := syncTree(u.Repo.Store); err != nil {
		return u, err
	}
	return u, u.Repo.UpdateRefs(ctx, updates...)
}

// syncTree flushes a directory with all that is in it, and its name.
func syncTree(dir string) error {
	flush := func(path string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(file.Sync(), file.Close())
	}
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return flush(path)
	})
	return errors.Join(err, flush(filepath.Dir(dir)), flush(filepath.Dir(filepath.Dir(dir))))
}
