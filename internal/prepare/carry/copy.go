package carry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/git"
)

// copyPlan makes a plan's paths in a tree equal to the source's, deletes the
// unwanted ones, and returns the notes and whether it is bound. It skips files whose
// size, mode and time are equal already, and never touches one that the tree
// tracks. It follows no link on either side, so the source may be a sandbox's
// tree; the destination must not be in a sandbox's hands.
func (job Job) copyPlan(ctx context.Context, plan Plan, unwanted []string, to git.Worktree) (done given, err error) {
	c := newCopier(ctx, plan.Root, to.Tree)
	c.home = job.Home
	tracked, err := trackedNear(ctx, to, slices.Concat(plan.Files, plan.Dependencies, unwanted))
	if err != nil {
		return done, err
	}
	for _, name := range tracked {
		for ; name != "." && !c.tracked[name]; name = path.Dir(name) {
			c.tracked[name] = true
		}
	}
	if err := c.drop(unwanted); err != nil {
		return done, err
	}
	if job.Gentle {
		c.group.SetLimit(0)
	}
	for _, name := range plan.Dependencies {
		err = errors.Join(err, c.share(func() error { return c.top(name, c.relocationOf(name)) }))
	}
	for _, name := range plan.Files {
		err = errors.Join(err, c.share(func() error { return c.top(name, nil) }))
	}
	if err := cmp.Or(c.group.Wait(), err); err != nil {
		return done, err
	}
	if err := c.backdate(plan.Files, job.Latest); err != nil {
		return done, err
	}
	slices.Sort(c.unreadable)
	if len(c.unreadable) > 0 {
		done.Notes = append(done.Notes, "some files cannot be read, so they were not carried: "+git.Few(c.unreadable))
	}
	slices.Sort(c.outward)
	if len(c.outward) > 0 {
		done.Notes = append(done.Notes,
			fmt.Sprintf("some carried links lead out of the repository, where the sandbox may not see (%s); "+
				"read under [sandbox] in berth.toml opens a path", git.Few(c.outward)))
	}
	done.Bound = c.bound.Load()
	return done, nil
}

// trackedNear lists at least the tracked files at, above or beneath some paths.
func trackedNear(ctx context.Context, worktree git.Worktree, paths []string) ([]string, error) {
	const mostTops = 100
	tops := make([]string, len(paths))
	for i, name := range paths {
		tops[i], _, _ = strings.Cut(name, "/")
	}
	tops = slices.Compact(slices.Sorted(slices.Values(tops)))
	if len(tops) > mostTops {
		tops = nil
	}
	return Tracked(ctx, worktree, tops)
}

// Tracked lists the tracked files at or beneath some paths, or all if there are none.
func Tracked(ctx context.Context, worktree git.Worktree, paths []string) ([]string, error) {
	args := append([]string{"ls-files", "-z", "--"}, paths...)
	return worktree.Git().WithEnv("GIT_LITERAL_PATHSPECS=1").Fields(ctx, args...)
}

type copier struct {
	// home is [Job.Home].
	home     string
	ctx      context.Context
	group    *errgroup.Group
	from, to string
	// tracked has the destination's tracked files and their directories.
	tracked map[string]bool
	// cannotClone is true once the file system has refused to share blocks.
	cannotClone atomic.Bool
	// bound is true once a file has been given the destination's path.
	bound atomic.Bool

	mu                  sync.Mutex
	unreadable, outward []string
}

func newCopier(ctx context.Context, from, to string) *copier {
	c := &copier{from: from, to: to, tracked: map[string]bool{}}
	c.group, c.ctx = errgroup.WithContext(ctx)
	c.group.SetLimit(2 * runtime.GOMAXPROCS(0))
	return c
}

// share hands work to another goroutine if one is free, and else does it.
func (c *copier) share(work func() error) error {
	if c.group.TryGo(work) {
		return nil
	}
	return work()
}

func (c *copier) drop(names []string) error {
	tree, err := os.OpenRoot(c.to)
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, name := range names {
		if c.tracked[name] {
			continue
		}
		err = errors.Join(err, tree.RemoveAll(name))
		for dir := path.Dir(name); dir != "." && !c.tracked[dir] && tree.Remove(dir) == nil; {
			dir = path.Dir(dir)
		}
	}
	return err
}

func (c *copier) note(list *[]string, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append(*list, name)
}

// pair is one directory, open on both sides.
type pair struct {
	name     string
	from, to *os.File
	// fresh is true when the destination was just made, and so is empty.
	fresh bool
}

func (p pair) close() { _, _ = p.from.Close(), p.to.Close() }

// top copies one of the plan's paths. A nil relocation leaves content alone.
func (c *copier) top(name string, r *relocation) error {
	from, err := os.Open(c.from)
	if err != nil {
		return c.tolerate(name, err)
	}
	to, err := os.Open(c.to)
	if err != nil {
		return errors.Join(err, from.Close())
	}
	dir := pair{from: from, to: to}
	parents := strings.Split(name, "/")
	for _, parent := range parents[:len(parents)-1] {
		inner, err := c.enter(dir, parent)
		dir.close()
		if err != nil {
			return c.tolerate(name, err)
		}
		dir = inner
	}
	defer dir.close()
	return c.entry(dir, path.Base(name), r)
}

// errTracked says that the destination has something of its own at a path.
var errTracked = errors.New("the path is tracked")

// tolerate passes over what vanished or changed kind under the copy, as it may in
// a tree that is in use.
func (c *copier) tolerate(name string, err error) error {
	switch {
	case err == nil, errors.Is(err, errTracked), errors.Is(err, fs.ErrNotExist), confined.NotDir(err):
		return nil
	case errors.Is(err, fs.ErrPermission):
		c.note(&c.unreadable, name)
		return nil
	}
	return fmt.Errorf("carry %s: %w", git.Quote(name), err)
}

// enter opens a subdirectory on both sides, making the destination's.
func (c *copier) enter(outer pair, base string) (inner pair, err error) {
	inner.name = path.Join(outer.name, base)
	inner.from, err = openAt(outer.from, base, unix.O_DIRECTORY, 0)
	if err != nil {
		return inner, err
	}
	var st unix.Stat_t
	err = unix.Fstat(fd(inner.from), &st)
	if err == nil {
		inner.to, inner.fresh, err = c.makeDir(outer, base, permissions(&st)|0o700)
	}
	if err != nil {
		return inner, errors.Join(err, inner.from.Close())
	}
	return inner, nil
}

func (c *copier) makeDir(outer pair, base string, mode uint32) (dir *os.File, fresh bool, err error) {
	err = unix.Mkdirat(fd(outer.to), base, mode)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, false, err
	}
	fresh = err == nil
	dir, err = openAt(outer.to, base, unix.O_DIRECTORY, 0)
	if confined.NotDir(err) {
		if err := c.remove(outer, base); err != nil {
			return nil, false, err
		}
		return c.makeDir(outer, base, mode)
	}
	return dir, fresh, err
}

// remove clears a name in the destination. Every directory above it was opened
// without following a link, so its path is safe to use.
func (c *copier) remove(dir pair, base string) error {
	name := path.Join(dir.name, base)
	if c.tracked[name] {
		return errTracked
	}
	return os.RemoveAll(path.Join(c.to, name))
}

func (c *copier) entry(dir pair, base string, r *relocation) error {
	name := path.Join(dir.name, base)
	var st unix.Stat_t
	err := unix.Fstatat(fd(dir.from), base, &st, unix.AT_SYMLINK_NOFOLLOW)
	switch kind := st.Mode & unix.S_IFMT; {
	case err != nil:
	case kind == unix.S_IFDIR:
		var inner pair
		inner, err = c.enter(dir, base)
		if err == nil {
			return c.share(func() error { return c.fill(inner, r) })
		}
	case c.tracked[name]:
	case kind == unix.S_IFLNK:
		err = c.link(dir, base, r)
	case kind == unix.S_IFREG:
		err = c.file(dir, base, &st, r)
	}
	return c.tolerate(name, err)
}

// fill makes a directory's entries equal on both sides, and closes it.
func (c *copier) fill(dir pair, r *relocation) error {
	defer dir.close()
	names, err := dir.from.Readdirnames(-1)
	if err != nil {
		return c.tolerate(dir.name, err)
	}
	if path.Base(dir.name) == nodeModules {
		// Bundlers keep results here that are full of the checkout's paths.
		names = slices.DeleteFunc(names, func(name string) bool { return name == ".cache" || name == ".vite" })
	}
	if inGitDir(dir.name) {
		names = slices.DeleteFunc(names, func(name string) bool { return name == "git-crypt" }) // its keys
	}
	if !dir.fresh {
		if err := c.prune(dir, names); err != nil {
			return c.tolerate(dir.name, err)
		}
	}
	for _, base := range names {
		if err := errors.Join(c.ctx.Err(), c.entry(dir, base, r)); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) prune(dir pair, wanted []string) error {
	held, err := dir.to.Readdirnames(-1)
	slices.Sort(wanted)
	for _, base := range held {
		if _, ok := slices.BinarySearch(wanted, base); !ok && !c.tracked[path.Join(dir.name, base)] {
			err = errors.Join(err, c.remove(dir, base))
		}
	}
	return err
}

func (c *copier) link(dir pair, base string, r *relocation) error {
	target, err := confined.ReadlinkAt(fd(dir.from), base)
	if err != nil {
		return err
	}
	name := path.Join(dir.name, base)
	target, inside := c.retarget(name, target)
	if !inside && !r.isInterpreter(name) {
		c.note(&c.outward, name)
	}
	if !dir.fresh {
		if held, err := confined.ReadlinkAt(fd(dir.to), base); err == nil && held == target {
			return nil
		}
		if err := c.remove(dir, base); err != nil {
			return err
		}
	}
	return unix.Symlinkat(target, fd(dir.to), base)
}

func (c *copier) file(dir pair, base string, st *unix.Stat_t, r *relocation) error {
	if !dir.fresh {
		var held unix.Stat_t
		err := unix.Fstatat(fd(dir.to), base, &held, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil && held.Mode == st.Mode && held.Size == st.Size && held.Mtim == st.Mtim && held.Nlink == 1 {
			return nil
		}
		if err := c.remove(dir, base); err != nil {
			return err
		}
	}
	source, err := openAt(dir.from, base, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := unix.Fstat(fd(source), st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return err
	}
	var moved []byte
	var changed bool
	if st.Size <= MaxRelocated && r.mayEmbed(path.Join(dir.name, base)) {
		moved, changed, err = r.read(source, st.Size)
		if err != nil {
			return err
		}
	}
	c.bound.CompareAndSwap(false, changed)
	if strip := credentialsIn(dir.name, base, r); strip != nil && st.Size <= MaxRelocated {
		if !changed {
			if moved, err = io.ReadAll(io.NewSectionReader(source, 0, st.Size)); err != nil {
				return err
			}
		}
		clean := strip(string(moved))
		moved, changed = []byte(clean), changed || clean != string(moved)
	}
	if changed {
		// Python compiles a file again only if its size or its whole second differs.
		st.Mtim.Sec++
		err = create(dir.to, base, permissions(st), func(file *os.File) error {
			_, err := file.Write(moved)
			return err
		})
	} else {
		err = c.duplicate(source, dir.to, base, st)
	}
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(fd(dir.to), base, []unix.Timespec{st.Mtim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}
