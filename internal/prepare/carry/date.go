package carry

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
	"github.com/berth/berth/internal/base/stamp"
)

var errUnlike = errors.New("the trees differ")

// Date makes the copied results as fresh or as stale as they are in the source.
//
// If the fork's files are the source's present ones, each gets its time there, and
// Date reports true. Otherwise the results may be of other sources, and are moved
// back until none is after latest. A source file that has not changed since
// sameBefore is known to be the fork's. No command may have run in the fork.
func (b *Builds) Date(ctx context.Context, sameBefore, latest time.Time) (alike bool, _ error) {
	if len(b.Copied) == 0 {
		return false, nil
	}
	times, err := b.sourceTimes(ctx, sameBefore)
	if err == nil {
		for name, modified := range times {
			err = errors.Join(err, unix.UtimesNanoAt(unix.AT_FDCWD, filepath.Join(b.To, name),
				[]unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
		}
		return true, err
	}
	var files []string
	for _, dir := range b.Copied {
		_ = fs.WalkDir(os.DirFS(b.To), dir, func(name string, _ fs.DirEntry, _ error) error {
			files = append(files, name)
			return nil
		})
	}
	c := newCopier(ctx, b.From, b.To)
	for _, dir := range b.Copied {
		for dir = path.Dir(dir); dir != "."; dir = path.Dir(dir) {
			c.tracked[dir] = true // which keeps its time
		}
	}
	return false, errors.Join(ctx.Err(), c.backdate(files, latest))
}

// sourceTimes fails unless all of the fork outside the caches is as in the source.
func (b *Builds) sourceTimes(ctx context.Context, sameBefore time.Time) (map[string]unix.Timespec, error) {
	from, err := os.OpenRoot(b.From)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	to, err := os.OpenRoot(b.To)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	caches := map[string]bool{}
	for _, dir := range b.Caches {
		caches[dir] = true
	}
	leftOut := func(name string) bool {
		return caches[name] || path.Base(name) == ".git" || slices.Contains(notBuilds, path.Base(name))
	}
	times := map[string]unix.Timespec{}
	return times, fs.WalkDir(to.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || ctx.Err() != nil:
			return errUnlike
		case leftOut(name) && entry.IsDir():
			return fs.SkipDir
		case leftOut(name):
			return nil
		}
		var st, after unix.Stat_t
		if err := unix.Lstat(filepath.Join(b.From, name), &st); err != nil {
			return err
		}
		times[name] = st.Mtim
		if !sameBefore.IsZero() && stamp.Settled(&st, sameBefore) != 0 {
			return nil
		}
		if !alike(from, to, name, entry.Type(), leftOut) || unix.Lstat(filepath.Join(b.From, name), &after) != nil ||
			stamp.Of(&after) != stamp.Of(&st) {
			return errUnlike
		}
		return nil
	})
}

// alike compares a file's content, a link's target, or what a directory has gained.
func alike(from, to *os.Root, name string, kind fs.FileMode, leftOut func(string) bool) bool {
	switch kind {
	case fs.ModeSymlink:
		theirs, err := from.Readlink(name)
		ours, _ := to.Readlink(name)
		return err == nil && theirs == ours
	case fs.ModeDir:
		names, err := confined.Names(from, name)
		return err == nil && !slices.ContainsFunc(names, func(base string) bool {
			inner := path.Join(name, base)
			if _, err := to.Lstat(inner); err == nil || leftOut(inner) {
				return false
			}
			info, err := from.Lstat(inner)
			return err != nil || info.Mode()&(fs.ModeSocket|fs.ModeNamedPipe) == 0
		})
	}
	theirs, err := contentSum(from, name)
	ours, ourErr := contentSum(to, name)
	return err == nil && ourErr == nil && theirs == ours
}

func contentSum(root *os.Root, name string) (uint64, error) {
	file, info, err := confined.Open(root, name)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	sum := xxhash.New()
	err = copyBytes(sum, file, info.Size())
	return sum.Sum64(), err
}
