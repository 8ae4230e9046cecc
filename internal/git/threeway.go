package git

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// merger runs git's merge off to the side. It adds objects to the worktree's
// store and changes nothing else.
type merger struct {
	worktree Worktree
	git      Runner
}

// merger takes attributes, and so merge drivers, from the checkout of the user's
// that holds the target, or else from the one that the worktree was made from.
func (w Worktree) merger(ctx context.Context, target string) (merger, error) {
	checkout := w.Repo
	if target != "" {
		holders, err := w.Repo.holders(ctx, target)
		if err != nil {
			return merger{}, err
		}
		if len(holders) > 0 {
			checkout = holders[0]
		}
	}
	checkout, err := checkout.Trusted(ctx)
	checkout.Store = w.Repo.Store
	return merger{w, checkout.Git()}, err
}

// textDriver is git's own merge of text, as a merge driver. Git takes a high exit
// code, as that for a binary file, for a crash.
const textDriver = "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1"

// withoutMergeDrivers is for a merge that the user has not asked for. A driver such as
// npm's runs a package manager on what a sandbox wrote, in the user's checkout, and
// leaves its result there. One that only keeps our side runs nothing, and stays.
func (r Runner) withoutMergeDrivers(ctx context.Context) (Runner, error) {
	config, err := r.Config(ctx)
	for name, command := range config.subsections("merge", "driver") {
		if !slices.Contains([]string{"true", "/bin/true", "/usr/bin/true", "exit 0", ":"}, strings.TrimSpace(command)) {
			r = r.withConfig("merge."+name+".driver", textDriver)
		}
	}
	return r, err
}

// mergeResult is a merged tree. Where text conflicts, it has git's markers.
type mergeResult struct {
	tree string
	// conflicts has, for each path, the entries of the base, ours and theirs.
	conflicts map[string][3]entry
	// misplaced is set by a conflict between renamed directories that names no path.
	misplaced bool
}

func (r mergeResult) clean() bool { return len(r.conflicts) == 0 && !r.misplaced }

// paths names the conflicts from the workspace's root.
func (r mergeResult) paths(w Worktree) []string {
	if r.misplaced {
		return []string{w.Rel}
	}
	return w.fromRoot(slices.Sorted(maps.Keys(r.conflicts)))
}

// merge merges two commits.
func (m merger) merge(ctx context.Context, ours, theirs string) (mergeResult, error) {
	out, err := m.git.Fields(ctx, "merge-tree",
		"--write-tree", "-z", "--no-messages", "--allow-unrelated-histories", ours, theirs)
	if err != nil && (!Exited(err, 1) || len(out) == 0) {
		return mergeResult{}, err
	}
	result := mergeResult{tree: out[0], conflicts: map[string][3]entry{}}
	for _, line := range out[1:] {
		about, name, _ := strings.Cut(line, "\t")
		if f := strings.Fields(about); len(f) == 3 {
			stages := result.conflicts[name]
			stages[f[2][0]-'1'] = entry{mode: f[0], object: f[1]}
			result.conflicts[name] = stages
		}
	}
	result.misplaced = err != nil && len(result.conflicts) == 0
	return result, nil
}

// standIn makes a commit of berth's own that no ref will have. Before git 2.40,
// merge-tree takes only commits, and its base only from their history.
func (r Repo) standIn(ctx context.Context, tree string, parents ...string) (string, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "tree %s\n", tree)
	for _, parent := range nonEmpty(parents) {
		fmt.Fprintf(&text, "parent %s\n", parent)
	}
	fmt.Fprintf(&text, "author %[1]s %[2]d +0000\ncommitter %[1]s %[2]d +0000\n\nstand-in\n",
		"berth <berth@localhost>", time.Now().Unix())
	return r.storeCommit(ctx, text.String())
}

// storeCommit stores the text of a commit as it is.
func (r Repo) storeCommit(ctx context.Context, text string) (string, error) {
	return r.Shared().WithStdin(strings.NewReader(text)).Line(ctx, "hash-object", "-w", "-t", "commit", "--stdin")
}

// withSquashed returns a target's commit or, if berth has squashed some of the
// worktree's commits into it, a stand-in that descends from those too.
func (w Worktree) withSquashed(ctx context.Context, target string) (string, error) {
	squashed, err := w.squashedInto(ctx, target)
	if err != nil || len(squashed) == 0 {
		return target, err
	}
	tree, err := w.Repo.TreeOf(ctx, target)
	if err != nil {
		return "", err
	}
	return w.Repo.standIn(ctx, tree, append(squashed, target)...)
}
