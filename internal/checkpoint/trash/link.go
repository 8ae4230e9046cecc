package trash

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/internal/base/confined"
)

// Link makes a directory hold hard links to just what a folder of a tree holds,
// which takes no space for the files and outlasts their deletion. It is cheap
// where the directory has most of them already. A sandbox may be changing the
// tree, and none may see the directory.
func Link(ctx context.Context, root, folder, to string) error {
	from, err := descend(root, folder, openExisting)
	if err != nil {
		return err
	}
	return linkDir(ctx, os.NewFile(uintptr(from), folder), to)
}

// linkDir closes from.
func linkDir(ctx context.Context, from *os.File, to string) error {
	defer from.Close()
	info, err := from.Stat()
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	names, err := from.Readdirnames(-1)
	if err != nil {
		return err
	}
	slices.Sort(names)
	dir, err := keepOnly(to, names)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Chmod(info.Mode() | 0o700); err != nil {
		return err
	}
	for _, name := range names {
		if err := linkEntry(ctx, from, dir, name); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// keepOnly opens a directory, which it makes if need be, and deletes all that is
// not among some sorted names.
func keepOnly(path string, names []string) (*os.File, error) {
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	held, err := dir.Readdirnames(-1)
	for _, name := range held {
		if _, wanted := slices.BinarySearch(names, name); !wanted {
			err = errors.Join(err, os.RemoveAll(filepath.Join(path, name)))
		}
	}
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func linkEntry(ctx context.Context, from, to *os.File, name string) error {
	var st, held unix.Stat_t
	if err := unix.Fstatat(int(from.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		inner, err := confined.OpenDirAt(int(from.Fd()), name)
		if err != nil {
			return err
		}
		return linkDir(ctx, os.NewFile(uintptr(inner), name), filepath.Join(to.Name(), name))
	case unix.S_IFREG, unix.S_IFLNK:
	default:
		return nil
	}
	if unix.Fstatat(int(to.Fd()), name, &held, unix.AT_SYMLINK_NOFOLLOW) == nil {
		if held.Ino == st.Ino {
			return nil
		}
		if err := os.RemoveAll(filepath.Join(to.Name(), name)); err != nil {
			return err
		}
	}
	return unix.Linkat(int(from.Fd()), name, int(to.Fd()), name, 0)
}
