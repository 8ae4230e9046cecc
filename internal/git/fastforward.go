package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
)

// userCheckout is a checkout that the user may be working in at any moment.
type userCheckout struct{ Repo }

// fastForward moves one to another commit, with its files and index.
type fastForward struct {
	repo userCheckout
	// branch is empty for a submodule, whose HEAD moves by itself.
	branch   string
	from, to string

	// diff is git's raw diff from one to the other. Before and after hold the
	// paths that differ, on the side that has them.
	diff          []string
	before, after map[string]entry
	// arrived are files that the user has already given their new content.
	arrived []string
	config  Config
}

// check refuses if anything of the user's is in the way, ignored or not.
func (a *fastForward) check(ctx context.Context) error {
	err := a.checkIdle(ctx)
	if err != nil {
		return err
	}
	a.config, err = a.repo.Git().Config(ctx)
	if err != nil {
		return err
	}
	a.diff, err = a.repo.rawDiff(ctx, "diff-tree", "-r", a.repo.orEmpty(a.from), a.to)
	if err != nil {
		return err
	}
	a.before, a.after = sides(a.diff)
	present, blocked, err := a.inspect()
	if err != nil {
		return err
	}
	disk, err := a.hash(ctx, present)
	if err != nil {
		return err
	}
	for _, name := range present {
		switch disk[name] {
		case a.before[name]:
		case a.after[name]:
			a.arrived = append(a.arrived, name)
		default:
			blocked = append(blocked, name)
		}
	}
	diff, err := a.repo.rawDiff(ctx, "diff-index", "--cached", a.repo.orEmpty(a.from))
	if err != nil {
		return err
	}
	unstaged, staged := sides(diff)
	for _, side := range []map[string]entry{unstaged, staged} {
		for name := range side {
			if a.before[name] != a.after[name] && staged[name] != a.after[name] {
				blocked = append(blocked, name)
			}
		}
	}
	if len(blocked) == 0 {
		return nil
	}
	slices.Sort(blocked)
	return fault.New(fault.Dirty, "the merge would overwrite local files in %s (%s); nothing was merged",
		a.repo.Root, Few(slices.Compact(blocked))).
		WithHint("commit them or move them away, then repeat the command")
}

func (a *fastForward) checkIdle(ctx context.Context) error {
	root := a.repo.Root
	if a.repo.Sandboxed() {
		return fault.New(fault.Busy, "%s belongs to another workspace, at %s; nothing was merged", a.branch, root).
			WithHint("name another branch with --into, or run git merge inside that workspace")
	}
	if !exists(root) {
		return fault.New(fault.Missing, "%s is checked out at %s, which is not there; nothing was merged",
			a.branch, root).
			WithHint("if that worktree is gone for good, run git worktree prune")
	}
	for _, name := range []string{
		"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START", "rebase-merge", "rebase-apply",
	} {
		if exists(filepath.Join(a.repo.GitDir, name)) {
			return fault.New(fault.Busy, "%s is in the middle of a git operation on %s; nothing was merged",
				root, a.branch).
				WithHint("finish or abort it (git status says how), then repeat the command")
		}
	}
	return a.repo.awaitIndex(ctx)
}

// awaitIndex waits for the index's lock to go. An editor takes it for a moment
// whenever it looks at the status.
func (r userCheckout) awaitIndex(ctx context.Context) error {
	for start := time.Now(); exists(r.indexLock()); {
		if time.Since(start) > staleAfter {
			return fault.New(fault.Busy, "another git is at work in %s; nothing was merged", r.Root).
				WithHint("repeat the command when it has ended; if none is running, delete %s", r.indexLock())
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (r userCheckout) indexLock() string { return filepath.Join(r.GitDir, "index.lock") }

// rawDiff returns what a diff command reports, for [sides].
func (r userCheckout) rawDiff(ctx context.Context, command string, args ...string) ([]string, error) {
	raw := []string{command, "-z", "--raw", "--no-renames", "--ignore-submodules=none"}
	return r.Git().Fields(ctx, append(raw, args...)...)
}

// sides returns both sides of the paths in a raw diff.
func sides(diff []string) (before, after map[string]entry) {
	before, after = map[string]entry{}, map[string]entry{}
	for pair := range slices.Chunk(diff, 2) {
		meta := strings.Fields(pair[0][1:])
		for i, side := range []map[string]entry{before, after} {
			if meta[i] != "000000" {
				side[pair[1]] = entry{mode: meta[i], object: meta[i+2]}
			}
		}
	}
	return before, after
}

// inspect returns the files that are at paths which will change, and whatever
// else stands where a file or a directory is needed.
func (a *fastForward) inspect() (present, blocked []string, err error) {
	root := a.repo.Root
	visit := func(name string) error {
		for _, dir := range slices.Backward(slices.Collect(parents(name))) {
			if info, err := os.Lstat(filepath.Join(root, dir)); err != nil || !info.IsDir() {
				if _, leaving := a.before[dir]; err == nil && !leaving && a.after[name] != (entry{}) {
					blocked = append(blocked, dir)
				}
				return nil
			}
		}
		info, err := os.Lstat(filepath.Join(root, name))
		switch after, arriving := a.after[name]; {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0:
			present = append(present, name)
		case !info.IsDir():
			blocked = append(blocked, name)
		case arriving && after.mode != ModeGitlink:
			return filepath.WalkDir(filepath.Join(root, name), func(path string, d fs.DirEntry, err error) error {
				inside := strings.TrimPrefix(path, root+"/")
				if _, leaving := a.before[inside]; err == nil && !d.IsDir() && !leaving {
					blocked = append(blocked, inside)
				}
				return err
			})
		}
		return nil
	}
	for name := range a.after {
		err = errors.Join(err, visit(name))
	}
	for name := range a.before {
		if _, seen := a.after[name]; !seen {
			err = errors.Join(err, visit(name))
		}
	}
	slices.Sort(present)
	return present, blocked, err
}

// hash returns the entries that git add would make of the checkout's files. It
// uses an index of its own, which has no marks that would hide an edit.
func (a *fastForward) hash(ctx context.Context, names []string) (map[string]entry, error) {
	if len(names) == 0 {
		return nil, nil
	}
	side, err := newScratch(a.repo.GitDir)
	if err != nil {
		return nil, err
	}
	defer side.remove()
	git := side.git.WithEnv("GIT_WORK_TREE=" + a.repo.Root)
	git.dir = a.repo.Root
	if err := a.repo.setEntries(ctx, git, a.before); err != nil {
		return nil, err
	}
	if err := git.guardingLFS(a.config).addToIndex(ctx, names, "--info-only"); err != nil {
		return nil, err
	}
	return git.listIndex(ctx)
}
