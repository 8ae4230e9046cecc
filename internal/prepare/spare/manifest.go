package spare

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/tree/scan"
)

// A node is a path as berth made it. The nodes of a tree are its manifest.
// A path that still has its [stamp.Of] is untouched.
type node struct {
	name string
	// stamp is zero for a directory that has to be listed.
	stamp uint64
	mode  uint32
	bytes int64
	// children are sorted by name.
	children []node
}

func (n *node) isDir() bool { return n.mode&unix.S_IFMT == unix.S_IFDIR }

func (n *node) child(name string) *node {
	i, ok := slices.BinarySearchFunc(n.children, name, func(c node, name string) int {
		return strings.Compare(c.name, name)
	})
	if !ok {
		return nil
	}
	return &n.children[i]
}

// extra lists the entries of an open directory that its node lacks.
func (n *node) extra(dir *os.File) ([]string, error) {
	names, err := dir.Readdirnames(-1)
	return slices.DeleteFunc(names, func(name string) bool { return n.child(name) != nil }), err
}

func (n *node) size() int64 {
	size := n.bytes
	for i := range n.children {
		size += n.children[i].size()
	}
	return size
}

func modeOf(st *unix.Stat_t) uint32 { return uint32(st.Mode) } //nolint:unconvert // it has 16 bits on macOS

// walker visits directories on every core, or gently on the calling thread
// alone, and follows no link.
type walker struct {
	gentle bool
	group  errgroup.Group
	mu     sync.Mutex
}

func (w *walker) walk(root string, visit func(dir *os.File) error) error {
	dir, err := os.OpenFile(root, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if w.gentle {
		w.group.SetLimit(0)
		return visit(dir)
	}
	// Whichever part ends first frees its core for a share of the others.
	w.group.SetLimit(runtime.GOMAXPROCS(0))
	w.group.Go(func() error { return visit(dir) })
	return w.group.Wait()
}

func (w *walker) enter(parent *os.File, name string, visit func(dir *os.File) error) error {
	fd, err := confined.OpenDirAt(int(parent.Fd()), name)
	if err != nil {
		return &os.PathError{Op: "open", Path: name, Err: err}
	}
	work := func() error {
		dir := os.NewFile(uintptr(fd), name)
		defer dir.Close()
		return visit(dir)
	}
	if w.group.TryGo(work) {
		return nil
	}
	return work()
}

func lstat(dir *os.File, name string, st *unix.Stat_t) error {
	return unix.Fstatat(int(dir.Fd()), name, st, unix.AT_SYMLINK_NOFOLLOW)
}

type recorder struct {
	walker
	watcher *scan.Watcher
	// watched is true when the watcher has every directory that has not changed.
	watched bool
}

// record brings a tree's nodes up to date, and stores them. Nobody but berth may
// have written to the tree since they were last true. The watcher may be nil.
func (s *recorder) record(dir record.Dir, root *node, watcher *scan.Watcher) error {
	s.watcher = watcher
	if err := s.walk(dir.Work(), func(top *os.File) error { return s.visit(top, "", root) }); err != nil {
		return err
	}
	if err := awaitTick(metaDir(dir)); err != nil {
		return err
	}
	return root.writeTo(manifestFile(dir), header())
}

// header is what a manifest must begin with to be trusted. The number is raised when
// trees that an earlier release recorded may be wrong.
func header() string { return "3 " + proc.BootID() }

func (n *node) writeTo(file, header string) error {
	data := n.encode(scan.AppendString(nil, header))
	return os.WriteFile(file, binary.BigEndian.AppendUint64(data, xxhash.Sum64(data)), 0o600)
}

// visit lists only a directory that has changed. Git and berth replace a file
// to change it, which shows in the directory; and if one were missed, its old
// stamp would only get it written again.
func (s *recorder) visit(top *os.File, rel string, n *node) error {
	var st unix.Stat_t
	if !s.watched || lstat(top, "./"+rel, &st) != nil || stamp.Of(&st) != n.stamp {
		// Watching comes before the look that counts.
		s.mu.Lock()
		s.watcher.Watch(rel)
		s.mu.Unlock()
		if err := lstat(top, "./"+rel, &st); err != nil {
			return &os.PathError{Op: "lstat", Path: rel, Err: err}
		}
	}
	descend := func() error {
		for i := range n.children {
			if c := &n.children[i]; c.isDir() {
				if err := s.visit(top, path.Join(rel, c.name), c); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if stamp.Of(&st) == n.stamp {
		return descend()
	}
	n.stamp, n.mode, n.bytes = stamp.Of(&st), modeOf(&st), st.Blocks*512
	return s.enter(top, "./"+rel, func(dir *os.File) error { return cmp.Or(n.relist(dir), descend()) })
}

func (n *node) relist(dir *os.File) error {
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	children := make([]node, 0, len(names))
	for _, name := range names {
		var st unix.Stat_t
		if err := lstat(dir, name, &st); err != nil {
			return &os.PathError{Op: "lstat", Path: name, Err: err}
		}
		c, old := node{name: name, mode: modeOf(&st)}, n.child(name)
		switch {
		case name == ".git":
			n.stamp = 0 // the link to a repository goes with its workspace
			continue
		case !c.isDir():
			c.stamp, c.bytes = stamp.Of(&st), st.Blocks*512
		case old != nil && old.isDir():
			c = *old
		}
		children = append(children, c)
	}
	n.children = children
	return err
}

// awaitTick returns once the file system's clock has moved, so that a later
// change cannot get the time of an earlier one.
func awaitTick(dir string) error {
	var first, now unix.Stat_t
	touch := func(st *unix.Stat_t) error { return errors.Join(os.Chmod(dir, 0o700), unix.Stat(dir, st)) }
	err := touch(&first)
	for err == nil {
		err = touch(&now)
		if now.Ctim != first.Ctim {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return err
}

func manifestFile(dir record.Dir) string { return filepath.Join(metaDir(dir), "seal") }

func (n *node) encode(b []byte) []byte {
	b = scan.AppendString(b, n.name)
	for _, field := range [...]uint64{n.stamp, uint64(n.mode), uint64(n.bytes), uint64(len(n.children))} {
		b = binary.AppendUvarint(b, field)
	}
	for i := range n.children {
		b = n.children[i].encode(b)
	}
	return b
}

func (n *node) decode(d *scan.Decoder) {
	*n = node{name: d.Text(), stamp: d.Uint(), mode: uint32(d.Uint()), bytes: int64(d.Uint())}
	n.children = make([]node, d.Uint())
	for i := range n.children {
		n.children[i].decode(d)
	}
}

// errNoManifest also stands for a manifest from before the machine last started: the
// files were never synced, so they may not have what their stamps say.
var errNoManifest = errors.New("the tree has no manifest that can be trusted")

func readManifest(dir record.Dir) (*node, error) { return readNodes(manifestFile(dir)) }

func readNodes(file string) (*node, error) {
	data, _ := os.ReadFile(file)
	end := len(data) - 8
	if end < 0 || xxhash.Sum64(data[:end]) != binary.BigEndian.Uint64(data[end:]) {
		return nil, errNoManifest
	}
	d, root := scan.NewDecoder(string(data[:end])), &node{}
	if d.Text() != header() {
		return nil, errNoManifest
	}
	root.decode(d)
	if err := d.Err(); err != nil {
		return nil, err
	}
	return root, nil
}

// intact reports whether a tree is exactly what its manifest says.
func intact(dir record.Dir) bool {
	root, err := readManifest(dir)
	var w walker
	return err == nil && w.walk(dir.Work(), func(top *os.File) error { return w.verify(top, root) }) == nil
}

func (w *walker) verify(dir *os.File, n *node) error {
	var st unix.Stat_t
	for i := range n.children {
		c := &n.children[i]
		if lstat(dir, c.name, &st) != nil || stamp.Of(&st) != c.stamp {
			return errors.New("the tree has changed")
		}
		if c.isDir() {
			if err := w.enter(dir, c.name, func(inner *os.File) error { return w.verify(inner, c) }); err != nil {
				return err
			}
		}
	}
	return nil
}
