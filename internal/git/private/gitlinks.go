package private

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/gitdir"
)

// The user's git status would enter the folder of each gitlink in the host's
// index, and run what the configuration of the repository there names. A sandbox
// can put a repository of its own in any of them at any moment, also in that of a
// real submodule. So on the host all gitlinks are hidden, for as long as berth
// has the tree.

// hideGitlinks hides the gitlinks that the user's git has written since the last time.
// It fails only while that git is at work, and the next sync tries again.
func (h *hostSide) hideGitlinks() {
	if stamp := h.Host.Look.IndexStamp; stamp != h.hiddenAt && HideGitlinks(h.Worktree) == nil {
		h.hiddenAt = stamp
	}
}

// GitlinksHidden reports whether [HideGitlinks] has nothing to do. It changes nothing.
func GitlinksHidden(w git.Worktree) (bool, error) {
	return gitdir.With(hostDir(w), (*gitdir.Dir).GitlinksHidden)
}

// HideGitlinks keeps the host's git out of the worktree's gitlinks. A [Syncer] does that
// itself, and none may be at work.
func HideGitlinks(w git.Worktree) error { return onHost(w, (*gitdir.Dir).HideGitlinks) }

// ExposeGitlinks is for a tree that goes back to the user, when no sandbox has it any
// more. A gitlink stays hidden if its folder has a .git that is not a worktree's.
func ExposeGitlinks(worktrees []git.Worktree) error {
	var errs []error
	for _, w := range worktrees {
		foreign := func(path string) bool { return foreignRepository(filepath.Join(w.Tree, path), worktrees) }
		err := onHost(w, func(d *gitdir.Dir) error {
			d.FreeIndex()
			return d.HideOnly(foreign)
		})
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func foreignRepository(dir string, worktrees []git.Worktree) bool {
	const longest = 8 << 10
	dotGit := filepath.Join(dir, ".git")
	info, err := os.Lstat(dotGit)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	if !info.Mode().IsRegular() || info.Size() > longest {
		return true
	}
	content, _ := os.ReadFile(dotGit) // an unreadable one names no worktree
	target, isLink := strings.CutPrefix(strings.TrimRight(string(content), "\r\n"), "gitdir: ")
	if !filepath.IsAbs(target) {
		target = dir + "/" + target
	}
	target, err = filepath.EvalSymlinks(target)
	return !isLink || err != nil ||
		!slices.ContainsFunc(worktrees, func(w git.Worktree) bool { return w.Admin == target })
}

// holdIndex keeps the user's git status from running a hook of the sandbox's.
// That command saves the index if it can lock it, and then runs the hooks for
// post-index-change. So while the tree has such a hook that the user's checkout
// does not, berth leaves a lock of its own, which its next look clears.
func (h *hostSide) holdIndex(ctx context.Context) {
	at := slices.IndexFunc(h.Sources.IndexHooks, h.UnlikeCheckout)
	if at < 0 {
		h.HeldFor = ""
		return
	}
	hook := h.Sources.IndexHooks[at]
	// This fails only while the user's git has the lock.
	if onHost(h.Worktree, (*gitdir.Dir).HoldIndex) == nil && hook != h.HeldFor {
		h.HeldFor = hook
		caller.Note(ctx, "%s is not as in your checkout, and your own git status in the tree would run it; "+
			"until it is, berth holds index.lock there, so stage and commit inside the workspace",
			git.Quote(filepath.Join(h.Rel, hook)))
	}
}
