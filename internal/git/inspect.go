package git

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
)

// Status is what the host's git knows of a worktree.
type Status struct {
	// Missing is true when nothing is at the tree's path.
	Missing bool
	// Unregistered is true when git has no worktree there, or when what is
	// there is not a directory. The fields below Main are then empty.
	Unregistered bool
	// Main is true when the tree is a repository's main checkout.
	Main bool
	// Unlinked is true when the tree's .git names neither Admin nor Private:
	// the directory was replaced, or a sandbox without mounts changed the file.
	Unlinked bool
	// Locked is git's worktree lock, and Reason its text.
	Locked bool
	Reason string
	// Branch is the one that HEAD is on, or that a rebase or bisect will
	// return to; empty when detached.
	Branch string
}

// Inspect reads the worktree's status. Git never looks at the tree for it.
func (u Worktree) Inspect(ctx context.Context) (Status, error) {
	info, err := os.Lstat(u.Tree)
	if ignoreMissing(err) != nil {
		return Status{}, err
	}
	dotGit := filepath.Join(u.Tree, ".git")
	resolved, _ := filepath.EvalSymlinks(dotGit)
	s := Status{
		Missing:      err != nil,
		Unregistered: !u.registered() || err == nil && !info.IsDir(),
		Main:         u.Branch != "" && u.Admin == u.Repo.CommonDir || resolved == u.Repo.CommonDir,
	}
	if s.Unregistered {
		return s, nil
	}
	link := resolve(u.Tree, strings.TrimPrefix(readLine(dotGit), "gitdir: "))
	s.Unlinked = !s.Missing && link != u.Admin && link != u.Private
	lock := filepath.Join(u.Admin, "locked")
	s.Locked, s.Reason = exists(lock), readLine(lock)
	s.Branch, err = u.Repo.branchAt(ctx, u.Admin)
	if err != nil {
		return Status{}, err
	}
	s.Branch = cmp.Or(s.Branch, suspendedBranch(u.Admin))
	return s, nil
}

// Head returns the commit that the worktree is on; "" on an unborn branch.
func (u Worktree) Head(ctx context.Context) (string, error) { return u.AsRepo().Head(ctx) }

// Describe returns the worktrees of an existing linked worktree of the user's and
// of its initialised submodules, as they stand. It takes the branch and the
// base from the worktree rather than from w, and writes nothing.
func Describe(ctx context.Context, w WorktreeSpec) ([]Worktree, error) {
	r, err := Discover(ctx, w.Path)
	if err != nil {
		return nil, err
	}
	dir, err := realDir(w.Path)
	switch {
	case err != nil:
		return nil, err
	case r.GitDir == r.CommonDir:
		return nil, fault.New(fault.MainWorktree, "%s is the repository's main checkout, which berth never takes over",
			w.Path).
			WithHint("berth new --dirty NAME starts a workspace from its present state")
	case r.Root != dir:
		return nil, fault.New(fault.Invalid, "%s is not the top of a worktree", w.Path).
			WithHint("git worktree list shows them")
	case linkedTree(r.GitDir) != dir:
		return nil, fault.New(fault.Unowned, "git has this worktree at %s, not at %s", linkedTree(r.GitDir), dir).
			WithHint("run git worktree repair in it")
	case r.Sandboxed():
		return nil, fault.New(fault.Exists, "%s belongs to a workspace already", w.Path).WithHint("berth ls shows them")
	}
	w.Branch, err = r.branchAt(ctx, r.GitDir)
	if err != nil {
		return nil, err
	}
	if w.Branch == "" {
		return nil, fault.New(fault.Mismatched, "%s is not on a branch", w.Path).
			WithHint("run git switch -c BRANCH in it")
	}
	w.Path = dir
	return describe(ctx, r, w)
}

func describe(ctx context.Context, r Repo, w WorktreeSpec) ([]Worktree, error) {
	// The tree is about to be a sandbox's, so it cannot be the worktree's Repo.
	owner := Repo{CommonDir: r.CommonDir, GitDir: r.CommonDir, Format: r.Format}
	var err error
	if r.GitDir != r.CommonDir {
		owner, err = r.mainCheckout(ctx)
		if err != nil {
			return nil, err
		}
	}
	w.Base, err = r.Head(ctx)
	if err != nil {
		return nil, err
	}
	u := w.worktree(owner)
	u.Admin = r.GitDir
	entries, err := r.listTree(ctx, w.Base)
	if err != nil {
		return nil, err
	}
	worktrees := []Worktree{u}
	for _, dir := range gitlinks(entries) {
		sub := w.submodule(dir, "")
		checkout, ok := checkoutAt(sub.Path, r.Format)
		// A git directory inside the tree would be the sandbox's to configure.
		if !ok || !isRealDir(sub.Path) || strings.HasPrefix(checkout.CommonDir, w.Path+"/") {
			continue
		}
		inner, err := describe(ctx, checkout, sub)
		if err != nil {
			return nil, err
		}
		worktrees = append(worktrees, inner...)
	}
	return worktrees, nil
}

// Adopt makes the store of a described worktree, gives its base a keep ref, and marks its tree as
// one that a sandbox can write.
func (u Worktree) Adopt(ctx context.Context) error {
	if err := u.Store().Make(); err != nil {
		return err
	}
	if err := u.Repo.UpdateRefs(ctx, u.keepBase()...); err != nil {
		return err
	}
	return writeFiles(u.Admin, map[string]string{markerFile: ""})
}

// Release hands an adopted worktree back to the user.
func (u Worktree) Release(ctx context.Context) error {
	return errors.Join(u.releaseShown(ctx), removeIfThere(filepath.Join(u.Admin, markerFile)))
}

// Unlock takes git's lock off the worktree, if it has the given reason.
func (u Worktree) Unlock(reason string) error {
	lock := filepath.Join(u.Admin, "locked")
	if readLine(lock) != reason {
		return nil
	}
	return removeIfThere(lock)
}

// SaveStray pins a HEAD that the user has moved off the workspace's branch,
// which no sync follows, with what they have staged on it.
func (u Worktree) SaveStray(ctx context.Context, head string) (State, error) {
	index, err := u.Git().StagedTree(ctx, u.indexFile())
	if err != nil {
		// An index with conflicts makes no tree. Their markers are in the files.
		index, err = u.Repo.TreeOf(ctx, head)
		if err != nil {
			return State{}, err
		}
	}
	err = errors.Join(u.Store().Pin(ctx, "stray/"+head, head), u.Store().Pin(ctx, "stray/"+index, index))
	return State{Worktree: u.Rel, Commit: head, Index: index}, err
}
