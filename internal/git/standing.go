package git

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Distance is how far a commit is from its target.
type Distance struct {
	// Ahead leaves out the commits that the target's upstream has, and those that berth squashed.
	Ahead, Behind int

	target Target
	// theirs is the target's commit, or a stand-in that knows of squashed work.
	theirs string
}

// Distance depends on the draft's commit only, and not on what is uncommitted.
func (d Draft) Distance(ctx context.Context, target Target) (far Distance, err error) {
	w, head := d.Worktree, d.State.Commit
	far = Distance{target: target, theirs: target.Commit}
	if head != target.Commit {
		far.theirs, err = w.withSquashed(ctx, target.Commit)
		if err != nil {
			return far, err
		}
	}
	far.Ahead, err = w.Repo.countBeyond(ctx, head, far.theirs, target.UpstreamCommit)
	if err != nil {
		return far, err
	}
	far.Behind, err = w.Repo.countBeyond(ctx, target.Commit, head)
	return far, err
}

// TryMerge merges the draft with a local branch, off to the side. It reports whether the
// branch or its upstream has all of the draft already, and if not, the paths from the
// workspace's root that conflict.
func (d Draft) TryMerge(
	ctx context.Context, branch string, far Distance, own Footprint,
) (contained bool, _ []string, err error) {
	contained = far.Ahead == 0 && !d.Uncommitted()
	if !contained {
		contained, err = d.contentLanded(ctx, branch, far.target, own)
	}
	if err != nil || contained || far.Behind == 0 {
		return contained, nil, err
	}
	conflicts, err := d.conflicts(ctx, branch, []string{far.theirs})
	if err != nil {
		return false, nil, err
	}
	return false, d.Worktree.fromRoot(conflicts[0]), nil
}

// Authored reports whether one of the commits since the worktree's base was made in it. Its
// store has those from the sandbox, and its branch's reflog names those from the host.
func (d Draft) Authored(ctx context.Context) (bool, error) {
	w, git := d.Worktree, d.Worktree.Repo.Shared()
	if d.State.Commit == "" {
		return false, nil
	}
	out, err := git.Line(ctx, append([]string{"rev-list", d.State.Commit}, Without(w.Base)...)...)
	if err != nil {
		return false, err
	}
	commits := strings.Fields(out)
	stored, err := w.Store().contents()
	if err != nil || slices.ContainsFunc(commits, stored.has) {
		return err == nil, err
	}
	out, err = git.Line(ctx, "rev-list",
		"--walk-reflogs", "--grep-reflog=^commit", "--ignore-missing", w.BranchRef(), "--")
	since := func(id string) bool { return slices.Contains(commits, id) }
	return err == nil && slices.ContainsFunc(strings.Fields(out), since), err
}

// countBeyond counts the commits that one reaches and the others do not.
func (r Repo) countBeyond(ctx context.Context, commit string, others ...string) (int, error) {
	if commit == "" || slices.Contains(others, commit) {
		return 0, nil
	}
	out, err := r.Shared().Line(ctx, slices.Concat([]string{"rev-list", "--count", commit}, Without(others...))...)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(out)
}

// contentLanded spares most drafts the search of [Repo.Landed]: for all of their files
// to have landed, a commit of the target's must have touched the first.
func (d Draft) contentLanded(ctx context.Context, branch string, target Target, own Footprint) (bool, error) {
	r, head := d.Worktree.Repo, d.State.Commit
	tips := slices.DeleteFunc(Distinct(target.Commit, target.UpstreamCommit),
		func(id string) bool { return id == head })
	switch {
	case len(tips) == 0, own.Empty() && d.Uncommitted():
		return false, nil
	case own.Empty():
		return r.Landed(ctx, head, []string{branch}) // it may have merged in its own squash
	}
	first := slices.Min(slices.Collect(maps.Keys(own.names)))
	args := slices.Concat([]string{"rev-list", "-1", "--full-history"}, tips, Without(head), []string{"--", first})
	touched, err := r.Shared().WithEnv("GIT_LITERAL_PATHSPECS=1").Line(ctx, args...)
	if err != nil || touched == "" {
		return false, err
	}
	return r.Landed(ctx, d.Tip, []string{branch})
}

// ConflictsWith merges the draft with each of some others of the same repository, off to
// the side. It returns for each the paths in the worktree that conflict.
func (d Draft) ConflictsWith(ctx context.Context, target string, others []Draft) ([][]string, error) {
	var tips, stores []string
	for _, other := range others {
		tips, stores = append(tips, other.Tip), append(stores, other.Worktree.Repo.storeObjects())
	}
	return d.conflicts(ctx, target, tips, stores...)
}

// conflicts runs one git for all of the merges, and keeps none of their objects.
func (d Draft) conflicts(ctx context.Context, target string, commits []string, stores ...string) ([][]string, error) {
	r := d.Worktree.Repo
	m, err := d.Worktree.merger(ctx, target)
	if err != nil {
		return nil, err
	}
	m.git, err = m.git.withoutMergeDrivers(ctx)
	if err != nil {
		return nil, err
	}
	side, err := newScratch("")
	if err != nil {
		return nil, err
	}
	defer side.remove()
	var pairs []string
	for _, commit := range commits {
		pairs = append(pairs, d.Tip+" "+commit)
	}
	git := writingTo(m.git, side.tree, append(stores, r.storeObjects(), filepath.Join(r.CommonDir, "objects"))...)
	out, err := git.WithLines(pairs...).Output(ctx, "merge-tree",
		"--stdin", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
	if err != nil {
		return nil, err
	}
	// Each is 1 if it is clean and else 0, the tree and the paths, and then an empty field.
	results := strings.Split(strings.TrimSuffix(string(out), "\x00\x00"), "\x00\x00")
	if len(results) != len(commits) {
		return nil, fmt.Errorf("git merge-tree answered %d times for %d merges", len(results), len(commits))
	}
	conflicts := make([][]string, len(results))
	for i, result := range results {
		if fields := strings.Split(result, "\x00"); len(fields) > 2 {
			conflicts[i] = fields[2:]
		} else if fields[0] == "0" {
			conflicts[i] = []string{"."} // between renamed directories
		}
	}
	return conflicts, nil
}

// TargetStamp changes when [Repo.Target] may give another answer than it did. It
// starts no git, and is empty when a file is too young to tell.
func (r Repo) TargetStamp(branch string, last Target) string {
	return r.stampRefs(branchPrefix+branch, last.Upstream, "config")
}

// HostStamp changes with the worktree's HEAD and index on the host, likewise.
func (w Worktree) HostStamp() string {
	own := stampFiles(filepath.Join(w.Admin, "HEAD"), filepath.Join(w.Admin, "index"),
		filepath.Join(w.Admin, "reftable", "tables.list"))
	refs := w.Repo.stampRefs(w.BranchRef())
	if own == "" || refs == "" {
		return ""
	}
	return own + refs
}

func (r Repo) stampRefs(names ...string) string {
	var files []string
	for _, name := range append(nonEmpty(names), "packed-refs", "reftable/tables.list") {
		files = append(files, filepath.Join(r.CommonDir, name))
	}
	return stampFiles(files...)
}
