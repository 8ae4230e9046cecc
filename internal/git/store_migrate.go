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
// pins are refs under w.RefPrefix in the repository. It copies what they hold,
// deletes them, and returns the worktree to record. It is safe to repeat at any
// point. While the repository is missing, it returns the worktree as it is.
func (w Worktree) MoveIntoStore(ctx context.Context, stores string) (Worktree, error) {
	if !exists(w.Repo.CommonDir) {
		return w, nil
	}
	refs, err := w.Repo.listRefs(ctx, w.RefPrefix)
	if err != nil {
		return w, err
	}
	w.Repo.Store = StoreIn(stores, w.Rel)
	if err := w.Store().Make(); err != nil {
		return w, err
	}
	var updates []RefUpdate
	for full, ref := range refs {
		name := strings.TrimPrefix(full, w.RefPrefix)
		switch {
		case name == "base":
			updates = append(updates, RefUpdate{Name: w.keepRef(name), New: ref.object})
		case strings.HasPrefix(name, "sub/"):
			continue // a submodule's, which may be the same repository
		default:
			err := w.Store().Pin(ctx, name, ref.object)
			if _, unreadable := errors.AsType[*Error](err); unreadable {
				// The ref goes on keeping what is left of it.
				err = w.Store().writePin(name, ref.object)
				if err == nil {
					continue
				}
			}
			if err != nil {
				return w, err
			}
		}
		updates = append(updates, RefUpdate{Name: full, Old: ref.object})
	}
	if err := syncTree(w.Repo.Store); err != nil {
		return w, err
	}
	return w, w.Repo.UpdateRefs(ctx, updates...)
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
