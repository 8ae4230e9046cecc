// Package gitdir reads and changes the files of a git directory without
// starting git, under git's own lock files. The guest uses it on a private
// directory, which may hold anything at all; the host uses it on a worktree's
// real directory, and on a private one that no sandbox has had yet.
package gitdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/tree/index"
)

// Scratch is berth's own folder in a git directory.
const Scratch = "berth-sync"

// maxFile bounds what is read into memory: an index of some ten million paths.
const maxFile = 1 << 30

// Location says which git directory is meant.
type Location struct {
	Path string
	// Common holds the refs when Path is a linked worktree's directory.
	Common string
	Format index.Format
	// Branch is the full name of the workspace's own branch, if it has one.
	Branch string
}

// Dir is an open git directory. No symbolic link leads out of it.
type Dir struct {
	Location
	root, common *os.Root
	// consulted is for a [Memo].
	consulted []string
}

// With opens a directory for the length of a call. Its parent must be out of
// the sandbox's reach.
func With[T any](at Location, use func(*Dir) (T, error)) (result T, err error) {
	d := &Dir{Location: at}
	d.root, err = os.OpenRoot(at.Path + "/.")
	if err != nil {
		return result, err
	}
	defer d.root.Close()
	d.common = d.root
	if at.Common != "" {
		d.common, err = os.OpenRoot(at.Common)
		if err != nil {
			return result, err
		}
		defer d.common.Close()
	}
	return use(d)
}

func read(root *os.Root, name string) ([]byte, error) {
	data, _, err := confined.ReadFile(root, name, maxFile)
	return data, err
}

// absent also covers a ref whose name is, or runs through, another ref's.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR)
}

// write replaces a file atomically, whatever is in its place.
func (d *Dir) write(name string, data []byte) error {
	const temporary = Scratch + "/write.tmp"
	if err := d.create(temporary, data); err != nil {
		return err
	}
	if err := d.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if info, err := d.root.Lstat(name); err == nil && info.IsDir() {
		if err := d.root.RemoveAll(name); err != nil {
			return err
		}
	}
	return d.root.Rename(temporary, name)
}

// create makes a new file, and never writes through an old one's hard links.
func (d *Dir) create(name string, data []byte) error {
	if err := errors.Join(d.root.MkdirAll(path.Dir(name), 0o777), d.root.RemoveAll(name)); err != nil {
		return err
	}
	return d.root.WriteFile(name, data, 0o666)
}

// walk visits the regular files beneath a directory, in order of name.
func (d *Dir) walk(dir string, visit func(name string)) {
	for _, entry := range d.list(dir) {
		switch name := dir + "/" + entry.Name(); {
		case entry.IsDir():
			d.walk(name, visit)
		case entry.Type().IsRegular():
			visit(name)
		}
	}
}

// stamp changes when a file is replaced or appended to.
func (d *Dir) stamp(name string) string {
	d.consult(d.Path, name)
	info, err := d.root.Lstat(name)
	if err != nil {
		return ""
	}
	return stamp.Text(info)
}
