// Package hostfs is what the built-in providers do alike with the host's files:
// keeping their own state, and showing paths to a sandbox.
package hostfs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
)

// LockFile is the name of the file that [Lock] makes.
const LockFile = "lock"

// StateDir is where a provider keeps its own files for a workspace.
func StateDir(at provider.Place) string { return filepath.Join(at.Dir, "provider") }

// Lock makes a directory if it is missing, and waits to have it alone.
func Lock(ctx context.Context, dir string) (unlock func(), err error) {
	err = os.MkdirAll(dir, 0o700)
	if err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, LockFile))
	_, err = lock.TryLockContext(ctx, 5*time.Millisecond)
	return func() { _ = lock.Unlock() }, err
}

// IsReal reports whether a path is absolute, exists and has no symbolic link in it.
func IsReal(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && resolved == path && filepath.IsAbs(path)
}

// GitFile is the content of a .git file that leads to a directory.
func GitFile(dir string) string { return "gitdir: " + dir + "\n" }

// Passwd returns the text of /etc/passwd with a user first, in place of any
// other of that name. Java, ssh and others ask it for the home, and ignore HOME.
func Passwd(old, name string, uid, gid int, home string) string {
	return withEntry(old, name, fmt.Sprintf("x:%d:%d::%s:/bin/sh", uid, gid, home))
}

// Group is [Passwd] for /etc/group.
func Group(old, name string, gid int) string { return withEntry(old, name, fmt.Sprintf("x:%d:", gid)) }

func withEntry(old, name, fields string) string {
	text := name + ":" + fields + "\n"
	for line := range strings.Lines(old) {
		if !strings.HasPrefix(line, name+":") {
			text += line
		}
	}
	return text
}

// NotReal is the error for a path of the workspace's own that fails [IsReal].
func NotReal(path string) error {
	return fault.New(fault.Invalid, "the sandbox's path %s is missing, or has a symbolic link in it", path)
}

// TooWide refuses to share the root, or one of the kernel's file systems.
func TooWide(path string) error {
	return fault.New(fault.Invalid, "%s cannot be shared with a sandbox", path).
		WithHint("name the directories of files that are needed")
}

// OffLimits refuses to share a path that the spec hides.
func OffLimits(path string) error {
	return fault.New(fault.Denied,
		"%s cannot be shared with a sandbox: it belongs to your repository or to berth's own state", path).
		WithHint("list the file under carry in berth.toml to have it copied in")
}
