package private

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
	"github.com/berth/berth/internal/tree/index"
)

// hostSide reads and moves the worktree's real git directory, which the user's git
// may be using too.
type hostSide struct {
	*worktree
	objects *objectStore
	memo    gitdir.Memo
	// hiddenAt is the stamp of the index when its gitlinks were last hidden.
	hiddenAt string
}

func hostDir(u git.Worktree) gitdir.Location {
	return gitdir.Location{
		Path: u.Admin, Common: u.Repo.CommonDir, Format: index.Format(u.Repo.Format), Branch: u.BranchRef(),
	}
}

// onHost opens the worktree's real git directory for a change.
func onHost(u git.Worktree, change func(*gitdir.Dir) error) error {
	_, err := gitdir.With(hostDir(u), func(d *gitdir.Dir) (struct{}, error) { return struct{}{}, change(d) })
	return err
}

// worktreeGit also sees the worktree's own HEAD.
func (u *hostSide) worktreeGit() git.Runner {
	return u.Repo.Plain().Shared().Offline().WithEnv("GIT_DIR=" + u.Admin)
}

func (u *hostSide) look(ctx context.Context) (gitdir.Look, error) {
	last := u.Host.Look
	look, err := u.memo.Look(hostDir(u.Worktree), last)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return look, fault.New(fault.Unowned, "the tree is no longer a worktree of %s", u.Repo.CommonDir)
	case err != nil:
		return look, err
	case look.Damage&gitdir.DamagedIndex != 0:
		return look, fmt.Errorf("the index in %s cannot be read", u.Admin)
	case look.Damage == 0:
		return look, nil
	}
	// The refs are not in files, so git has to be asked when its tables change.
	look.Damage = 0
	for _, dir := range []string{u.Admin, u.Repo.CommonDir} {
		tables, _ := os.ReadFile(filepath.Join(dir, "reftable", "tables.list"))
		look.Refs += string(tables)
	}
	look.Head, look.Commit = last.Head, last.Commit
	if look.Refs != "" && look.Refs == last.Refs {
		return look, nil
	}
	look.Head, err = u.worktreeGit().Lookup(ctx, "symbolic-ref", "-q", "HEAD")
	if err != nil {
		return look, err
	}
	look.Commit, err = u.worktreeGit().Resolve(ctx, "HEAD")
	return look, err
}

// refresh brings u.Host up to date, and pins it.
func (u *hostSide) refresh(ctx context.Context) error {
	look, err := u.look(ctx)
	if err != nil {
		return err
	}
	state := u.Host.State
	state.Commit = look.Commit
	if look.IndexDigest != u.Host.Look.IndexDigest {
		ix, err := gitdir.With(hostDir(u.Worktree), (*gitdir.Dir).ReadIndex)
		if err != nil {
			return err
		}
		if digest := ix.Digest(); digest != look.IndexDigest {
			look.IndexStamp, look.IndexDigest = "", digest
		}
		state.Index, state.IndexExtra, err = u.objects.storeIndex(ctx, ix)
		if err != nil {
			return err
		}
	}
	if state != u.Host.State {
		if err := u.objects.pinState(ctx, state); err != nil {
			return err
		}
	}
	u.Host = side{Look: look, State: state}
	u.hideGitlinks()
	return nil
}

// await reads the host's side again once an index.lock that has only just
// appeared is gone: editors take it for a moment all the time.
func (u *hostSide) await(ctx context.Context) error {
	for u.Host.Look.Locked {
		lock, err := os.Lstat(filepath.Join(u.Admin, "index.lock"))
		if err == nil && time.Since(lock.ModTime()).Abs() > time.Second {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
		if err := u.refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

// inUse says why the host's side is not berth's to move now, if it is not.
func (u *hostSide) inUse() error {
	switch look := u.Host.Look; {
	case look.Operation != "":
		return fault.New(fault.Busy, "git %s is under way in the tree outside the sandbox", look.Operation).
			WithHint("finish or abort it in %s", u.Tree)
	case u.Branch != "" && look.Head != u.BranchRef():
		return fault.New(fault.Mismatched, "outside the sandbox the tree is not on %s", u.Branch).
			WithHint("git -C %s switch %s", shellword.Quote(u.Tree), shellword.Quote(u.Branch))
	case look.Locked:
		return fault.New(fault.Busy, "git's index.lock exists in %s", u.Admin).
			WithHint("let that git command finish, or delete the file if none is running")
	}
	return nil
}

// ready reads the host's side, and fails unless berth may move it now.
func (u *hostSide) ready(ctx context.Context) error {
	return cmp.Or(u.refresh(ctx), u.await(ctx), u.inUse())
}

// move gives the worktree new content, if it still has that of u.Host. Both sides
// then agree on that content.
func (u *hostSide) move(ctx context.Context, to content) error {
	if err := u.owns(ctx); err != nil {
		return err
	}
	if err := u.objects.publish(ctx, to); err != nil {
		return err
	}
	err := onHost(u.Worktree, func(d *gitdir.Dir) error {
		if to.staged == contentOf(u.Host.State).staged {
			return u.moveHead(ctx, to.Commit)
		}
		ix, err := u.objects.loadIndex(ctx, to.staged)
		if err != nil {
			return err
		}
		ix.HideGitlinks(index.All)
		lock, err := d.LockIndex(ix, u.Host.Look.IndexDigest)
		if err != nil {
			return err
		}
		defer lock.Release()
		if err := u.moveHead(ctx, to.Commit); err != nil {
			return err
		}
		crashpoint.Reach("sync.branch")
		if err := lock.Commit(); err != nil {
			return err
		}
		u.Host.State, u.Host.Look.IndexStamp, u.Host.Look.IndexDigest = to.in(u.Host.State), "", ix.Digest()
		return nil
	})
	if err == nil {
		u.Agreed = to
	}
	return err
}

// moveHead names the workspace's branch outright, and detaches a
// submodule's HEAD, so that it can never move a branch of the user's.
func (u *hostSide) moveHead(ctx context.Context, commit string) error {
	old := u.Host.State.Commit
	if commit == old {
		return nil
	}
	var err error
	if u.Branch != "" {
		err = u.Repo.UpdateRefs(ctx, git.RefUpdate{Name: u.BranchRef(), New: commit, Old: old, Create: old == ""})
	} else {
		err = u.worktreeGit().Run(ctx, "update-ref", "--no-deref", "-m", "berth", "HEAD", commit, old)
	}
	if err == nil {
		u.Host.State.Commit, u.Host.Look.Commit = commit, commit
	}
	return err
}
