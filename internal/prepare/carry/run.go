package carry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
)

// Job is the carrying for one workspace.
type Job struct {
	// Worktrees are the trees to fill. No sandbox may have them yet.
	Worktrees []git.Worktree
	// From are the trees of another workspace, by their Rel. Without them each
	// worktree is filled from the checkout that it was made from.
	From []git.Worktree
	// Patterns add to the .worktreeinclude of the first worktree.
	Patterns []string
	// Except are globs, from the workspace's root, of what is made another way.
	Except []string
	// OnlyDependencies is for a tree whose files come from a checkpoint.
	OnlyDependencies bool
	// Ahead is true for a spare, whose commit is not yet the workspace's.
	Ahead bool
	// Nothing says that the source is known to have nothing to carry, which
	// saves searching it.
	Nothing bool
	// Foreign is true when the sandbox lacks the host's programs.
	Foreign bool
	// Home is the sandbox's home directory, where pnpm's store is.
	Home string
	// Manifest is a file, out of every sandbox's reach, that says what the trees
	// were given.
	Manifest string
	// Watcher, if set, makes a repeat with an unchanged source nearly free.
	Watcher Watcher
	// Latest, unless it is zero, is the newest time that the carried files may
	// have, the dependencies aside.
	Latest time.Time
	// Gentle does the copying on the calling thread alone.
	Gentle bool
}

// Watcher knows whether a checkout has changed; see package checkoutwatch.
type Watcher interface {
	// Find stands in for [Find].
	Find(ctx context.Context, checkout git.Repo, patterns []string) (Plan, error)
	// Stamp stays the same only while a plan's dependencies do. It is empty
	// when that cannot be told.
	Stamp(Plan) string
}

// Result says what the trees hold now. Paths are from the workspace's root.
type Result struct {
	Files, Dependencies []string
	// Editable are the virtualenvs that have an editable install.
	Editable []string
	// Bound is true if the path of a tree has been written into one of its files.
	Bound bool
	// Notes are what the user should know.
	Notes []string
}

// given is what the manifest has for one worktree.
type given struct {
	// Stamp is that of the dependencies, and is empty while their copy may be
	// incomplete.
	Stamp string   `json:"stamp"`
	Paths []string `json:"paths"`
	Notes []string `json:"notes,omitempty"`
	Bound bool     `json:"bound,omitempty"`
}

// manifest is keyed by the worktrees' Rel.
type manifest map[string]given

func readManifest(file string) manifest {
	m := manifest{}
	text, _ := os.ReadFile(file)
	_ = json.Unmarshal(text, &m) // without it everything is compared
	return m
}

func (m manifest) write(file string) error {
	text, _ := json.Marshal(m) // it holds only strings
	return os.WriteFile(file, text, 0o600)
}

// Invalidate makes the next [Run] compare every file, for trees that were changed.
func Invalidate(manifestFile string) error {
	m := readManifest(manifestFile)
	for rel, g := range m {
		m[rel] = given{Paths: g.Paths}
	}
	return m.write(manifestFile)
}

// Run brings the trees up to date with their sources.
func Run(ctx context.Context, job Job) (result Result, err error) {
	m := readManifest(job.Manifest)
	for i, worktree := range job.Worktrees {
		if i > 0 {
			job.Patterns = nil
		}
		plan, err := job.plan(ctx, worktree)
		if err != nil {
			return result, err
		}
		notes, err := job.fill(ctx, m, plan, worktree)
		if err != nil {
			return result, err
		}
		if err := plan.ignoreCopies(worktree.Tree); err != nil {
			return result, err
		}
		within := func(names []string) (paths []string) {
			for _, name := range names {
				paths = append(paths, path.Join(worktree.Rel, name))
			}
			return paths
		}
		result.Files = append(result.Files, within(plan.Files)...)
		result.Dependencies = append(result.Dependencies, within(plan.Dependencies)...)
		result.Editable = append(result.Editable, within(Editable(plan))...)
		result.Bound = result.Bound || m[worktree.Rel].Bound
		result.Notes = slices.Concat(result.Notes, plan.Notes, notes)
		if job.From == nil {
			locks, notes := stale(plan, worktree.Tree)
			result.Notes = append(result.Notes, notes...)
			if !job.Ahead {
				touch(worktree.Tree, locks)
			}
		}
	}
	return result, nil
}

func (job Job) plan(ctx context.Context, worktree git.Worktree) (plan Plan, err error) {
	source := worktree.Repo
	if i := slices.IndexFunc(job.From, func(u git.Worktree) bool { return u.Rel == worktree.Rel }); i >= 0 {
		source = job.From[i].AsRepo()
	}
	if _, err := os.Lstat(source.Root); errors.Is(err, fs.ErrNotExist) {
		return Plan{}, nil // a bare repository, or a checkout that has gone
	}
	if job.Nothing {
		return Plan{Root: source.Root}, nil
	}
	find := Find
	if job.Watcher != nil {
		find = job.Watcher.Find
	}
	plan, err = find(ctx, source, job.Patterns)
	if err != nil {
		return plan, err
	}
	madeOtherwise := func(name string) bool {
		return slices.ContainsFunc(job.Except, func(glob string) bool {
			return doublestar.MatchUnvalidated(glob+"/**", path.Join(worktree.Rel, name))
		})
	}
	plan.Files = slices.DeleteFunc(plan.Files, madeOtherwise)
	plan.Dependencies = slices.DeleteFunc(plan.Dependencies, madeOtherwise)
	if job.Foreign {
		plan.leaveHostBound()
	}
	if job.OnlyDependencies {
		plan.Files = nil
	}
	if job.From != nil {
		// What a workspace does not ignore is its work.
		isWork := func(dir string) bool { return slices.Contains(plan.Unignored, dir) }
		plan.Dependencies = slices.DeleteFunc(plan.Dependencies, isWork)
		plan.Unignored = nil
		return plan, nil // the source's ignore rules come with its checkpoint
	}
	plan, others, err := plan.ignoredBy(ctx, worktree.Git())
	if len(others) > 0 {
		plan.Notes = append(plan.Notes, "the workspace's commit does not ignore "+git.Few(others)+
			", so that was not carried: it would count as work; commit the .gitignore")
	}
	return plan, err
}

// leaveHostBound drops the dependencies that cannot work in a container.
func (p *Plan) leaveHostBound() {
	p.Dependencies = slices.DeleteFunc(p.Dependencies, func(dir string) bool {
		bound := path.Base(dir) != nodeModules || runtime.GOOS != "linux"
		if bound {
			p.Notes = append(p.Notes, git.Quote(dir)+" was not carried, because it needs this machine's programs; "+
				"berth init writes a set-up step that makes it")
		}
		return bound
	})
}

func (job Job) fill(ctx context.Context, m manifest, plan Plan, worktree git.Worktree) (notes []string, err error) {
	before, paths := m[worktree.Rel], slices.Concat(plan.Files, plan.Dependencies)
	slices.Sort(paths)
	unwanted := slices.DeleteFunc(slices.Clone(before.Paths), func(name string) bool {
		_, wanted := slices.BinarySearch(paths, name)
		return wanted
	})
	stamp, bound := "", false
	if job.Watcher != nil {
		stamp = job.Watcher.Stamp(plan)
	}
	if stamp != "" && stamp == before.Stamp {
		plan.Dependencies, notes, bound = nil, before.Notes, before.Bound
	}
	if plan.Empty() && len(unwanted) == 0 {
		return notes, nil
	}
	caller.Status(ctx, "copying %s", git.Few(slices.Concat(plan.Files, plan.Dependencies)))
	m[worktree.Rel] = given{Paths: slices.Concat(paths, unwanted)}
	if err := m.write(job.Manifest); err != nil {
		return nil, err
	}
	copied, err := job.copyPlan(ctx, plan, unwanted, worktree)
	if err != nil {
		return nil, err
	}
	notes = append(notes, copied.Notes...)
	m[worktree.Rel] = given{Stamp: stamp, Paths: paths, Notes: notes, Bound: bound || copied.Bound}
	return notes, m.write(job.Manifest)
}

// Again copies one dependency directory of a worktree's checkout to the same path
// beneath an empty directory, as the worktree's tree should have it. That is for a
// tree that is in a sandbox's hands, which the copy can then be renamed into.
func Again(ctx context.Context, worktree git.Worktree, dir, scratch, home string) error {
	if _, err := os.Lstat(filepath.Join(worktree.Repo.Root, dir)); err != nil {
		return err
	}
	c := newCopier(ctx, worktree.Repo.Root, scratch)
	r := c.relocationOf(dir)
	r.to, r.home = worktree.Tree, home
	err := c.top(dir, r)
	if err := cmp.Or(c.group.Wait(), err); err != nil {
		return err
	}
	plan, _, err := Plan{Root: worktree.Repo.Root, Dependencies: []string{dir}}.ignoredBy(ctx, worktree.Repo.Git())
	if err != nil {
		return err
	}
	return plan.ignoreCopies(scratch)
}
