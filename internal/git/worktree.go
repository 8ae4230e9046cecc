package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// WorktreeSpec describes a repository's tree in a workspace.
type WorktreeSpec struct {
	// Path is the real path of the tree, and Rel its Worktree.Rel.
	Path, Rel string
	// Branch is made at Base unless it exists, in which case it is not moved.
	Branch string
	// Base is the commit that the files and the index are set to.
	Base string
	// Reason is what git shows for the worktree's lock.
	Reason string
	// PrivateRoot is the directory for the worktrees' private git directories.
	PrivateRoot string
	// RefPrefix is what the worktrees' refs are named after, ending in a slash.
	RefPrefix string
	// Stores is the directory for the worktrees' stores.
	Stores string
	// Like, for a fork or a revival, holds the worktrees of the tree to be made
	// again. Exactly its submodules are filled, from the same repositories.
	Like []Worktree
	// SpareDir, if set, is a directory for what it takes to use the files again:
	// see [Repo.CheckOutSpare]. No sandbox may be able to write it.
	SpareDir string
}

func (spec WorktreeSpec) worktree(r Repo) Worktree {
	r.Store = StoreIn(spec.Stores, spec.Rel)
	return Worktree{
		Rel: spec.Rel, Repo: r, Tree: spec.Path, Branch: spec.Branch, Base: spec.Base, RefPrefix: spec.RefPrefix,
		Admin:   filepath.Join(r.CommonDir, "worktrees", "berth-"+digest(spec.Path)),
		Private: filepath.Join(spec.PrivateRoot, digest(spec.Rel)),
	}
}

func (spec WorktreeSpec) submodule(dir, commit string) WorktreeSpec {
	spec.Path, spec.Rel = filepath.Join(spec.Path, dir), path.Join(spec.Rel, dir)
	spec.Branch, spec.Base = "", commit
	spec.RefPrefix += "sub/" + digest(dir) + "/"
	return spec
}

// AddWorktree checks out a linked worktree and, from local objects, those of
// its submodules that this checkout has initialised. It returns their worktrees,
// each before those inside it, and what the user should know about the tree.
//
// Repeating it finishes an attempt that was killed. When it fails it takes back
// its registrations, its refs and a branch that it made; deleting spec.Path is left
// to the caller. No sandbox may have had the tree yet.
func (r Repo) AddWorktree(ctx context.Context, spec WorktreeSpec) (worktrees []Worktree, notes []string, err error) {
	b := builder{revived: map[string]bool{}}
	for _, w := range spec.Like {
		b.revived[w.Rel] = strings.HasPrefix(w.RefPrefix, spec.RefPrefix)
	}
	if err := b.build(ctx, r, spec); err != nil {
		return nil, nil, errors.Join(err, b.undo(context.WithoutCancel(ctx)))
	}
	return b.worktrees, b.notes, nil
}

// builder remembers what an AddWorktree has made so far.
type builder struct {
	worktrees  []Worktree
	notes      []string
	madeBranch bool
	// revived holds the worktrees whose stores have saved work, by Rel.
	revived map[string]bool
	// spare and missing are for [Repo.CheckOutSpare].
	spare   bool
	missing func(name string) bool
}

func (b *builder) note(w Worktree, format string, args ...any) {
	b.notes = append(b.notes, w.MessagePrefix()+fmt.Sprintf(format, args...))
}

func (b *builder) add(ctx context.Context, r Repo, spec WorktreeSpec) error {
	source, err := r.Trusted(ctx)
	if err != nil {
		return err
	}
	w, slot := spec.worktree(source), len(b.worktrees)
	b.worktrees = append(b.worktrees, w)
	if err := w.Store().Make(); err != nil {
		return err
	}
	if !r.present() {
		r = source
	}
	spare, err := spec.readSpare()
	if err != nil {
		return err
	}
	if b.spare {
		// A new worktree would have this one's settings and sparse patterns.
		w.Admin, w.spareIndex = r.GitDir, spare.index()
		err = os.MkdirAll(w.Tree, 0o777)
	} else {
		var made bool
		made, err = w.register(ctx, r, spec.Reason)
		b.madeBranch = b.madeBranch || made
	}
	if err != nil {
		return err
	}
	entries, err := w.Repo.ConfigAt(ctx, w.Admin)
	if err != nil {
		return err
	}
	config := entries.Config()
	submodules, err := b.checkOut(ctx, &w, config, spare)
	b.worktrees[slot] = w
	if err != nil {
		return err
	}
	hooks := config["core.hookspath"]
	inCheckout := source.Root != "" && filepath.IsLocal(hooks) && exists(filepath.Join(source.Root, hooks))
	// A folder that git ignores is carried in later.
	ignored := func() bool { return source.Git().Run(ctx, "check-ignore", "-q", "--", "./"+hooks+"/pre-commit") == nil }
	if inCheckout && !exists(filepath.Join(w.Tree, hooks)) && !ignored() {
		b.note(w, "the hooks folder %s is not committed, so it is missing here and your own git commands in this tree "+
			"run no hooks", Quote(hooks))
	}
	for _, link := range submodules {
		dir, commit := string(link[0]), string(link[1])
		if err := b.addSubmodule(ctx, w, dir, spec.submodule(dir, commit)); err != nil {
			return err
		}
	}
	return nil
}

func gitlinks(entries map[string]entry) []string {
	var dirs []string
	for dir, e := range entries {
		if e.mode == ModeGitlink {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return dirs
}

func (b *builder) addSubmodule(ctx context.Context, parent Worktree, dir string, spec WorktreeSpec) error {
	// A sparse checkout may have left it out, and where names fold case a
	// committed link may stand in its place.
	if !isRealDir(spec.Path) {
		return nil
	}
	var sub Repo
	if i := slices.IndexFunc(spec.Like, func(w Worktree) bool { return w.Rel == spec.Rel }); i >= 0 {
		sub = spec.Like[i].Repo.Plain()
	} else if spec.Like == nil && parent.Repo.Root != "" {
		if checkout, ok := checkoutAt(filepath.Join(parent.Repo.Root, dir), parent.Repo.Format); ok {
			sub = checkout
		}
	}
	if !exists(sub.CommonDir) {
		b.note(parent, "the submodule %s is empty because your checkout has not initialised it (git submodule "+
			"update --init)", Quote(dir))
		return nil
	}
	commit, err := sub.Shared().WithEnv("GIT_NO_LAZY_FETCH=1").Resolve(ctx, spec.Base+"^{commit}")
	if err != nil {
		return err
	}
	if commit == "" {
		b.note(parent, "the submodule %s is empty because your copy of it lacks commit %.12s (git submodule update)",
			Quote(dir), spec.Base)
		return nil
	}
	return b.add(ctx, sub, spec)
}

func isRealDir(dir string) bool {
	resolved, err := filepath.EvalSymlinks(dir + "/.")
	return err == nil && resolved == dir
}

// undo spares the pins of a tree that is made again: saved work needs them.
func (b *builder) undo(ctx context.Context) error {
	var errs []error
	for _, w := range slices.Backward(b.worktrees) {
		errs = append(errs, w.Unregister(ctx))
		if !b.revived[w.Rel] {
			errs = append(errs, w.Store().Drop(ctx))
		}
	}
	if b.madeBranch {
		w := b.worktrees[0]
		_, err := w.Repo.Plain().DeleteBranch(ctx, w.Branch, w.Base)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// checkingOut returns a runner for writing the worktree's files and index, which
// nobody else does until release is called.
func (w Worktree) checkingOut(ctx context.Context, config Config) (git Runner, release func(), err error) {
	lock, err := lockDir(ctx, filepath.Dir(w.indexFile()))
	if err != nil {
		return git, nil, err
	}
	if err := removeIfThere(w.indexFile() + ".lock"); err != nil {
		lock.release()
		return git, nil, err
	}
	git = withFiltersAt(w.Git(), config, w.Repo).holding(lock).keepingLFSPointers()
	git = git.withConfig("core.splitIndex", "false")
	if _, set := config["checkout.workers"]; !set {
		git = git.withConfig("checkout.workers", "0") // one for each core
	}
	return git, lock.release, nil
}

// fill sets the files and the index to Base, and returns the worktree's Absent. If
// the index describes the tree, only what differs is written.
func (w Worktree) fill(ctx context.Context, config Config) (absent string, err error) {
	git, release, err := w.checkingOut(ctx, config)
	if err != nil {
		return "", err
	}
	defer release()
	err = git.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", w.Repo.orEmpty(w.Base))
	if err != nil || !config.Bool("core.sparsecheckout") || w.spareIndex != "" {
		return "", err
	}
	tagged, err := git.Fields(ctx, "ls-files", "-z", "-t")
	var left []string
	for _, line := range tagged {
		if name, ok := strings.CutPrefix(line, "S "); ok {
			left = append(left, name)
		}
	}
	if err != nil || len(left) == 0 {
		return "", err
	}
	absent, err = w.Repo.Shared().withList(Distinct(left...)...).Line(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return "", err
	}
	return absent, w.Store().Pin(ctx, "absent", absent)
}
