// Package trash keeps what checkpoints skip, without copying it: by renaming it
// when a workspace is removed, and by hard links before a command deletes it.
//
// A removed workspace has a [Bin] on the file system of its directory:
//
//	removed/ID/caches/   proven caches and the temporary directory, which expire
//	removed/ID/home/     the rest of the sandbox's home, which does not
//	removed/ID/filled    is there from the end of the filling to the first taking
//
// Each of the two sections has an index, which is written before anything is
// moved, and its files at the paths that they had in the workspace's directory.
package trash

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth/berth/internal/base/atomicfile"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/tree/scan"
)

const (
	binsDir    = "removed"
	filledFile = "filled"

	cachesSection = "caches"
	homeSection   = "home"

	indexFile = "index"
	filesDir  = "files"
)

// Folder is something to keep. Its paths are relative to the workspace's directory.
type Folder struct {
	Path string
	// Moved has Path itself or, where berth can make the rest again, only the
	// paths beneath it that have changed. Deleted has those that have gone.
	Moved, Deleted []string
	// Lasting is true for what is not proven to be a cache.
	Lasting bool
}

// Bin is one workspace's part of the trash. Its caller holds the workspace's lease.
type Bin struct {
	Dir record.Dir
	// Workspace is the workspace's id.
	Workspace string
	// Discard takes a path away at once, and does nothing if it is not there.
	Discard func(path string) error
}

func (b Bin) join(names ...string) string {
	site := filepath.Dir(filepath.Dir(string(b.Dir)))
	return filepath.Join(site, binsDir, b.Workspace, filepath.Join(names...))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Path is the directory that holds all of it.
func (b Bin) Path() string { return b.join() }

// Exists reports whether anything is waiting to be taken out.
func (b Bin) Exists() bool { return exists(b.join()) }

// Filled reports whether [Bin.Fill] has finished, and nothing was taken out since.
func (b Bin) Filled() bool { return exists(b.join(filledFile)) }

// Delete gives up all that the bin has.
func (b Bin) Delete() error {
	if !b.Exists() {
		return nil
	}
	return b.Discard(b.join())
}

// Fill moves folders into a bin that does not exist yet. No sandbox may have the
// workspace's directory. After a failure, [Bin.Undo] takes back what was moved.
func (b Bin) Fill(folders []Folder) error {
	if len(folders) == 0 {
		return nil
	}
	// Caches go first, because one may lie inside a folder that lasts.
	for _, section := range []string{cachesSection, homeSection} {
		elsewhere := func(f Folder) bool { return f.Lasting != (section == homeSection) }
		own := slices.DeleteFunc(slices.Clone(folders), elsewhere)
		if len(own) == 0 {
			continue
		}
		if err := writeIndex(b.join(section), own); err != nil {
			return err
		}
		for _, f := range own {
			for _, name := range f.Moved {
				if err := moveOut(string(b.Dir), b.join(section, filesDir), name); err != nil {
					return err
				}
				crashpoint.Reach("rm.trashed")
			}
		}
	}
	return os.WriteFile(b.join(filledFile), nil, 0o600)
}

// List returns what the bin has, and when its caches were put in.
func (b Bin) List() (folders []Folder, since time.Time, _ error) {
	for _, section := range []string{cachesSection, homeSection} {
		own, err := readIndex(b.join(section))
		if err != nil {
			return nil, since, err
		}
		folders = append(folders, own...)
	}
	if info, err := os.Stat(b.join(cachesSection, indexFile)); err == nil {
		since = info.ModTime()
	}
	return folders, since, nil
}

// TakeOut makes the folders that are due what they were, in place of whatever
// berth has made there since. A sandbox may have the workspace's directory. The
// bin goes with its last folder. Repeating TakeOut finishes it.
func (b Bin) TakeOut(due func(Folder) bool) error {
	return b.takeOut(func(f *Folder) bool { return due(*f) })
}

// Undo takes everything out, and deletes nothing that [Folder.Deleted] names.
func (b Bin) Undo() error {
	return b.takeOut(func(f *Folder) bool {
		f.Deleted = nil
		return true
	})
}

func (b Bin) takeOut(due func(*Folder) bool) error {
	if err := os.Remove(b.join(filledFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	waiting := 0
	for _, section := range []string{homeSection, cachesSection} {
		folders, err := readIndex(b.join(section))
		if err != nil {
			return err
		}
		var rest []Folder
		for _, f := range folders {
			if !due(&f) {
				rest = append(rest, f)
			} else if err := b.putBack(section, f); err != nil {
				return fmt.Errorf("bring back %q from %s: %w", f.Path, b.join(section, filesDir), err)
			}
		}
		if len(rest) < len(folders) {
			if err := writeIndex(b.join(section), rest); err != nil {
				return err
			}
		}
		waiting += len(rest)
	}
	if waiting > 0 {
		return nil
	}
	return b.Delete()
}

func (b Bin) putBack(section string, f Folder) error {
	aside, err := os.MkdirTemp(b.join(), "replaced-")
	if err != nil {
		return err
	}
	to := &target{root: string(b.Dir), own: f.Path, aside: aside}
	for _, name := range f.Deleted {
		if err := to.clear(name); err != nil {
			return err
		}
	}
	for _, name := range f.Moved {
		from := b.join(section, filesDir, name)
		if !exists(from) {
			continue // it is back already, or never left
		}
		if err := to.replace(name, from); err != nil {
			return err
		}
		crashpoint.Reach("revive.untrashed")
	}
	return nil
}

// writeIndex is synced, for without it nobody would look for what is moved next.
func writeIndex(section string, folders []Folder) error {
	var data []byte
	for _, f := range folders {
		data = scan.AppendString(data, f.Path)
		for _, names := range [][]string{f.Moved, f.Deleted} {
			var list []byte
			for _, name := range names {
				list = scan.AppendString(list, name)
			}
			data = scan.AppendString(data, string(list))
		}
	}
	if err := os.MkdirAll(section, 0o700); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(section, indexFile), data, atomicfile.Options{Perm: 0o666, Sync: true})
}

func readIndex(section string) (folders []Folder, _ error) {
	data, err := os.ReadFile(filepath.Join(section, indexFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	d := scan.NewDecoder(string(data))
	paths := func() (names []string) {
		list := scan.NewDecoder(d.Text())
		for list.More() {
			names = append(names, list.Path())
		}
		err = errors.Join(err, list.Err())
		return names
	}
	for d.More() {
		folders = append(folders, Folder{
			Path: d.Path(), Moved: paths(), Deleted: paths(), Lasting: path.Base(section) == homeSection,
		})
	}
	if err = errors.Join(err, d.Err()); err != nil {
		return nil, fmt.Errorf("read the index of %s: %w", section, err)
	}
	return folders, nil
}
