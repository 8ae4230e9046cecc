package git

import (
	"cmp"
	"context"
	"io"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// Comparison is the difference between two trees or commits of a worktree.
type Comparison struct {
	Worktree Worktree
	From, To string
	// FromStore is the store that has From, if that is another workspace's.
	FromStore string

	paths   []string
	omitted map[string]Omission
}

func (c Comparison) git() Runner {
	r := c.Worktree.Repo
	if c.FromStore == "" {
		return r.Shared()
	}
	theirs := Repo{Store: c.FromStore}.storeObjects()
	return writingTo(r.Shared(), r.storeObjects(), filepath.Join(r.CommonDir, "objects"), theirs)
}

// Limit returns the comparison of what some pathspecs match. They are relative to
// the workspace's root, so both trees are put where they lie beneath that.
func (c Comparison) Limit(ctx context.Context, paths []string) (Comparison, error) {
	c.paths = paths
	for ; len(paths) > 0 && c.Worktree.Rel != "."; c.Worktree.Rel = path.Dir(c.Worktree.Rel) {
		for _, side := range []*string{&c.From, &c.To} {
			tree, err := c.git().Line(ctx, "rev-parse", "--verify", c.Worktree.Repo.orEmpty(*side)+"^{tree}")
			if err != nil {
				return c, err
			}
			folder := "040000 tree " + tree + "\t" + path.Base(c.Worktree.Rel)
			*side, err = c.git().withList(folder).Line(ctx, "mktree", "-z", "--missing")
			if err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

// FileDiff is one file of a comparison.
type FileDiff struct {
	// Path, and OldPath after a rename, are relative to the workspace's root.
	Path, OldPath string
	// Status is git's letter: A, D, M, R or T.
	Status         byte
	Added, Deleted int
	Binary         bool
	// Omitted is the reason why its content was not compared: see [Comparison.WithOmitted].
	Omitted string
}

// ForkPoints returns for each worktree the commit that its own work starts from.
// That is Base until the workspace takes in a newer target, or the target takes
// in some of the work. targets maps a repository's Rel to its target branch.
func ForkPoints(ctx context.Context, works []Work, targets map[string]string) ([]string, error) {
	points := make([]string, len(works))
	byRel := map[string]*int{}
	for i, w := range works {
		var err error
		head := w.State.Commit
		if parent, name := owning(byRel, w.Worktree.Rel); parent != nil {
			points[i], err = w.Worktree.pointerIn(ctx, works[*parent].Worktree.Repo, points[*parent], name, head)
		} else {
			points[i], err = w.Worktree.forkPoint(ctx, head, targets[w.Worktree.Rel])
		}
		if err != nil {
			return nil, err
		}
		byRel[w.Worktree.Rel] = &i
	}
	return points, nil
}

func (w Worktree) forkPoint(ctx context.Context, head, target string) (string, error) {
	if head == w.Base || head == "" {
		return w.Base, nil
	}
	others := []string{w.Base}
	if target != "" {
		name := branchPrefix + target
		refs, err := w.Repo.listRefs(ctx, name, "refs/remotes/*/"+target)
		if err != nil {
			return "", err
		}
		for other, ref := range refs {
			if other == name || other == refs[name].upstream || other == "refs/remotes/origin/"+target {
				others = append(others, ref.object)
			}
		}
		squashed, err := w.squashedInto(ctx, refs[name].object)
		if err != nil {
			return "", err
		}
		others = append(others, squashed...)
	}
	others = nonEmpty(others)
	if len(others) == 0 {
		return "", nil
	}
	base, err := w.Repo.mergeBase(ctx, head, others...)
	return cmp.Or(base, w.Base), err
}

// pointerIn returns where this submodule's head left the commit that a commit
// of its parent names, or Base if there is no such commit here.
func (w Worktree) pointerIn(ctx context.Context, parent Repo, commit, dir, head string) (string, error) {
	pointer, err := parent.Shared().Resolve(ctx, parent.orEmpty(commit)+":"+dir)
	if pointer != "" && pointer != w.Base {
		pointer, err = w.Repo.Shared().Resolve(ctx, pointer+"^{commit}")
	}
	if pointer != "" && pointer != head && head != "" {
		pointer, err = w.Repo.mergeBase(ctx, pointer, head)
	}
	return cmp.Or(pointer, w.Base), err
}

// command uses plumbing, which no setting of the user's turns into something that
// git apply would refuse, or into a call of a program.
func (c Comparison) command(options ...string) []string {
	r := c.Worktree.Repo
	args := append([]string{"diff-tree", "-r", "-M", "--ignore-submodules=none"}, options...)
	return append(append(args, r.orEmpty(c.From), r.orEmpty(c.To), "--"), c.paths...)
}

// Patch writes a unified diff whose paths are relative to the workspace's root.
// With binary set it carries binary files' content too.
func (c Comparison) Patch(ctx context.Context, out io.Writer, binary bool) error {
	options := []string{"-p"}
	if binary {
		options = append(options, "--binary", "--full-index")
	}
	if rel := c.Worktree.Rel; rel != "." {
		// The lines that describe a rename take no prefix.
		options = append(options, "--no-renames", "--src-prefix=a/"+rel+"/", "--dst-prefix=b/"+rel+"/")
	}
	git := c.git().withConfig("diff.suppressBlankEmpty", "false")
	return git.Stream(ctx, out, c.command(options...)...)
}

// Files lists the files that differ, with their counts of lines.
func (c Comparison) Files(ctx context.Context) ([]FileDiff, error) {
	fields, err := c.git().Fields(ctx, c.command("-z", "--raw", "--numstat")...)
	if err != nil {
		return nil, err
	}
	next := func() string {
		field := fields[0]
		fields = fields[1:]
		return field
	}
	var files []FileDiff
	for len(fields) > 0 && strings.HasPrefix(fields[0], ":") {
		file := FileDiff{Status: strings.Fields(next())[4][0]}
		if file.Status == 'R' {
			file.OldPath = path.Join(c.Worktree.Rel, next())
		}
		file.Path = path.Join(c.Worktree.Rel, next())
		files = append(files, file)
	}
	for i := range files {
		file, counts := &files[i], strings.SplitN(next(), "\t", 3)
		file.Binary = counts[0] == "-"
		file.Added, _ = strconv.Atoi(counts[0])
		file.Deleted, _ = strconv.Atoi(counts[1])
		file.Omitted = c.omitted[file.Path].Reason
		if file.Status == 'R' {
			fields = fields[2:]
		}
	}
	return files, nil
}

// MovedOnto returns the work's tree as it would be if it started from another commit. Where
// that conflicts, it has git's markers.
func (w Work) MovedOnto(ctx context.Context, start, other string) (string, error) {
	r := w.Worktree.Repo
	from, err := r.TreeOf(ctx, start)
	if err != nil {
		return "", err
	}
	to, err := r.TreeOf(ctx, other)
	if err != nil {
		return "", err
	}
	tree, _, err := Comparison{Worktree: w.Worktree, From: from, To: to}.Transplant(ctx, w.Tree)
	return tree, err
}

// Transplant makes in a tree the changes that lead from one tree to another, by
// a three-way merge. It adds objects and changes nothing else. Where there are
// conflicts, the result has git's markers.
func (c Comparison) Transplant(ctx context.Context, onto string) (result string, conflicts []string, err error) {
	switch c.From {
	case onto:
		return c.To, nil, nil
	case c.To:
		return onto, nil, nil
	}
	r := c.Worktree.Repo
	git, err := r.Shared().withoutMergeDrivers(ctx)
	if err != nil {
		return "", nil, err
	}
	// Before git 2.40, merge-tree takes its base only from the history.
	git = git.asBerth()
	base, err := git.commitTree(ctx, c.From, "base")
	if err != nil {
		return "", nil, err
	}
	ours, err := git.commitTree(ctx, onto, "ours", base)
	if err != nil {
		return "", nil, err
	}
	theirs, err := git.commitTree(ctx, c.To, "theirs", base)
	if err != nil {
		return "", nil, err
	}
	merged, err := merger{c.Worktree, git}.merge(ctx, ours, theirs)
	return merged.tree, merged.paths(c.Worktree), err
}
