package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// Discover finds the repository that contains a directory of the user's. For a
// directory inside a workspace, use [Worktree.AsRepo] instead.
func Discover(ctx context.Context, dir string) (Repo, error) {
	dir, err := realDir(dir)
	if err != nil {
		return Repo{}, err
	}
	if _, err := installed(ctx); err != nil {
		return Repo{}, err
	}
	out, err := In(dir).Line(ctx, "rev-parse", "--show-object-format", "--is-inside-work-tree",
		"--path-format=absolute", "--git-common-dir", "--git-dir", "--show-cdup")
	if failed, ok := errors.AsType[*Error](err); ok {
		return Repo{}, fault.New(fault.Invalid, "%s is not in a git repository that can be used (%s)",
			dir, strings.TrimPrefix(failed.Stderr, "fatal: ")).
			WithHint("run berth inside a repository, name one with -C DIR, or start one with git init")
	} else if err != nil {
		return Repo{}, err
	}
	lines := strings.Split(out, "\n")
	if len(lines) < 4 || len(lines) > 5 || !filepath.IsAbs(lines[3]) {
		return Repo{}, fault.New(fault.Invalid, "the path of the repository at %q has a line break in it", dir).
			WithHint("rename the directory: git cannot link a worktree to it")
	}
	r := Repo{Format: lines[0], CommonDir: lines[2], GitDir: lines[3]}
	if lines[1] == "true" {
		r.Root = filepath.Join(dir, lines[len(lines)-1])
	}
	return r, nil
}

// recentGits maps the stamps of the programs that [Version] has accepted to
// their versions.
var recentGits sync.Map

// installed is [Version], which it asks once for each program.
func installed(ctx context.Context) (string, error) {
	program, err := lookPath(caller.Env(ctx).Get("PATH"))
	if err != nil {
		return "", err
	}
	stamp := stampFiles(program)
	if version, known := recentGits.Load(stamp); known {
		return version.(string), nil
	}
	version, err := Version(ctx)
	if err == nil && stamp != "" {
		recentGits.Store(stamp, version)
	}
	return version, err
}

// Version returns the version of the caller's git, and fails if it is too old.
func Version(ctx context.Context) (string, error) {
	out, err := In("/").Line(ctx, "version")
	if err != nil {
		return "", err
	}
	var major, minor int
	_, err = fmt.Sscanf(out, "git version %d.%d", &major, &minor)
	if err != nil || major < 2 || major == 2 && minor < 39 {
		return "", fault.New(fault.Invalid, "berth needs git 2.39 or later, and found %q", out).
			WithHint("put a newer git first on PATH")
	}
	return strings.TrimPrefix(out, "git version "), nil
}

func realDir(dir string) (string, error) {
	resolved, err := filepath.Abs(dir)
	if err == nil {
		// The trailing dot makes a file an error.
		resolved, err = filepath.EvalSymlinks(resolved + "/.")
	}
	if err != nil {
		return "", fault.New(fault.Invalid, "%s is not a directory that can be used: %w", dir, err).
			WithHint("name a directory inside a git repository")
	}
	return resolved, nil
}

// CommonDir returns the CommonDir that [Discover] would, without starting git
// in the ordinary layouts.
func CommonDir(ctx context.Context, dir string) (string, error) {
	dir, err := realDir(dir)
	if err != nil {
		return "", err
	}
	for at := dir; caller.Env(ctx).Get("GIT_CEILING_DIRECTORIES") == ""; at = filepath.Dir(at) {
		if r, ok := checkoutAt(at, ""); ok {
			return r.CommonDir, nil
		}
		if common, ok := commonOf(at); ok {
			return common, nil
		}
		if exists(filepath.Join(at, ".git")) || at == filepath.Dir(at) {
			break
		}
	}
	r, err := Discover(ctx, dir)
	return r.CommonDir, err
}

// checkoutAt follows root/.git, which is a directory or a file that names one, to a
// repository whose object format the caller knows.
func checkoutAt(root, format string) (_ Repo, ok bool) {
	gitDir := filepath.Join(root, ".git")
	if target, isLink := strings.CutPrefix(readLine(gitDir), "gitdir: "); isLink {
		gitDir = resolve(root, target)
	}
	gitDir, err := filepath.EvalSymlinks(gitDir)
	if err != nil {
		return Repo{}, false
	}
	common, ok := commonOf(gitDir)
	return Repo{CommonDir: common, GitDir: gitDir, Root: root, Format: format}, ok
}

// commonOf recognises a git directory as gitrepository-layout(5) describes it.
func commonOf(gitDir string) (string, bool) {
	if !exists(filepath.Join(gitDir, "HEAD")) {
		return "", false
	}
	common, err := filepath.EvalSymlinks(resolve(gitDir, readLine(filepath.Join(gitDir, "commondir"))))
	return common, err == nil && exists(filepath.Join(common, "objects")) && exists(filepath.Join(common, "refs"))
}

// AsRepo returns the worktree's repository as seen from the worktree's own tree,
// without consulting the tree.
func (w Worktree) AsRepo() Repo {
	return Repo{CommonDir: w.Repo.CommonDir, GitDir: w.Admin, Root: w.Tree, Format: w.Repo.Format}
}

// EmptyTree returns the id of the tree with no entries, which git always has.
func (r Repo) EmptyTree() string {
	if r.Format == "sha256" {
		return "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
	}
	return "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
}

// orEmpty lets the empty tree stand for the commit of an unborn branch.
func (r Repo) orEmpty(commit string) string { return cmp.Or(commit, r.EmptyTree()) }

func (r Repo) nullID() string { return strings.Repeat("0", len(r.EmptyTree())) }

// readLine returns one of git's one-line files, or "" when there is none.
func readLine(path string) string {
	const longest = 8 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > longest {
		return ""
	}
	content, _ := os.ReadFile(path)
	return strings.TrimRight(string(content), "\r\n")
}

func resolve(base, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func removeIfThere(path string) error { return ignoreMissing(os.Remove(path)) }

// ignoreMissing drops the error that says that a file does not exist.
func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
