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
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	trash := d.siteAt(path).Trash()
	if err := os.MkdirAll(trash, 0o700); err != nil {
		return err
	}
	if err := os.Rename(path, filepath.Join(trash, NewID())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// EmptyTrash deletes what has been discarded and returns how many directories
// that was.
func (d Dir) EmptyTrash() (emptied int, err error) {
	for _, site := range d.Sites() {
		n, failure := site.emptyTrash()
		emptied, err = emptied+n, errors.Join(err, failure)
	}
	return emptied, err
}

// Trash holds the directories that are being deleted. It is on the file system of
// the site's trees, so that a rename reaches it.
func (s Site) Trash() string { return filepath.Join(string(s), "trash") }

func (s Site) emptyTrash() (int, error) {
	trash, err := os.OpenRoot(s.Trash())
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer trash.Close()
	entries, err := fs.ReadDir(trash.FS(), ".")
	for _, entry := range entries {
		if trash.RemoveAll(entry.Name()) != nil {
			makeWritable(filepath.Join(trash.Name(), entry.Name()))
			err = errors.Join(err, trash.RemoveAll(entry.Name()))
		}
	}
	return len(entries), err
}

// makeWritable gives the owner back the directories that a tool made read-only, as
// Go does with its module cache. Whatever it misses, the deletion reports.
func makeWritable(dir string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
}
