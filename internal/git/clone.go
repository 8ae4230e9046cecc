package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/internal/base/caller"
)

// SyncClone makes sure that dir, which has its parent to itself, is a bare clone of a
// URL. With fetch it is brought up to date. The remote's branches
// are under origin/; only the default branch is also a local one,
// which workspaces start from and merge into.
func SyncClone(ctx context.Context, url, dir string, fetch bool) error {
	exists := func() bool {
		_, err := os.Stat(dir)
		return err == nil
	}
	if !fetch && exists() {
		return nil
	}
	lock, err := lockClone(ctx, filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer lock.Close()
	caller.Status(ctx, "fetching %s", filepath.Base(dir))
	if exists() {
		err = updateClone(ctx, dir)
	} else {
		err = makeClone(ctx, url, dir)
	}
	if err != nil {
		return explainFetch(err, url)
	}
	return os.Chtimes(lock.Path(), time.Time{}, time.Now())
}

// cloneLock is the file beside a clone that orders its users. Its time is that of the last fetch.
const cloneLock = ".lock"

// lockClone makes a clone's parent, also if [DiscardClone] takes that away meanwhile.
func lockClone(ctx context.Context, parent string) (*flock.Flock, error) {
	for {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return nil, err
		}
		lock := flock.New(filepath.Join(parent, cloneLock))
		_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
		if err == nil {
			err = checkLinked(lock)
		}
		if err == nil {
			return lock, nil
		}
		_ = lock.Close() // it has nothing to write
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
}

// checkLinked fails with [fs.ErrNotExist] if the file that is locked is no longer at its path.
func checkLinked(lock *flock.Flock) error {
	held, err := lock.Stat()
	if err != nil {
		return err
	}
	now, err := os.Stat(lock.Path())
	if err == nil && !os.SameFile(held, now) {
		return fs.ErrNotExist
	}
	return err
}

// DiscardClone hands discard the parent that was given to [SyncClone], unless that has
// fetched since the given time, or the clone has a worktree or a commit that is not the remote's.
func DiscardClone(ctx context.Context, parent string, since time.Time, discard func(string) error) error {
	lock := flock.New(filepath.Join(parent, cloneLock))
	defer lock.Close()
	if locked, err := lock.TryLock(); !locked {
		return err
	}
	if fetched, err := lock.Stat(); err != nil || fetched.ModTime().After(since) {
		return err
	}
	entries, err := os.ReadDir(parent)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		worktrees, err := os.ReadDir(filepath.Join(dir, "worktrees"))
		if len(worktrees) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		own, err := In(dir).WithEnv("GIT_DIR="+dir).
			Line(ctx, "rev-list", "-1", "--all", "--not", "--remotes=origin", "--tags")
		if err != nil || own != "" {
			return err
		}
	}
	return discard(parent)
}

// makeClone works to the side, so that a crash leaves no half of one.
func makeClone(ctx context.Context, url, dir string) error {
	draft := filepath.Join(filepath.Dir(dir), ".draft")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	err := patient(In(filepath.Dir(dir))).Run(ctx, "clone",
		"--quiet", "--bare", "--single-branch", "--template=", "--origin=origin",
		"--config", "remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*", "--", url, draft)
	if err != nil {
		return err
	}
	if err := updateClone(ctx, draft); err != nil { // a bare clone has no origin/ branches yet
		return err
	}
	return os.Rename(draft, dir)
}

// updateClone only ever fast-forwards the default branch: it may hold merges that
// nobody has pushed yet.
func updateClone(ctx context.Context, dir string) error {
	repo := patient(In(dir))
	if err := repo.Run(ctx, "fetch", "--quiet", "--prune", "--tags", "--no-auto-gc", "origin"); err != nil {
		return err
	}
	head, err := repo.Line(ctx, "symbolic-ref", "HEAD")
	if err != nil {
		return err
	}
	branch := strings.TrimPrefix(head, "refs/heads/")
	upstream := "refs/remotes/origin/" + branch
	if repo.Run(ctx, "fetch", "--quiet", "--no-auto-gc", ".", upstream+":"+head) != nil &&
		repo.Run(ctx, "merge-base", "--is-ancestor", upstream, head) != nil {
		caller.Note(ctx, "berth's own %s of %s cannot be fast-forwarded to origin/%[1]s, and was left as it is",
			branch, filepath.Base(dir))
	}
	return ctx.Err()
}

// patient gives up on an HTTP server that has sent nothing for a minute.
func patient(git Runner) Runner {
	return git.withConfig("http.lowSpeedLimit", "1").withConfig("http.lowSpeedTime", "60")
}
