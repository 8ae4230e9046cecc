package git

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	branchPrefix = "refs/heads/"
	// markerFile, in a worktree's git directory, says that a sandbox can write
	// the tree.
	markerFile = "berth"
)

// Sandboxed reports whether the checkout is a workspace's tree.
func (r Repo) Sandboxed() bool { return exists(filepath.Join(r.GitDir, markerFile)) }

func (r Repo) reftable() bool { return exists(filepath.Join(r.CommonDir, "reftable")) }

// at returns a runner for one worktree's own refs, which never sees its files.
func at(gitDir string) Runner { return Repo{CommonDir: gitDir}.Shared() }

// branchAt returns the branch that a worktree's HEAD is on, or "".
func (r Repo) branchAt(ctx context.Context, gitDir string) (string, error) {
	ref := strings.TrimPrefix(readLine(filepath.Join(gitDir, "HEAD")), "ref: ")
	if r.reftable() {
		var err error
		ref, err = at(gitDir).Lookup(ctx, "symbolic-ref", "-q", "HEAD")
		if err != nil {
			return "", err
		}
	}
	if branch, ok := strings.CutPrefix(ref, branchPrefix); ok {
		return branch, nil
	}
	return "", nil
}

// suspendedBranch returns the branch that a rebase or bisect will return to.
func suspendedBranch(gitDir string) string {
	for _, name := range []string{"rebase-merge/head-name", "rebase-apply/head-name"} {
		if branch, ok := strings.CutPrefix(readLine(filepath.Join(gitDir, name)), branchPrefix); ok {
			return branch
		}
	}
	return readLine(filepath.Join(gitDir, "BISECT_START"))
}

// linkedTree returns the tree that a linked worktree's git directory names.
func linkedTree(admin string) string {
	link := readLine(filepath.Join(admin, "gitdir"))
	if link == "" {
		return ""
	}
	return filepath.Dir(resolve(admin, link))
}

// mainCheckout returns the repository as seen from its main worktree. Root is
// empty when it is bare.
func (r Repo) mainCheckout(ctx context.Context) (Repo, error) {
	if r.GitDir == r.CommonDir && r.Root != "" {
		return r.Plain(), nil
	}
	main := Repo{CommonDir: r.CommonDir, GitDir: r.CommonDir, Format: r.Format}
	config, err := r.Shared().Config(ctx)
	switch {
	case err != nil || config.Bool("core.bare"):
	case config["core.worktree"] != "":
		main.Root = resolve(r.CommonDir, config["core.worktree"])
	case filepath.Base(r.CommonDir) == ".git":
		main.Root = filepath.Dir(r.CommonDir)
	}
	return main, err
}

// Trusted returns the repository as seen from a checkout that exists and that no
// sandbox can write: its own checkout if that will do, else the main one. It has
// no store.
func (r Repo) Trusted(ctx context.Context) (Repo, error) {
	if r.present() && !r.Sandboxed() {
		return r.Plain(), nil
	}
	main, err := r.mainCheckout(ctx)
	if !main.present() {
		main.Root = ""
	}
	return main, err
}

func (r Repo) present() bool { return exists(r.GitDir) && (r.Root == "" || exists(r.Root)) }

// holders returns the checkouts that have the branch checked out, or are
// rebasing or bisecting it.
func (r Repo) holders(ctx context.Context, branch string) ([]Repo, error) {
	linked, err := os.ReadDir(filepath.Join(r.CommonDir, "worktrees"))
	if ignoreMissing(err) != nil {
		return nil, err
	}
	dirs := []string{r.CommonDir}
	for _, entry := range linked {
		dirs = append(dirs, filepath.Join(r.CommonDir, "worktrees", entry.Name()))
	}
	var holders []Repo
	for _, dir := range dirs {
		holder := Repo{CommonDir: r.CommonDir, GitDir: dir, Root: linkedTree(dir), Format: r.Format}
		if dir != r.CommonDir && holder.Root == "" {
			continue
		}
		current, err := r.branchAt(ctx, dir)
		if err != nil {
			return nil, err
		}
		if current != branch && suspendedBranch(dir) != branch {
			continue
		}
		if dir == r.CommonDir {
			holder, err = r.mainCheckout(ctx)
			if err != nil {
				return nil, err
			}
		}
		if holder.Root != "" {
			holders = append(holders, holder)
		}
	}
	return holders, nil
}

// Uncommitted lists the checkout's staged, modified and untracked paths: those at
// or beneath the given ones, or else all.
func (r Repo) Uncommitted(ctx context.Context, only ...string) ([]string, error) {
	if r.Root == "" {
		return nil, nil
	}
	git, submodules := r.Git(), "none"
	if git.confined.repo != nil { // a sandbox writes the configuration of its nested repositories
		submodules = "all"
	}
	status := []string{
		"status", "--porcelain", "-z", "--no-renames", "--untracked-files=all",
		"--ignore-submodules=" + submodules, "--",
	}
	entries, err := git.WithEnv("GIT_LITERAL_PATHSPECS=1").Fields(ctx, append(status, only...)...)
	var paths []string
	for _, entry := range entries {
		paths = append(paths, strings.TrimSuffix(entry[len("XY "):], "/"))
	}
	return slices.Compact(paths), err
}

// Head returns the commit that a checkout is on; "" on an unborn branch.
func (r Repo) Head(ctx context.Context) (string, error) { return at(r.GitDir).Resolve(ctx, "HEAD") }
