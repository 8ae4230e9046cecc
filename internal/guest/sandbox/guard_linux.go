package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// guard keeps a policy's guarded paths as they are. Commands have no
// capabilities, so a path without write permission cannot be written; the broker
// refuses to give that permission back, and to remove or rename the path.
type guard struct {
	// mu is held for each call that the broker makes, so that no other call can
	// move a file between its check and its use.
	mu      sync.Mutex
	paths   []Guarded
	parents []string
}

// protect takes write permission from the guarded paths. It comes before each
// command, since the guest may have written one anew.
func (g *guard) protect() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, path := range g.paths {
		if err := skipAbsent(path.protect()); err != nil {
			return fmt.Errorf("guarding %s: %w", path.Path, err)
		}
	}
	return nil
}

func (g Guarded) protect() error {
	dir, err := openExact(unix.AT_FDCWD, filepath.Dir(g.Path))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	path := descriptorPath(dir) + "/" + filepath.Base(g.Path)
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return g.create(path)
	case info.Mode()&0o222 == 0:
		return nil
	case g.Kind != GuardEmptyDir && info.Mode().IsRegular():
		return os.Chmod(path, 0o444)
	}
	// What was put here while nothing guarded it is set aside, unless it is empty.
	if unix.Rmdir(path) != nil {
		if err := os.Rename(path, path+"-"+strings.ToLower(rand.Text()[:6])); err != nil {
			return err
		}
	}
	return g.create(path)
}

func (g Guarded) create(path string) error {
	switch g.Kind {
	case GuardEmptyDir:
		return os.Mkdir(path, 0o555)
	case GuardPlaceholder:
		return createReadOnly(path, []byte(g.Blank))
	default:
		return nil
	}
}

// createReadOnly makes a file that no command can have open for writing.
func createReadOnly(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// guards reports whether a file is a guarded one, under whichever of its names.
func (g *guard) guards(file *unix.Stat_t) bool {
	return file.Mode&0o222 == 0 && slices.ContainsFunc(g.paths, func(guarded Guarded) bool {
		var st unix.Stat_t
		return unix.Lstat(guarded.Path, &st) == nil && inodeOf(&st) == inodeOf(file)
	})
}

// immovable reports whether a path must not be removed, renamed or replaced. Some
// file systems ignore case.
func (g *guard) immovable(path string) bool {
	return slices.ContainsFunc(g.paths, func(guarded Guarded) bool { return strings.EqualFold(guarded.Path, path) }) ||
		slices.ContainsFunc(g.parents, func(dir string) bool { return strings.EqualFold(dir, path) })
}

func (g *guard) isGitConfig(path string) bool {
	return slices.Contains(g.paths, Guarded{Path: path, Kind: GuardGitConfig})
}

// replaceGitConfig finishes git's rename of a new configuration over the old, if
// what it adds is harmless. A copy goes in place, since the caller may still have
// its own file open.
func replaceGitConfig(from, to string) error {
	proposed, err := readSmallFile(from)
	if err != nil {
		return err
	}
	present, err := readSmallFile(to)
	if err != nil {
		return err
	}
	if !addsOnlyHarmless(string(present), string(proposed)) {
		return unix.EPERM
	}
	next := to + ".checked"
	_ = unix.Unlink(next) // if something stays there, creating it fails
	if err := createReadOnly(next, proposed); err != nil {
		return err
	}
	if err := unix.Rename(next, to); err != nil {
		return err
	}
	return unix.Unlink(from)
}

func readSmallFile(path string) ([]byte, error) {
	const most = 4 << 20
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > most {
		return nil, unix.EPERM
	}
	return io.ReadAll(io.LimitReader(file, most))
}
