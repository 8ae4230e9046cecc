package scan

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
)

// The owner's permissions that each kind of access takes.
const (
	mayRead  = 0o400
	mayList  = 0o500
	mayAlter = 0o700
)

// folder is an open directory.
//
// A guest has no capabilities, so even a file of its own is closed to it at
// mode 000. Its owner can always change the mode, though: such a file or
// directory is lent the missing bits while it is in use.
type folder struct {
	fd int
	// lent is true when mode has to be put back.
	lent bool
	mode uint32
}

func openRoot(root string) (folder, error) {
	fd, err := confined.OpenDirAt(unix.AT_FDCWD, root+"/.") // the root itself may be a link
	if err != nil {
		return folder{}, &os.PathError{Op: "open", Path: root, Err: err}
	}
	return folder{fd: fd}, nil
}

func (f folder) close() {
	if f.lent {
		_ = unix.Fchmod(f.fd, f.mode)
	}
	_ = unix.Close(f.fd)
}

func (f folder) lstat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(f.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

// open opens what st describes, with the bits in need lent to it.
func (f folder) open(name string, st *unix.Stat_t, need uint32, flags int) (folder, error) {
	opened := folder{mode: uint32(outline(st).Mode)}
	if opened.mode&need != need && int(st.Uid) == os.Geteuid() {
		opened.lent = unix.Fchmodat(f.fd, name, opened.mode|need, 0) == nil
	}
	var err error
	opened.fd, err = confined.OpenAt(f.fd, name, unix.O_RDONLY|unix.O_NONBLOCK|flags, 0)
	if err != nil && opened.lent {
		_ = unix.Fchmodat(f.fd, name, opened.mode, 0)
	}
	return opened, err
}

func (f folder) enter(name string, need uint32) (folder, error) {
	st, err := f.lstat(name)
	if err != nil {
		return folder{}, err
	}
	if outline(&st).Kind != Dir {
		return folder{}, unix.ENOTDIR
	}
	return f.open(name, &st, need, unix.O_DIRECTORY)
}

// at calls do with the directory that holds path, and the last name of path.
func (f folder) at(path string, need uint32, do func(dir folder, name string) error) error {
	first, rest, deeper := strings.Cut(path, "/")
	if !deeper {
		return do(f, path)
	}
	access := need
	if strings.Contains(rest, "/") {
		access = mayList
	}
	inner, err := f.enter(first, access)
	if err != nil {
		return err
	}
	defer inner.close()
	return inner.at(rest, need, do)
}

// each calls visit for the entries of a directory in f, until it fails.
func (f folder) each(name string, buffer []byte, visit func(dir folder, name string) error) error {
	inner, err := f.enter(name, mayList)
	if err != nil {
		return err
	}
	defer inner.close()
	names, err := inner.names(buffer)
	for i := 0; err == nil && i < len(names); i++ {
		err = visit(inner, names[i])
	}
	return err
}

// openPath is [folder.openFile] at any depth.
func (f folder) openPath(path string) (file *os.File, size int64, err error) {
	err = f.at(path, mayList, func(dir folder, name string) (err error) {
		file, size, err = dir.openFile(name)
		return err
	})
	return file, size, err
}

// readPath returns a file's bytes, up to a limit.
func (f folder) readPath(path string, limit int64) ([]byte, error) {
	file, _, err := f.openPath(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// openFile opens a regular file, and returns its size at that moment.
func (f folder) openFile(name string) (*os.File, int64, error) {
	st, err := f.lstat(name)
	if err != nil {
		return nil, 0, err
	}
	if outline(&st).Kind != File {
		return nil, 0, unix.ENOENT
	}
	opened, err := f.open(name, &st, mayRead, 0)
	if err != nil {
		return nil, 0, err
	}
	if opened.lent {
		_ = unix.Fchmod(opened.fd, opened.mode)
	}
	return os.NewFile(uintptr(opened.fd), name), st.Size, nil
}

// hash returns the blob id of a file's first size bytes. A file that has
// shrunk meanwhile gets an id that matches nothing, so it counts as changed.
func (f folder) hash(name, format string, size int64, buffer []byte) (string, error) {
	file, _, err := f.openFile(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	h := NewHash(format, size)
	_, err = io.CopyBuffer(h, io.LimitReader(file, size), buffer)
	return string(h.Sum(nil)), err
}

// names lists the directory.
func (f folder) names(buffer []byte) (names []string, _ error) {
	if _, err := unix.Seek(f.fd, 0, io.SeekStart); err != nil {
		return nil, err
	}
	for {
		n, err := unix.ReadDirent(f.fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// gone reports whether an error means that the path is no longer what it was.
func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || confined.NotDir(err)
}

// Stat describes the file at an absolute path, all but the id of its bytes.
func Stat(path string) (Record, error) { return folder{fd: unix.AT_FDCWD}.stat(path) }

func (f folder) stat(name string) (Record, error) {
	now := time.Now()
	st, err := f.lstat(name)
	if err != nil {
		return Record{}, err
	}
	r := Record{Entry: outline(&st)}
	if r.Kind == File {
		r.Stamp = stamp.Settled(&st, now)
	}
	if r.Kind == Link {
		r.Content, err = confined.ReadlinkAt(f.fd, name)
	}
	return r, err
}
