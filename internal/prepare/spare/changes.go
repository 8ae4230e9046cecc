package spare

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/state/record"
)

// mostChanges is how many paths are worth telling apart from the rest of a folder.
const mostChanges = 1000

// Manifest tells what berth put into a tree from what came later.
type Manifest struct {
	dir record.Dir
	// root is the tree's manifest, and given has what [AddToManifest] added, by path.
	// Either may be nil.
	root, given *node
}

// ReadManifest proves nothing in a tree that has no manifest.
func ReadManifest(dir record.Dir) Manifest {
	root, _ := readManifest(dir)
	given, _ := readNodes(givenFile(dir))
	return Manifest{dir: dir, root: root, given: given}
}

// givenFile stays behind when the tree is recycled, for it says nothing of what
// the next task should have.
func givenFile(dir record.Dir) string { return filepath.Join(dir.Host(), "given") }

// AddToManifest notes that berth has just made some folders, in a way that it can
// repeat, and that nobody else has written to them. Their paths are absolute. It
// does its best, for without it a removal only keeps more.
func AddToManifest(dir record.Dir, folders []string) {
	if len(folders) == 0 || !Recyclable(string(dir)) {
		return
	}
	given := cmp.Or(ReadManifest(dir).given, &node{})
	for _, top := range folders {
		n := node{name: strings.TrimPrefix(top, dir.Work()+"/")}
		s := new(recorder)
		if !isRealDir(top) || s.walk(top, func(f *os.File) error { return s.visit(f, "", &n) }) != nil {
			continue
		}
		given.children = append(slices.DeleteFunc(given.children, func(c node) bool { return c.name == n.name }), n)
	}
	slices.SortFunc(given.children, func(a, b node) int { return strings.Compare(a.name, b.name) })
	if awaitTick(dir.Host()) == nil {
		_ = given.writeTo(givenFile(dir), header())
	}
}

// Changes returns the outermost paths of a folder that are not as they were
// recorded, and those that have gone. In doubt the folder itself has changed. All
// paths are relative to the workspace's directory, which no sandbox may have.
func (s Manifest) Changes(folder string) (changed, deleted []string) {
	top := filepath.Join(string(s.dir), folder)
	rel, _ := filepath.Rel(s.dir.Work(), top) // both are of one kind
	n := s.root.find(rel)
	if s.given != nil {
		n = cmp.Or(s.given.child(rel), n)
	}
	if n == nil || !n.isDir() || !isRealDir(top) {
		return []string{folder}, nil
	}
	var c comparer
	if err := c.walk(top, func(dir *os.File) error { return c.visit(dir, folder, n) }); err != nil {
		return []string{folder}, nil
	}
	slices.Sort(c.changed)
	slices.Sort(c.deleted)
	return c.changed, c.deleted
}

// comparer finds what a scrubber would, and changes nothing.
type comparer struct {
	walker
	changed, deleted []string
}

var errManyChanges = errors.New("too much has changed")

func (c *comparer) note(list *[]string, name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append(*list, name)
	if len(c.changed)+len(c.deleted) > mostChanges {
		return errManyChanges
	}
	return nil
}

func (c *comparer) visit(dir *os.File, rel string, n *node) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil {
		return err
	}
	if stamp.Of(&st) != n.stamp {
		names, err := n.extra(dir)
		for _, name := range names {
			err = cmp.Or(err, c.note(&c.changed, path.Join(rel, name)))
		}
		if err != nil {
			return err
		}
	}
	for i := range n.children {
		if err := c.check(dir, rel, &n.children[i]); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparer) check(dir *os.File, rel string, n *node) error {
	var st unix.Stat_t
	switch err := lstat(dir, n.name, &st); {
	case errors.Is(err, unix.ENOENT):
		return c.note(&c.deleted, path.Join(rel, n.name))
	case err != nil:
		return err
	case n.isDir() && modeOf(&st) == n.mode:
		return c.enter(dir, n.name, func(f *os.File) error { return c.visit(f, path.Join(rel, n.name), n) })
	case stamp.Of(&st) != n.stamp:
		return c.note(&c.changed, path.Join(rel, n.name))
	}
	return nil
}
