package access

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
)

// syncClone makes sure that dir is a bare clone of a repository. The remote's
// branches are under origin/; only the default branch is also a local one,
// which workspaces start from and merge into.
func syncClone(ctx context.Context, r Repository, dir string, fetch bool) error {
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
	caller.Status(ctx, "fetching %s", r.Name)
	var err error
	if exists() {
		err = update(ctx, r, dir)
	} else {
		err = clone(ctx, r, dir)
	}
	if fault.Is(err, fault.Internal) {
		return fault.New(fault.Internal, "the server cannot fetch %s, so no workspace was made: %w", r.Name, err).
			WithHint("check that the server's account can run git ls-remote %s", shellword.Quote(r.URL))
	}
	return err
}

// clone works to the side, so that a crash leaves no half of one.
func clone(ctx context.Context, r Repository, dir string) error {
	draft := filepath.Join(filepath.Dir(dir), ".draft")
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	err := git.In(filepath.Dir(dir)).Run(ctx, "clone",
		"--quiet", "--bare", "--single-branch", "--template=", "--origin=origin",
		"--config", "remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*", "--", r.URL, draft)
	if err != nil {
		return err
	}
	if err := update(ctx, r, draft); err != nil { // a bare clone has no origin/ branches yet
		return err
	}
	return os.Rename(draft, dir)
}

// update only ever fast-forwards the default branch: it may hold merges that
// nobody has pushed yet.
func update(ctx context.Context, r Repository, dir string) error {
	repo := git.In(dir)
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
		caller.Note(ctx, "the server's %s of %s cannot be fast-forwarded to origin/%[1]s, and was left as it is",
			branch, r.Name)
	}
	return ctx.Err()
}
