package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Discard takes a directory away in one rename, so that it is either whole or
// gone. Its content stays on disk until [Dir.EmptyTrash]. Discarding what is
// not there does nothing.
func (d Dir) Discard(path string) error {
	if err := os.MkdirAll(d.Join("trash"), 0o700); err != nil {
		return err
	}
	if err := os.Rename(path, d.Join("trash", NewID())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// EmptyTrash deletes what has been discarded and returns how many directories
// that was.
func (d Dir) EmptyTrash() (int, error) {
	trash, err := os.OpenRoot(d.Join("trash"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer trash.Close()
	entries, err := fs.ReadDir(trash.FS(), ".")
	for _, entry := range entries {
		if trash.RemoveAll(entry.Name()) != nil {
			unlock(filepath.Join(trash.Name(), entry.Name()))
			err = errors.Join(err, trash.RemoveAll(entry.Name()))
		}
	}
	return len(entries), err
}

// unlock gives the owner back the directories that a tool made read-only, as
// Go does with its module cache. Whatever it misses, the deletion reports.
func unlock(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}
