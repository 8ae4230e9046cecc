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
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/sleep"
)

// userCheckout is a checkout that the user may be working in at any moment.
type userCheckout struct{ Repo }

// fastForward moves such a checkout to another commit, with its files and index.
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
func (f *fastForward) check(ctx context.Context) error {
	err := f.checkIdle(ctx)
	if err != nil {
		return err
	}
	f.config, err = f.repo.Git().Config(ctx)
	if err != nil {
		return err
	}
	f.diff, err = f.repo.rawDiff(ctx, "diff-tree", "-r", f.repo.orEmpty(f.from), f.to)
	if err != nil {
		return err
	}
	f.before, f.after = sides(f.diff)
	present, blocked, err := f.inspect()
	if err != nil {
		return err
	}
	disk, err := f.hash(ctx, present)
	if err != nil {
		return err
	}
	for _, name := range present {
		switch disk[name] {
		case f.before[name]:
		case f.after[name]:
			f.arrived = append(f.arrived, name)
		default:
			blocked = append(blocked, name)
		}
	}
	diff, err := f.repo.rawDiff(ctx, "diff-index", "--cached", f.repo.orEmpty(f.from))
	if err != nil {
		return err
	}
	unstaged, staged := sides(diff)
	for _, side := range []map[string]entry{unstaged, staged} {
		for name := range side {
			if f.before[name] != f.after[name] && staged[name] != f.after[name] {
				blocked = append(blocked, name)
			}
		}
	}
	if len(blocked) == 0 {
		return nil
	}
	return fault.New(fault.Dirty, "the merge would overwrite local files in %s (%s); nothing was merged",
		f.repo.Root, Few(Distinct(blocked...))).
		WithHint("commit them or move them away, then repeat the command")
}

func (f *fastForward) checkIdle(ctx context.Context) error {
	root := f.repo.Root
	if f.repo.Sandboxed() {
		return fault.New(fault.Busy, "%s belongs to another workspace, at %s; nothing was merged", f.branch, root).
			WithHint("name another branch with --into, or run git merge inside that workspace")
	}
	if !exists(root) {
		return fault.New(fault.Missing, "%s is checked out at %s, which is not there; nothing was merged",
			f.branch, root).
			WithHint("if that worktree is gone for good, run git worktree prune")
	}
	marks := []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START", "rebase-merge", "rebase-apply"}
	for _, name := range marks {
		if exists(filepath.Join(f.repo.GitDir, name)) {
			return fault.New(fault.Busy, "%s is in the middle of a git operation on %s; nothing was merged",
				root, f.branch).
				WithHint("finish or abort it (git status says how), then repeat the command")
		}
	}
	return f.repo.awaitIndex(ctx)
}

// awaitIndex waits for the index's lock to go. An editor takes it for a moment
// whenever it looks at the status.
func (r userCheckout) awaitIndex(ctx context.Context) error {
	for start := time.Now(); exists(r.indexLock()); {
		if time.Since(start) > staleAfter {
			return fault.New(fault.Busy, "another git is at work in %s; nothing was merged", r.Root).
				WithHint("repeat the command when it has ended; if none is running, delete %s", r.indexLock())
		}
		if err := sleep.For(ctx, 20*time.Millisecond); err != nil {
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
func (f *fastForward) inspect() (present, blocked []string, err error) {
	root := f.repo.Root
	visit := func(name string) error {
		for _, dir := range slices.Backward(slices.Collect(parents(name))) {
			if info, err := os.Lstat(filepath.Join(root, dir)); err != nil || !info.IsDir() {
				if _, leaving := f.before[dir]; err == nil && !leaving && f.after[name] != (entry{}) {
					blocked = append(blocked, dir)
				}
				return nil
			}
		}
		info, err := os.Lstat(filepath.Join(root, name))
		switch after, arriving := f.after[name]; {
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
				if _, leaving := f.before[inside]; err == nil && !d.IsDir() && !leaving {
					blocked = append(blocked, inside)
				}
				return err
			})
		}
		return nil
	}
	for name := range f.after {
		err = errors.Join(err, visit(name))
	}
	for name := range f.before {
		if _, seen := f.after[name]; !seen {
			err = errors.Join(err, visit(name))
		}
	}
	slices.Sort(present)
	return present, blocked, err
}

// hash returns the entries that git add would make of the checkout's files. It
// uses an index of its own, which has no marks that would hide an edit.
func (f *fastForward) hash(ctx context.Context, names []string) (map[string]entry, error) {
	if len(names) == 0 {
		return nil, nil
	}
	side, err := newScratch(f.repo.GitDir)
	if err != nil {
		return nil, err
	}
	defer side.remove()
	git := side.git.WithEnv("GIT_WORK_TREE=" + f.repo.Root)
	git.dir = f.repo.Root
	if err := f.repo.setEntries(ctx, git, f.before); err != nil {
		return nil, err
	}
	if err := git.guardingLFS(f.config).addToIndex(ctx, names, "--info-only"); err != nil {
		return nil, err
	}
	return git.listIndex(ctx)
}

// apply does what git merge --ff-only does, in steps that a journal makes
// recoverable: the files, then the ref, then the index. A failure before the
// ref has moved takes the files back.
func (f *fastForward) apply(ctx context.Context, reason string) error {
	j, err := f.repo.openJournal(ctx)
	if err != nil {
		return err
	}
	defer j.lock.release()
	in := intent{Branch: f.branch, From: f.from, To: f.to, Reason: reason, Diff: f.diff, Arrived: f.arrived}
	if err := j.begin(ctx, in); err != nil {
		return errors.Join(err, j.end())
	}
	if err := f.write(ctx, j, reason); err != nil {
		return f.rollBack(ctx, j, err)
	}
	crashpoint.Reach("merge.advanced")
	if err := os.Rename(j.index(), filepath.Join(f.repo.GitDir, "index")); err != nil {
		return f.rollBack(ctx, j, err)
	}
	return f.finish(ctx, j, reason)
}

// write brings the files, the journal's index and the ref to the new commit.
func (f *fastForward) write(ctx context.Context, j journal, reason string) error {
	err := shareIndex(filepath.Join(f.repo.GitDir, "index"), j.index())
	if ignoreMissing(err) != nil {
		return err
	}
	git := f.checkingOut().WithEnv("GIT_INDEX_FILE=" + j.index())
	if len(f.arrived) > 0 {
		if err := git.addToIndex(ctx, f.arrived); err != nil {
			return err
		}
	}
	if err := git.Run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh"); err != nil {
		return err
	}
	if err := j.share(git).Run(ctx, "read-tree", "-m", "-u", f.repo.orEmpty(f.from), f.to); err != nil {
		return err
	}
	crashpoint.Reach("merge.written")
	git = j.share(f.repo.Git())
	if f.branch == "" {
		return git.Run(ctx, "update-ref", "-m", reason, "--no-deref", "HEAD", f.to, f.from)
	}
	if f.from != "" {
		if err := git.Run(ctx, "update-ref", "ORIG_HEAD", f.from); err != nil {
			return err
		}
	}
	return git.Run(ctx, "update-ref", "-m", reason, branchPrefix+f.branch, f.to, f.from)
}

func (f *fastForward) checkingOut() Runner {
	return f.repo.Git().guardingLFS(f.config).keepingLFSPointers()
}

// rollBack recovers from a fast-forward that has just failed. It returns nil if the ref had
// moved after all.
func (f *fastForward) rollBack(ctx context.Context, j journal, cause error) error {
	moved, err := j.recover(ctx, anySize)
	switch {
	case err != nil:
		return fault.New(fault.OutcomeUnknown, "%s is half-way through the merge: %w",
			f.repo.Root, errors.Join(cause, err)).
			WithHint("remove the cause, such as a full disk, and repeat the command before you use git there")
	case moved:
		return nil
	}
	return fault.New(fault.Internal, "%s could not be updated, and is as it was: %w", f.repo.Root, cause).
		WithHint("remove the cause, such as a full disk, then repeat the command")
}

// finish follows the ref and the index with the submodules.
func (f *fastForward) finish(ctx context.Context, j journal, reason string) error {
	if err := j.unlockIndex(); err != nil {
		return err
	}
	for _, dir := range gitlinks(f.after) {
		if err := f.followSubmodule(ctx, dir, reason); err != nil {
			root := Quote(filepath.Join(f.repo.Root, dir))
			caller.Note(ctx, "the submodule at %s was not moved (%v); git submodule update does that", root, err)
		}
	}
	return j.end()
}

// followSubmodule moves a submodule's checkout along with its pointer, where that is
// just as safe. Left behind, it would show as a change that undoes the merge.
func (f *fastForward) followSubmodule(ctx context.Context, dir, reason string) error {
	checkout, ok := checkoutAt(filepath.Join(f.repo.Root, dir), f.repo.Format)
	if !ok {
		return nil
	}
	repo := userCheckout{checkout}
	if err := repo.recoverFastForward(ctx); err != nil {
		return err
	}
	sub := fastForward{repo: repo, from: f.before[dir].object, to: f.after[dir].object}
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
