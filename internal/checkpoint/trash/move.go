package trash

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
)

// moveOut renames a path beneath one directory to the same path beneath another.
// Nothing may be changing the first. A path that is not there, or that lies
// behind a link, is left out.
func moveOut(from, to, name string) error {
	at := from
	for rest, deeper := name, true; deeper; {
		var part string
		part, rest, deeper = strings.Cut(rest, "/")
		at = filepath.Join(at, part)
		info, err := os.Lstat(at)
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && deeper && !info.IsDir():
			return nil
		case err != nil:
			return err
		case info.IsDir() && info.Mode()&0o700 != 0o700:
			// Moving a directory, or something out of one, writes to it.
			_ = os.Chmod(at, info.Mode()|0o700)
		}
	}
	if err := os.MkdirAll(filepath.Join(to, path.Dir(name)), 0o700); err != nil {
		return err
	}
	return os.Rename(at, filepath.Join(to, name))
}

// descend opens a directory beneath root, one name at a time with open. That is
// given the path so far too.
func descend(root, dir string, open func(parent int, name, path string) (int, error)) (int, error) {
	fd, err := confined.OpenDirAt(unix.AT_FDCWD, root)
	if dir == "." {
		return fd, err
	}
	at := ""
	for name := range strings.SplitSeq(dir, "/") {
		if err != nil {
			break
		}
		parent := fd
		at = path.Join(at, name)
		fd, err = open(parent, name, at)
		_ = unix.Close(parent)
	}
	return fd, err
}

func openExisting(parent int, name, _ string) (int, error) { return confined.OpenDirAt(parent, name) }

// makeWritable does its best. What depends on it reports a failure.
func makeWritable(dir int) {
	var st unix.Stat_t
	if unix.Fstat(dir, &st) == nil && st.Mode&0o200 == 0 {
		_ = unix.Fchmod(dir, uint32(st.Mode&0o7777)|0o200) //nolint:unconvert // it has 16 bits on macOS
	}
}

// target is a directory that a sandbox may be changing, so no link in it is followed.
type target struct {
	root string
	// own is the folder in which whatever is in the way may be moved to aside.
	own, aside string
	moved      int
}

// makeDir opens a directory, which it makes if need be.
func (t *target) makeDir(parent int, name, at string) (int, error) {
	fd, err := confined.OpenDirAt(parent, name)
	switch {
	case confined.NotDir(err) && t.own != "" && strings.HasPrefix(at+"/", t.own+"/"):
		err = t.setAside(parent, name)
	case errors.Is(err, unix.ENOENT):
		err = nil
	default:
		return fd, err
	}
	if err != nil {
		return -1, err
	}
	makeWritable(parent)
	if err := unix.Mkdirat(parent, name, 0o777); err != nil {
		return -1, err
	}
	return confined.OpenDirAt(parent, name)
}

func (t *target) setAside(parent int, name string) error {
	makeWritable(parent)
	if dir, err := confined.OpenDirAt(parent, name); err == nil {
		makeWritable(dir)
		_ = unix.Close(dir)
	}
	t.moved++
	err := unix.Renameat(parent, name, unix.AT_FDCWD, filepath.Join(t.aside, strconv.Itoa(t.moved)))
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// clear takes away what is at a path, if anything.
func (t *target) clear(name string) error {
	parent, err := descend(t.root, path.Dir(name), openExisting)
	if errors.Is(err, unix.ENOENT) || confined.NotDir(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(parent)
	return t.setAside(parent, path.Base(name))
}

// replace renames an absolute path to one in the target.
func (t *target) replace(name, from string) error {
	parent, err := descend(t.root, path.Dir(name), t.makeDir)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	if err := t.setAside(parent, path.Base(name)); err != nil {
		return err
	}
	return unix.Renameat(unix.AT_FDCWD, from, parent, path.Base(name))
}

// MoveIn renames a directory to a path in a tree that a sandbox may be changing.
// It fails if anything but an empty directory is there.
func MoveIn(from, root, name string) error {
	t := &target{root: root}
	parent, err := descend(root, path.Dir(name), t.makeDir)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	return unix.Renameat(unix.AT_FDCWD, from, parent, path.Base(name))
}
