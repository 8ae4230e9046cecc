package git

import (
	"context"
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
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(filepath.Dir(dir), ".lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return err
	}
	caller.Status(ctx, "fetching %s", filepath.Base(dir))
	var err error
	if exists() {
		err = updateClone(ctx, dir)
	} else {
		err = makeClone(ctx, url, dir)
	}
	return explainFetch(err, url)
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
