package sandbox

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// fileCall is a command's system call that Landlock cannot judge, and that the
// broker makes in its place. The broker reads each argument once, opens what it
// names, and judges and changes that open file, so nothing is gained by changing
// an argument or a link meanwhile.
type fileCall struct {
	*notification
	listener int
	policy   *Policy
	opened   []int
}

// answer makes a call if the policy allows it, and returns its result.
func (p *Policy) answer(listener int, n *notification, perform func(*fileCall) error) unix.Errno {
	p.guard.mu.Lock()
	defer p.guard.mu.Unlock()
	c := &fileCall{notification: n, listener: listener, policy: p}
	err := perform(c)
	for _, fd := range c.opened {
		_ = unix.Close(fd)
	}
	errno, known := errors.AsType[unix.Errno](err)
	if err != nil && !known {
		return unix.EPERM
	}
	return errno
}

// integer returns an argument of type int.
func (c *fileCall) integer(argument int) int { return int(int32(c.arguments[argument])) }

// text returns an argument that is a string.
func (c *fileCall) text(argument int) (string, error) {
	const chunk = 512 // divides a page, so that no read runs into one that is absent
	var text []byte
	for address := c.arguments[argument]; len(text) < unix.PathMax; {
		data, err := c.memory(address, int(chunk-address%chunk))
		if err != nil {
			return "", err
		}
		if end := bytes.IndexByte(data, 0); end >= 0 {
			return string(append(text, data[:end]...)), nil
		}
		text, address = append(text, data...), address+uint64(len(data))
	}
	return "", unix.ENAMETOOLONG
}

func (c *fileCall) openAt(dir int, path string, flags int) (int, error) {
	fd, err := unix.Openat(dir, path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err == nil {
		c.opened = append(c.opened, fd)
	}
	return fd, err
}

func (c *fileCall) proc() string { return "/proc/" + strconv.Itoa(int(c.thread)) }

// descriptor opens the file behind one of the caller's descriptors.
func (c *fileCall) descriptor(fd int) (int, error) {
	file, err := c.openAt(unix.AT_FDCWD, c.proc()+"/fd/"+strconv.Itoa(fd), 0)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	return file, err
}

// resolve opens a path as the caller sees it. An empty one names dir itself.
func (c *fileCall) resolve(dir int, path string, flags int) (start int, err error) {
	// C libraries reach an open file through these, which would mean the guest's.
	for own, theirs := range map[string]string{"/proc/self/": "/", "/proc/thread-self/": "/", "/dev/fd/": "/fd/"} {
		if rest, ok := strings.CutPrefix(path, own); ok {
			return c.openAt(unix.AT_FDCWD, c.proc()+theirs+rest, flags)
		}
	}
	switch {
	case filepath.IsAbs(path):
		start, err = c.openAt(unix.AT_FDCWD, c.proc()+"/root", 0)
	case dir == unix.AT_FDCWD:
		start, err = c.openAt(unix.AT_FDCWD, c.proc()+"/cwd", 0)
	default:
		start, err = c.descriptor(dir)
	}
	path = strings.TrimLeft(path, "/")
	if path == "" || err != nil {
		return start, err
	}
	return c.openAt(start, path, flags)
}

// A target opens the file that a call is about.
type target func(*fileCall) (int, error)

// byDescriptor is the target of a call such as fchmod.
func byDescriptor(c *fileCall) (int, error) { return c.descriptor(c.integer(0)) }

// byPath is the target of a call such as chmod.
func byPath(c *fileCall) (int, error) { return c.lookUp(unix.AT_FDCWD, 0, 0) }

// byLink is the target of a call such as lchown.
func byLink(c *fileCall) (int, error) { return c.lookUp(unix.AT_FDCWD, 0, unix.AT_SYMLINK_NOFOLLOW) }

// byPathAt is the target of a call such as fchmodat.
func byPathAt(c *fileCall) (int, error) { return c.lookUp(c.integer(0), 1, 0) }

// byPathAtWith is the target of a call such as fchownat, which also takes flags.
func byPathAtWith(flags int) target {
	return func(c *fileCall) (int, error) { return c.lookUp(c.integer(0), 1, c.integer(flags)) }
}

// orDescriptor lets a null path mean the descriptor, as the calls for times do.
func orDescriptor(t target) target {
	return func(c *fileCall) (int, error) {
		if c.arguments[1] == 0 {
			return byDescriptor(c)
		}
		return t(c)
	}
}

func (c *fileCall) lookUp(dir, argument, flags int) (int, error) {
	path, err := c.text(argument)
	switch {
	case err != nil:
		return -1, err
	case flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0:
		return -1, unix.EINVAL
	case path == "" && flags&unix.AT_EMPTY_PATH == 0:
		return -1, unix.ENOENT
	case flags&unix.AT_SYMLINK_NOFOLLOW != 0:
		return c.resolve(dir, path, unix.O_NOFOLLOW)
	}
	return c.resolve(dir, path, 0)
}

// descriptorPath leads to an open file, even if that is a symbolic link.
func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// changeable opens a call's target, and returns a path that leads to it and its
// type. It fails unless the policy lets the file be changed.
func (c *fileCall) changeable(t target) (path string, kind uint32, err error) {
	fd, err := t(c)
	if err != nil {
		return "", 0, err
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return "", 0, err
	}
	actual, err := os.Readlink(descriptorPath(fd))
	if err != nil {
		return "", 0, err
	}
	nameless := st.Nlink == 0 && strings.HasSuffix(actual, " (deleted)") || !filepath.IsAbs(actual)
	if !nameless && !c.policy.writable(actual) || c.policy.guard.guards(&st) {
		return "", 0, unix.EPERM
	}
	return descriptorPath(fd), st.Mode & unix.S_IFMT, c.pending(c.listener)
}

// entry is a name in a directory that the broker has open.
type entry struct {
	dir int
	// name is as the caller gave it, with any slashes at its end.
	name string
	// path is where it really is.
	path string
}

func (e entry) reference() string { return descriptorPath(e.dir) + "/" + e.name }

func (c *fileCall) entry(dir, argument int) (e entry, err error) {
	path, err := c.text(argument)
	if err != nil {
		return e, err
	}
	if path == "" {
		return e, unix.ENOENT
	}
	cut := strings.LastIndexByte(strings.TrimRight(path, "/"), '/') + 1
	e.name = path[cut:]
	if filepath.IsAbs(e.name) {
		return e, unix.EBUSY // it is the root
	}
	e.dir, err = c.resolve(dir, path[:cut], 0)
	if err != nil {
		return e, err
	}
	parent, err := os.Readlink(descriptorPath(e.dir))
	e.path = filepath.Join(parent, e.name)
	return e, err
}

// movable fails unless the policy lets an entry be removed or replaced.
func (c *fileCall) movable(e entry) error {
	switch {
	case !c.policy.writable(filepath.Dir(e.path)):
		return unix.EACCES
	case c.policy.guard.immovable(e.path):
		return unix.EPERM
	}
	return c.pending(c.listener)
}

// removable is movable for an entry that has to exist. Programs such as rm -f
// must hear that it does not, wherever it would be.
func (c *fileCall) removable(e entry) error {
	refusal := c.movable(e)
	if refusal == nil {
		return nil
	}
	if _, err := os.Lstat(e.reference()); err != nil {
		return err
	}
	return refusal
}
