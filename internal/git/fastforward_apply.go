package git

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
)

// apply does what git merge --ff-only does, in steps that a journal makes
// recoverable: the files, then the ref, then the index. A failure before the
// ref has moved takes the files back.
func (a *fastForward) apply(ctx context.Context, reason string) error {
	j, err := a.repo.openJournal(ctx)
	if err != nil {
		return err
	}
	defer j.lock.release()
	in := intent{Branch: a.branch, From: a.from, To: a.to, Reason: reason, Diff: a.diff, Arrived: a.arrived}
	if err := j.begin(ctx, in); err != nil {
		return errors.Join(err, j.end())
	}
	if err := a.write(ctx, j, reason); err != nil {
		return a.rollBack(ctx, j, err)
	}
	crashpoint.Reach("merge.advanced")
	if err := os.Rename(j.index(), filepath.Join(a.repo.GitDir, "index")); err != nil {
		return a.rollBack(ctx, j, err)
	}
	return a.finish(ctx, j, reason)
}

// write brings the files, the journal's index and the ref to the new commit.
func (a *fastForward) write(ctx context.Context, j journal, reason string) error {
	err := os.Link(filepath.Join(a.repo.GitDir, "index"), j.index())
	if ignoreMissing(err) != nil {
		return err
	}
	git := a.checkingOut().WithEnv("GIT_INDEX_FILE=" + j.index())
	if len(a.arrived) > 0 {
		if err := git.addToIndex(ctx, a.arrived); err != nil {
			return err
		}
	}
	if err := git.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return err
	}
	if err := j.share(git).Run(ctx, "read-tree", "-m", "-u", a.repo.orEmpty(a.from), a.to); err != nil {
		return err
	}
	crashpoint.Reach("merge.written")
	git = j.share(a.repo.Git())
	if a.branch == "" {
		return git.Run(ctx, "update-ref", "-m", reason, "--no-deref", "HEAD", a.to, a.from)
	}
	if a.from != "" {
		if err := git.Run(ctx, "update-ref", "ORIG_HEAD", a.from); err != nil {
			return err
		}
	}
	return git.Run(ctx, "update-ref", "-m", reason, branchPrefix+a.branch, a.to, a.from)
}

func (a *fastForward) checkingOut() Runner {
	return a.repo.Git().guardingLFS(a.config).keepingLFSPointers()
}

// rollBack recovers from a fast-forward that has just failed. It returns nil if the ref had
// moved after all.
func (a *fastForward) rollBack(ctx context.Context, j journal, cause error) error {
	moved, err := j.recover(ctx, anySize)
	switch {
	case err != nil:
		return fault.New(fault.OutcomeUnknown, "%s is half-way through the merge: %w",
			a.repo.Root, errors.Join(cause, err)).
			WithHint("remove the cause, such as a full disk, and repeat the command before you use git there")
	case moved:
		return nil
	}
	return fault.New(fault.Internal, "%s could not be updated, and is as it was: %w", a.repo.Root, cause).
		WithHint("remove the cause, such as a full disk, then repeat the command")
}

// finish follows the ref and the index with the submodules.
func (a *fastForward) finish(ctx context.Context, j journal, reason string) error {
	if err := j.unlockIndex(); err != nil {
		return err
	}
	for _, dir := range gitlinks(a.after) {
		if err := a.followSubmodule(ctx, dir, reason); err != nil {
			root := Quote(filepath.Join(a.repo.Root, dir))
			caller.Note(ctx, "the submodule at %s was not moved (%v); git submodule update does that", root, err)
		}
	}
	return j.end()
}

// followSubmodule moves a submodule's checkout along with its pointer, where that is
// just as safe. Left behind, it would show as a change that undoes the merge.
func (a *fastForward) followSubmodule(ctx context.Context, dir, reason string) error {
	checkout, ok := checkoutAt(filepath.Join(a.repo.Root, dir), a.repo.Format)
	if !ok {
		return nil
	}
	repo := userCheckout{checkout}
	if err := repo.recoverFastForward(ctx); err != nil {
		return err
	}
	sub := fastForward{repo: repo, from: a.before[dir].object, to: a.after[dir].object}
	head, err := repo.Head(ctx)
	if err != nil || head == sub.to {
		return err
	}
	if head != sub.from {
		return errors.New("it is at another commit")
	}
	if sub.check(ctx) != nil {
		return errors.New("it is in use, has changes or lacks the commit")
	}
	return sub.apply(ctx, reason)
}
