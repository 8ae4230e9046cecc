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
func (w Worktree) Inspect(ctx context.Context) (Status, error) {
	info, err := os.Lstat(w.Tree)
	if ignoreMissing(err) != nil {
		return Status{}, err
	}
	dotGit := filepath.Join(w.Tree, ".git")
	resolved, _ := filepath.EvalSymlinks(dotGit)
	s := Status{
		Missing:      err != nil,
		Unregistered: !w.registered() || err == nil && !info.IsDir(),
		Main:         w.Branch != "" && w.Admin == w.Repo.CommonDir || resolved == w.Repo.CommonDir,
	}
	if s.Unregistered {
		return s, nil
	}
	link := resolve(w.Tree, strings.TrimPrefix(readLine(dotGit), "gitdir: "))
	s.Unlinked = !s.Missing && link != w.Admin && link != w.Private
	lock := filepath.Join(w.Admin, "locked")
	s.Locked, s.Reason = exists(lock), readLine(lock)
	s.Branch, err = w.Repo.branchAt(ctx, w.Admin)
	if err != nil {
		return Status{}, err
	}
	s.Branch = cmp.Or(s.Branch, suspendedBranch(w.Admin))
	return s, nil
}

// Head returns the commit that the worktree is on; "" on an unborn branch.
func (w Worktree) Head(ctx context.Context) (string, error) { return w.AsRepo().Head(ctx) }

// Describe returns the worktrees of an existing linked worktree of the user's and
// of its initialised submodules, as they stand. It takes the branch and the
// base from the worktree rather than from spec, and writes nothing.
func Describe(ctx context.Context, spec WorktreeSpec) ([]Worktree, error) {
	r, err := Discover(ctx, spec.Path)
	if err != nil {
		return nil, err
	}
	dir, err := realDir(spec.Path)
	switch {
	case err != nil:
		return nil, err
	case r.GitDir == r.CommonDir:
		return nil, fault.New(fault.MainWorktree, "%s is the repository's main checkout, which berth never takes over",
			spec.Path).
			WithHint("berth new --dirty NAME starts a workspace from its present state")
	case r.Root != dir:
		return nil, fault.New(fault.Invalid, "%s is not the top of a worktree", spec.Path).
			WithHint("git worktree list shows them")
	case linkedTree(r.GitDir) != dir:
		return nil, fault.New(fault.Unowned, "git has this worktree at %s, not at %s", linkedTree(r.GitDir), dir).
			WithHint("run git worktree repair in it")
	case r.Sandboxed():
		return nil, fault.New(fault.Exists, "%s belongs to a workspace already", spec.Path).
			WithHint("berth ls shows them")
	}
	spec.Branch, err = r.branchAt(ctx, r.GitDir)
	if err != nil {
		return nil, err
	}
	if spec.Branch == "" {
		return nil, fault.New(fault.Mismatched, "%s is not on a branch", spec.Path).
			WithHint("run git switch -c BRANCH in it")
	}
	spec.Path = dir
	return describe(ctx, r, spec)
}

func describe(ctx context.Context, r Repo, spec WorktreeSpec) ([]Worktree, error) {
	// The tree is about to be a sandbox's, so it cannot be the worktree's Repo.
	owner := Repo{CommonDir: r.CommonDir, GitDir: r.CommonDir, Format: r.Format}
	var err error
	if r.GitDir != r.CommonDir {
		owner, err = r.mainCheckout(ctx)
		if err != nil {
			return nil, err
		}
	}
	spec.Base, err = r.Head(ctx)
	if err != nil {
		return nil, err
	}
	w := spec.worktree(owner)
	w.Admin = r.GitDir
	entries, err := r.listTree(ctx, spec.Base)
	if err != nil {
		return nil, err
	}
	worktrees := []Worktree{w}
	for _, dir := range gitlinks(entries) {
		sub := spec.submodule(dir, "")
		checkout, ok := checkoutAt(sub.Path, r.Format)
		// A git directory inside the tree would be the sandbox's to configure.
		if !ok || !isRealDir(sub.Path) || strings.HasPrefix(checkout.CommonDir, spec.Path+"/") {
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
func (w Worktree) Adopt(ctx context.Context) error {
	if err := w.Store().Make(); err != nil {
		return err
	}
	if err := w.Repo.UpdateRefs(ctx, w.keepBase()...); err != nil {
		return err
	}
	return writeFiles(w.Admin, map[string]string{markerFile: ""})
}

// Release hands an adopted worktree back to the user.
func (w Worktree) Release(ctx context.Context) error {
	return errors.Join(w.releaseShown(ctx), removeIfThere(filepath.Join(w.Admin, markerFile)))
}

// Unlock takes git's lock off the worktree, if it has the given reason.
func (w Worktree) Unlock(reason string) error {
	lock := filepath.Join(w.Admin, "locked")
	if readLine(lock) != reason {
		return nil
	}
	return removeIfThere(lock)
}

// SaveStray pins a HEAD that the user has moved off the workspace's branch,
// which no sync follows, with what they have staged on it.
func (w Worktree) SaveStray(ctx context.Context, head string) (State, error) {
	index, err := w.Git().StagedTree(ctx, w.indexFile())
	if err != nil {
		// An index with conflicts makes no tree. Their markers are in the files.
		index, err = w.Repo.TreeOf(ctx, head)
		if err != nil {
			return State{}, err
		}
	}
	err = errors.Join(w.Store().Pin(ctx, "stray/"+head, head), w.Store().Pin(ctx, "stray/"+index, index))
	return State{Worktree: w.Rel, Commit: head, Index: index}, err
}
