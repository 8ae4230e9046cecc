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

func hostDir(w git.Worktree) gitdir.Location {
	return gitdir.Location{
		Path: w.Admin, Common: w.Repo.CommonDir, Format: index.Format(w.Repo.Format), Branch: w.BranchRef(),
	}
}

// onHost opens the worktree's real git directory for a change.
func onHost(w git.Worktree, change func(*gitdir.Dir) error) error {
	_, err := gitdir.With(hostDir(w), func(d *gitdir.Dir) (struct{}, error) { return struct{}{}, change(d) })
	return err
}

// worktreeGit also sees the worktree's own HEAD.
func (h *hostSide) worktreeGit() git.Runner {
	return h.Repo.Plain().Shared().Offline().WithEnv("GIT_DIR=" + h.Admin)
}

func (h *hostSide) look(ctx context.Context) (gitdir.Look, error) {
	last := h.Host.Look
	look, err := h.memo.Look(hostDir(h.Worktree), last)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return look, fault.New(fault.Unowned, "the tree is no longer a worktree of %s", h.Repo.CommonDir)
	case err != nil:
		return look, err
	case look.Damage&gitdir.DamagedIndex != 0:
		return look, fmt.Errorf("the index in %s cannot be read", h.Admin)
	case look.Damage == 0:
		return look, nil
	}
	// The refs are not in files, so git has to be asked when its tables change.
	look.Damage = 0
	for _, dir := range []string{h.Admin, h.Repo.CommonDir} {
		tables, _ := os.ReadFile(filepath.Join(dir, "reftable", "tables.list"))
		look.Refs += string(tables)
	}
	look.Head, look.Commit = last.Head, last.Commit
	if look.Refs != "" && look.Refs == last.Refs {
		return look, nil
	}
	look.Head, err = h.worktreeGit().Lookup(ctx, "symbolic-ref", "-q", "HEAD")
	if err != nil {
		return look, err
	}
	look.Commit, err = h.worktreeGit().Resolve(ctx, "HEAD")
	return look, err
}

// refresh brings h.Host up to date, and pins it.
func (h *hostSide) refresh(ctx context.Context) error {
	look, err := h.look(ctx)
	if err != nil {
		return err
	}
	state := h.Host.State
	state.Commit = look.Commit
	if look.IndexDigest != h.Host.Look.IndexDigest {
		ix, err := gitdir.With(hostDir(h.Worktree), (*gitdir.Dir).ReadIndex)
		if err != nil {
			return err
		}
		if digest := ix.Digest(); digest != look.IndexDigest {
			look.IndexStamp, look.IndexDigest = "", digest
		}
		state.Index, state.IndexExtra, err = h.objects.storeIndex(ctx, ix)
		if err != nil {
			return err
		}
	}
	if state != h.Host.State {
		if err := h.objects.pinState(ctx, state); err != nil {
			return err
		}
	}
	h.Host = side{Look: look, State: state}
	h.hideGitlinks()
	return nil
}

// await reads the host's side again once an index.lock that has only just
// appeared is gone: editors take it for a moment all the time.
func (h *hostSide) await(ctx context.Context) error {
	for h.Host.Look.Locked {
		lock, err := os.Lstat(filepath.Join(h.Admin, "index.lock"))
		if err == nil && time.Since(lock.ModTime()).Abs() > time.Second {
			break
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
		if err := h.refresh(ctx); err != nil {
			return err
		}
	}
	return nil
}

// inUse says why the host's side is not berth's to move now, if it is not.
func (h *hostSide) inUse() error {
	switch look := h.Host.Look; {
	case look.Operation != "":
		return fault.New(fault.Busy, "git %s is under way in the tree outside the sandbox", look.Operation).
			WithHint("finish or abort it in %s", h.Tree)
	case h.Branch != "" && look.Head != h.BranchRef():
		return fault.New(fault.Mismatched, "outside the sandbox the tree is not on %s", h.Branch).
			WithHint("git -C %s switch %s", shellword.Quote(h.Tree), shellword.Quote(h.Branch))
	case look.Locked:
		return fault.New(fault.Busy, "git's index.lock exists in %s", h.Admin).
			WithHint("let that git command finish, or delete the file if none is running")
	}
	return nil
}

// ready reads the host's side, and fails unless berth may move it now.
func (h *hostSide) ready(ctx context.Context) error {
	return cmp.Or(h.refresh(ctx), h.await(ctx), h.inUse())
}

// move gives the worktree new content, if it still has that of h.Host. Both sides
// then agree on that content.
func (h *hostSide) move(ctx context.Context, to content) error {
	if err := h.owns(ctx); err != nil {
		return err
	}
	if err := h.objects.publish(ctx, to); err != nil {
		return err
	}
	err := onHost(h.Worktree, func(d *gitdir.Dir) error {
		if to.staged == contentOf(h.Host.State).staged {
			return h.moveHead(ctx, to.Commit)
		}
		ix, err := h.objects.loadIndex(ctx, to.staged)
		if err != nil {
			return err
		}
		ix.HideGitlinks(index.All)
		lock, err := d.LockIndex(ix, h.Host.Look.IndexDigest)
		if err != nil {
			return err
		}
		defer lock.Release()
		if err := h.moveHead(ctx, to.Commit); err != nil {
			return err
		}
		crashpoint.Reach("sync.branch")
		if err := lock.Commit(); err != nil {
			return err
		}
		h.Host.State, h.Host.Look.IndexStamp, h.Host.Look.IndexDigest = to.in(h.Host.State), "", ix.Digest()
		return nil
	})
	if err == nil {
		h.Agreed = to
	}
	return err
}

// moveHead names the workspace's branch outright, and detaches a
// submodule's HEAD, so that it can never move a branch of the user's.
func (h *hostSide) moveHead(ctx context.Context, commit string) error {
	old := h.Host.State.Commit
	if commit == old {
		return nil
	}
	var err error
	if h.Branch != "" {
		err = h.Repo.UpdateRefs(ctx, git.RefUpdate{Name: h.BranchRef(), New: commit, Old: old, Create: old == ""})
	} else {
		err = h.worktreeGit().Run(ctx, "update-ref", "--no-deref", "-m", "berth", "HEAD", commit, old)
	}
	if err == nil {
		h.Host.State.Commit, h.Host.Look.Commit = commit, commit
	}
	return err
}
