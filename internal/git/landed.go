package git

import (
	"context"
	"io"
	"slices"
	"strings"
)

// patchWindow bounds how many of a target's commits are compared as patches.
const patchWindow = "--max-count=1000"

// Landed reports whether the work up to tip is in one of the target branches or
// its upstream: merged, squashed or rebased, even if the same lines have been
// changed again since. When that cannot be shown, the answer is no.
func (r Repo) Landed(ctx context.Context, tip string, targets []string) (bool, error) {
	if tip == "" {
		return true, nil
	}
	var names []string
	for _, target := range nonEmpty(targets) {
		names = append(names, branchPrefix+target, "refs/remotes/origin/"+target)
	}
	if len(names) == 0 {
		return false, nil
	}
	refs, err := r.listRefs(ctx, names...)
	if err != nil {
		return false, err
	}
	var commits []string
	for _, name := range names {
		commits = append(commits, refs[name].object)
		if upstream := refs[name].upstream; upstream != "" && !slices.Contains(names, upstream) {
			commit, err := r.Shared().Resolve(ctx, upstream)
			if err != nil {
				return false, err
			}
			commits = append(commits, commit)
		}
	}
	commits = Distinct(commits...)
	for _, test := range []func(context.Context, string, string) (bool, error){r.IsAncestor, r.contentLanded} {
		for _, commit := range commits {
			if landed, err := test(ctx, tip, commit); landed || err != nil {
				return landed, err
			}
		}
	}
	return false, nil
}

func (r Repo) contentLanded(ctx context.Context, tip, target string) (bool, error) {
	base, err := r.mergeBase(ctx, tip, target)
	if err != nil {
		return false, err
	}
	out, err := r.Shared().Line(ctx, "rev-parse", tip+"^{tree}", target+"^{tree}", r.orEmpty(base)+"^{tree}")
	if err != nil {
		return false, err
	}
	trees := strings.Fields(out)
	switch tipTree, targetTree, baseTree := trees[0], trees[1], trees[2]; {
	case tipTree == baseTree:
		return r.landedBeforeSync(ctx, tip, target)
	case tipTree == targetTree:
		return true, nil
	case base == "":
		return false, nil
	}
	side, err := newScratch("")
	if err != nil {
		return false, err
	}
	defer side.remove()
	git, err := r.Quarantined(side.tree).withoutMergeDrivers(ctx)
	if err != nil {
		return false, err
	}
	merged, err := git.Fields(ctx, "merge-tree", "--write-tree", "-z", "--no-messages", target, tip)
	if err != nil && !Exited(err, 1) {
		return false, err
	}
	if err == nil && merged[0] == trees[1] {
		return true, nil
	}
	return r.patchesLanded(ctx, base, tip, target)
}

// landedBeforeSync is for a tip whose files are those of its merge base. Commits that
// cancel out leave no trace to look for, but one that merged the target in after
// a squash has the work as its first parent.
func (r Repo) landedBeforeSync(ctx context.Context, tip, target string) (bool, error) {
	out, err := r.Shared().Line(ctx, "rev-parse", tip+"^@")
	parents := strings.Fields(out)
	if err != nil || len(parents) != 2 {
		return false, err
	}
	synced, err := r.IsAncestor(ctx, parents[1], target)
	if err != nil || !synced {
		return false, err
	}
	merged, err := r.IsAncestor(ctx, parents[0], target)
	if err != nil || merged {
		return false, err // it joins two of the target's own commits
	}
	return r.contentLanded(ctx, parents[0], target)
}

// patchesLanded looks among the target's commits for the whole work as one
// patch, or else for each of its commits.
func (r Repo) patchesLanded(ctx context.Context, base, tip, target string) (bool, error) {
	theirs, err := r.Shared().Line(ctx, "rev-list", "--no-merges", patchWindow, target, "^"+tip)
	if err != nil || theirs == "" {
		return false, err
	}
	known, err := r.Shared().patchIDs(ctx, theirs)
	if err != nil {
		return false, err
	}
	unknown := func(id string) bool { return !slices.Contains(known, id) }
	whole, err := r.Shared().patchIDs(ctx, tip+" "+base)
	if err != nil || len(whole) == 1 && !unknown(whole[0]) {
		return err == nil, err
	}
	ours, err := r.Shared().Line(ctx, "rev-list", tip, "^"+target)
	if err != nil {
		return false, err
	}
	// A merge or an empty commit has no patch, so the count falls short.
	each, err := r.Shared().patchIDs(ctx, ours)
	return err == nil && len(each) == len(strings.Fields(ours)) && !slices.ContainsFunc(each, unknown), err
}

// patchIDs takes lines of a commit and, optionally, what to take as its parent.
func (r Runner) patchIDs(ctx context.Context, commits string) ([]string, error) {
	var ids []string
	diff := []string{"diff-tree", "--stdin", "-p", "--full-index", "--no-renames", "--ignore-submodules=none"}
	err := r.WithLines(commits).pipe(ctx, diff, func(patches io.Reader) error {
		out, err := r.WithStdin(patches).Line(ctx, "patch-id", "--verbatim")
		for line := range strings.Lines(out) {
			id, _, _ := strings.Cut(line, " ")
			ids = append(ids, id)
		}
		return err
	})
	return ids, err
}
