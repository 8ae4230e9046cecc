// Package confined opens files in a directory that a sandbox may be changing.
//
// Most code needs only to stay inside the directory. It uses an [os.Root], and
// reads with [Open] or [ReadFile]. But a root follows links that stay inside,
// and that is wrong where a path was judged by its name, as the gate does, or
// where a link must be copied or moved as a link. Such code uses the functions
// that take a descriptor, which follow no link at all.
package confined

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/fault"
)

// Open opens a regular file for reading. It never waits on a FIFO.
func Open(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = &fs.PathError{Op: "read", Path: name, Err: unix.EISDIR}
	case !info.Mode().IsRegular():
		err = fault.New(fault.Invalid, "%s is not a regular file", name)
	default:
		return file, info, nil
	}
	_ = file.Close()
	return nil, nil, err
}

// ReadFile reads a regular file of at most limit bytes.
func ReadFile(root *os.Root, name string, limit int64) ([]byte, fs.FileInfo, error) {
	file, info, err := Open(root, name)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, nil, fault.New(fault.Invalid, "%s is larger than %d bytes", name, limit)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, info, err
}

// Names lists a directory in order.
func Names(root *os.Root, dir string) ([]string, error) {
	file, err := root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	names, err := file.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Sub opens a directory as a root. Unlike [os.Root.OpenRoot], it never waits on a FIFO.
func Sub(root *os.Root, dir string) (*os.Root, error) { return root.OpenRoot(dir + "/.") }

// OpenAt opens an entry of a directory, unless it is a link. Its errors are bare errnos.
func OpenAt(dir int, name string, flags int, perm uint32) (int, error) {
	for {
		fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NOCTTY, perm)
		if !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
}

// OpenDirAt is [OpenAt] for a directory.
func OpenDirAt(dir int, name string) (int, error) { return OpenAt(dir, name, unix.O_DIRECTORY, 0) }

// NotDir reports whether [OpenDirAt] has found something else, a link included.
func NotDir(err error) bool { return errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) }

// ReadlinkAt returns the target of a link in a directory.
func ReadlinkAt(dir int, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, target[:])
	return string(target[:max(n, 0)]), err
}
