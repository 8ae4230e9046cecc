package spare

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/state/record"
)

// scrubber takes out of a used tree all that is not as it was recorded. It decides
// by the manifest alone: no ignore rule, index or watcher has a say.
type scrubber struct {
	walker
	// discards takes whole directories, to be deleted later.
	discards  string
	discarded atomic.Int64
	// plain has the attributes of a directory that has just been made.
	plain string

	// lost are the paths that were missing or have been removed, and touched
	// the directories that have changed.
	lost, touched []string
}

// scrub leaves only untouched files, and directories that hold some. It returns
// the paths that the manifest has and the tree lacks, or the reverse.
func scrub(dir record.Dir, root *node, discards string, gentle bool) (lost []string, err error) {
	s := scrubber{walker: walker{gentle: gentle}, discards: discards}
	if err := os.Mkdir(discards, 0o700); err != nil {
		return nil, err
	}
	var st unix.Stat_t
	err = s.walk(discards, func(f *os.File) (err error) {
		err = unix.Fstat(int(f.Fd()), &st)
		if err == nil {
			s.plain, err = attributes(int(f.Fd()), &st)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	root.stamp = 0
	if err := s.walk(dir.Work(), func(f *os.File) error { return s.visit(f, "", root) }); err != nil {
		return nil, err
	}
	// An empty directory says nothing of whether it belongs, so it is made again
	// if it does.
	slices.Sort(s.touched)
	for _, rel := range slices.Backward(s.touched) {
		if rel != "" && unix.Rmdir(filepath.Join(dir.Work(), rel)) == nil {
			s.lost = append(s.lost, rel)
			root.invalidate(path.Dir(rel))
		}
	}
	return s.lost, nil
}

// invalidate makes the next scrub list a directory again.
func (n *node) invalidate(rel string) {
	if c := n.find(rel); c != nil {
		c.stamp = 0
	}
}

func (n *node) find(rel string) *node {
	for name := range strings.SplitSeq(rel, "/") {
		if n != nil && name != "." {
			n = n.child(name)
		}
	}
	return n
}

func (s *scrubber) note(list *[]string, rel string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, rel)
}

// visit cleans an open directory, whose node has no stamp if it has changed.
func (s *scrubber) visit(dir *os.File, rel string, n *node) error {
	if n.stamp == 0 {
		names, err := n.extra(dir)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := s.remove(dir, rel, n, name); err != nil {
				return err
			}
		}
	}
	for i := range n.children {
		if err := s.check(dir, rel, n, &n.children[i]); err != nil {
			return err
		}
	}
	if n.stamp != 0 {
		return nil
	}
	s.note(&s.touched, rel)
	return errors.Join(unix.Fchmod(int(dir.Fd()), n.mode&0o7777), unix.UtimesNanoAt(int(dir.Fd()), ".", nil, 0))
}

func (s *scrubber) check(dir *os.File, rel string, parent, n *node) error {
	var st unix.Stat_t
	switch err := lstat(dir, n.name, &st); {
	case errors.Is(err, unix.ENOENT):
		s.note(&s.lost, path.Join(rel, n.name))
		return nil
	case err != nil:
		return err
	case stamp.Of(&st) == n.stamp && !n.isDir():
		return nil
	case stamp.Of(&st) == n.stamp:
	case n.isDir() && modeOf(&st)&unix.S_IFMT == unix.S_IFDIR && s.ordinary(dir, n.name, &st):
		n.stamp = 0
	default:
		return s.remove(dir, rel, parent, n.name)
	}
	return s.enter(dir, n.name, func(f *os.File) error { return s.visit(f, path.Join(rel, n.name), n) })
}

// ordinary opens a changed directory to its owner, and reports whether it has
// nothing that a change of mode and times would not take away.
func (s *scrubber) ordinary(parent *os.File, name string, st *unix.Stat_t) bool {
	if unix.Fchmodat(int(parent.Fd()), name, 0o700, 0) != nil {
		return false
	}
	fd, err := confined.OpenDirAt(int(parent.Fd()), name)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	found, err := attributes(fd, st)
	return err == nil && found == s.plain
}

func (s *scrubber) remove(dir *os.File, rel string, parent *node, name string) error {
	fd := int(dir.Fd())
	s.note(&s.lost, path.Join(rel, name))
	if parent.stamp != 0 {
		parent.stamp = 0
		if parent.mode&0o200 == 0 {
			_ = unix.Fchmod(fd, 0o700) // if this fails, so does what follows
		}
	}
	var st unix.Stat_t
	err := lstat(dir, name, &st)
	switch {
	case err != nil:
	case modeOf(&st)&unix.S_IFMT != unix.S_IFDIR:
		err = unix.Unlinkat(fd, name, 0)
	default:
		_ = unix.Fchmodat(fd, name, 0o700, 0) // moving a directory writes to it
		err = unix.Renameat(fd, name, unix.AT_FDCWD,
			filepath.Join(s.discards, strconv.FormatInt(s.discarded.Add(1), 10)))
	}
	if err != nil {
		return &os.PathError{Op: "remove", Path: path.Join(rel, name), Err: err}
	}
	return nil
}
