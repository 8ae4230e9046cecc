package git

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/caller"
)

// No key enters a sandbox, so what is committed there is made again on the host,
// as git rebase --gpg-sign would. A signature differs each time it is made. To
// keep a commit from leaving under two ids, as after an undo, a signed copy that
// exists is used again.

// signedPins holds the heads that were signed here. Whatever they reach
// counts as signed. A signature alone proves nothing, for a sandbox can write one.
const signedPins = "signed/"

// unsignedPins holds, under the id of each of those, the commit that it is a copy of.
const unsignedPins = "unsigned/"

// OutsidePin is a chain of commits that reaches each commit which the user's
// branch was moved to from outside the sandbox.
const OutsidePin = "outside"

// OwnBranches starts the names that berth gives to branches.
const OwnBranches = "berth/"

// Sign returns head as it is after signing, if the user's configuration demands
// that. Trees, authors, dates and messages stay, and so do the commits that
// keep reaches, that were pushed or that are the user's own. No ref moves.
func (w Worktree) Sign(ctx context.Context, head string, keep ...string) (string, error) {
	copies, err := w.rewrite(ctx, head, append(keep, w.Base), nil)
	return cmp.Or(copies[head], head), err
}

// Sign is [Worktree.Sign] for the commits of each work. Pointers to a submodule's
// commits follow them, in the history, in Tree and in the index. keep is by Rel, and
// stands in for the Base of the worktrees that it has.
func Sign(ctx context.Context, works []Work, keep map[string][]string) ([]Work, error) {
	works = slices.Clone(works)
	byRel, moved := map[string]*Work{}, map[*Work]movedPointers{}
	for i := range works {
		byRel[works[i].Worktree.Rel], moved[&works[i]] = &works[i], movedPointers{}
	}
	for i := range slices.Backward(works) {
		w := &works[i]
		kept, given := keep[w.Worktree.Rel]
		if !given {
			kept = []string{w.Worktree.Base}
		}
		copies, err := w.Worktree.rewrite(ctx, w.State.Commit, kept, moved[w])
		if err != nil {
			return nil, err
		}
		w.State.Commit = cmp.Or(copies[w.State.Commit], w.State.Commit)
		for _, tree := range []*string{&w.Tree, &w.State.Index} {
			*tree, err = moved[w].apply(ctx, w.Worktree.Repo, *tree)
			if err != nil {
				return nil, err
			}
		}
		if parent, dir := owning(byRel, w.Worktree.Rel); parent != nil && len(copies) > 0 {
			moved[parent][dir] = copies
		}
	}
	return works, nil
}

// SignedOriginals returns the commits that a tip has signed copies of. A branch
// that moves from those to the tip loses nothing.
func (w Worktree) SignedOriginals(ctx context.Context, tip string) (originals []string, _ error) {
	pins, err := w.Store().Pins()
	if err != nil {
		return nil, err
	}
	for name, original := range pins {
		if copied, ok := strings.CutPrefix(name, unsignedPins); ok {
			has, err := w.Repo.IsAncestor(ctx, copied, tip)
			if err != nil {
				return nil, err
			}
			if has {
				originals = append(originals, original)
			}
		}
	}
	return originals, nil
}

// movedPointers has, by a submodule's directory, the copy of each commit that was rewritten.
type movedPointers map[string]map[string]string

func (m movedPointers) apply(ctx context.Context, r Repo, tree string) (string, error) {
	edits := map[string]entry{}
	for dir, copies := range m {
		entries, err := r.listTree(ctx, tree, dir)
		if err != nil {
			return "", err
		}
		if e := entries[dir]; e.mode == ModeGitlink && copies[e.object] != "" {
			edits[dir] = entry{mode: ModeGitlink, object: copies[e.object]}
		}
	}
	return r.editTree(ctx, tree, edits)
}

// rewrite returns the copy of each commit that had to change.
func (w Worktree) rewrite(
	ctx context.Context, head string, keep []string, moved movedPointers,
) (map[string]string, error) {
	if head == "" || slices.Contains(keep, head) {
		return nil, nil
	}
	ctx = caller.Outside(ctx, w.Tree)
	git, signs, err := w.signer(ctx)
	if err != nil || !signs && len(moved) == 0 {
		return nil, err
	}
	pins, err := w.Store().Pins()
	if err != nil {
		return nil, err
	}
	signed := pinnedUnder(pins, signedPins)
	keep = slices.Concat(keep, signed, pinnedUnder(pins, pushedPrefix))
	commits, err := w.ownCommits(ctx, head, keep)
	if err == nil {
		commits, err = w.withoutUsersSigned(ctx, commits, pins[OutsidePin], keep)
	}
	if err != nil || len(commits) == 0 {
		return nil, err
	}
	known := map[string]string{}
	if signs {
		caller.Status(ctx, "signing the commits of %s", cmp.Or(w.Branch, w.Rel))
		known, err = w.signedCopies(ctx, signed)
		if err != nil {
			return nil, err
		}
	}
	git, err = git.withIdentity(ctx)
	if err != nil {
		return nil, err
	}
	copies := map[string]string{}
	for _, c := range commits {
		was := c.content()
		for i, parent := range c.parents {
			c.parents[i] = cmp.Or(copies[parent], parent)
		}
		c.tree, err = moved.apply(ctx, w.Repo, c.tree)
		if err != nil {
			return nil, err
		}
		if !signs && c.content() == was {
			continue
		}
		copies[c.id] = known[c.content()]
		if copies[c.id] == "" {
			copies[c.id], err = c.write(ctx, git, signs)
		}
		if err != nil {
			return nil, err
		}
	}
	if copies[head] == "" {
		return copies, nil
	}
	// A copy that is unsigned differs only in its pointers to submodules.
	prefix := signedPins
	if !signs {
		prefix = "repointed/"
	}
	if err := w.Store().Pin(ctx, prefix+copies[head], copies[head]); err != nil {
		return nil, err
	}
	return copies, w.Store().Pin(ctx, unsignedPins+copies[head], head)
}

// withoutUsersSigned drops the commits that the user made and signed outside the
// sandbox, unless they build on one that has to change.
func (w Worktree) withoutUsersSigned(
	ctx context.Context, commits []rawCommit, outside string, keep []string,
) ([]rawCommit, error) {
	if outside == "" || len(commits) == 0 {
		return commits, nil
	}
	users, err := w.Repo.Shared().Offline().WithLines(Without(keep...)...).
		Line(ctx, "rev-list", "--ignore-missing", outside, "--stdin")
	changes := map[string]bool{}
	for _, c := range commits {
		changes[c.id] = !c.signed || !strings.Contains(users, c.id) ||
			slices.ContainsFunc(c.parents, func(parent string) bool { return changes[parent] })
	}
	return slices.DeleteFunc(commits, func(c rawCommit) bool { return !changes[c.id] }), err
}

// signer returns the runner to commit with, and whether it has to sign. It starts
// the signing program from the user's checkout. Conditional includes can make the
// checkout's configuration differ from the worktree's, and either may demand it.
func (w Worktree) signer(ctx context.Context) (git Runner, signs bool, _ error) {
	checkout, err := w.Repo.Trusted(ctx)
	if err != nil {
		return git, false, err
	}
	for _, gitDir := range []string{checkout.GitDir, w.configDir()} {
		git = w.Repo.withStore(inTree(gitDir, checkout.home()))
		entries, err := git.entries(ctx)
		if err != nil || entries.demandSigning() {
			return git, true, err
		}
	}
	return git, false, nil
}

// demandSigning counts a value that git cannot read as true.
func (e Entries) demandSigning() bool {
	value, _ := e.overridden("commit.gpgsign")
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(value))
}

// overridden returns the user's value of a key that [hardening] sets after it.
func (e Entries) overridden(key string) (value string, set bool) {
	var values []string
	for other, value := range e.All {
		if other == key {
			values = append(values, value)
		}
	}
	if len(values) < 2 {
		return "", false
	}
	return values[len(values)-2], true
}

// usersRefs are the options of git rev-list for the branches and tags that no
// workspace commits to.
func (w Worktree) usersRefs(ctx context.Context) ([]string, error) {
	options := []string{"--tags", "--exclude=" + OwnBranches + "*"}
	for _, marker := range glob(w.Repo.CommonDir, "worktrees/*/"+markerFile) {
		branch, err := w.Repo.branchAt(ctx, filepath.Join(w.Repo.CommonDir, filepath.Dir(marker)))
		if err != nil {
			return nil, err
		}
		options = append(options, "--exclude="+branch)
	}
	return append(options, "--exclude="+w.Branch, "--branches"), nil
}

// ownCommits returns, parents first, the commits of head that were made in a
// workspace and have not left it, and those that descend from one.
func (w Worktree) ownCommits(ctx context.Context, head string, keep []string) ([]rawCommit, error) {
	list := func(without ...string) ([]string, error) {
		args := []string{"rev-list", "--topo-order", "--reverse", "--ignore-missing", head, "--stdin",
			"--not", "--remotes", "--glob=" + MergedRefs + "*"}
		out, err := w.Repo.Shared().Offline().WithLines(Without(keep...)...).Line(ctx, append(args, without...)...)
		return strings.Fields(out), err
	}
	unpublished, err := list()
	if err != nil || len(unpublished) == 0 {
		return nil, err
	}
	users, err := w.usersRefs(ctx)
	if err != nil {
		return nil, err
	}
	unshared, err := list(users...)
	if err != nil {
		return nil, err
	}
	stored, err := w.Store().contents()
	if err != nil {
		return nil, err
	}
	own := map[string]bool{}
	for _, id := range unshared {
		own[id] = true
	}
	commits, err := w.Repo.readCommits(ctx, unpublished)
	for _, c := range commits {
		// A commit from the sandbox stays one when the user puts a branch on it.
		own[c.id] = own[c.id] || stored.has(c.id) ||
			slices.ContainsFunc(c.parents, func(p string) bool { return own[p] })
	}
	return slices.DeleteFunc(commits, func(c rawCommit) bool { return !own[c.id] }), err
}

// signedCopies finds, by their content, the commits that were signed here, and
// the latest that have left any workspace: a fork's may be among them.
func (w Worktree) signedCopies(ctx context.Context, signed []string) (map[string]string, error) {
	users, err := w.usersRefs(ctx)
	if err != nil {
		return nil, err
	}
	known := map[string]string{}
	for _, from := range [][]string{append(users, "--remotes", "--max-count=1000"), signed} {
		args := slices.Concat([]string{"rev-list", "--ignore-missing", "--stdin"}, from)
		out, err := w.Repo.Shared().Offline().WithLines(Without(w.Base)...).Line(ctx, args...)
		if err != nil {
			return nil, err
		}
		commits, err := w.Repo.readCommits(ctx, strings.Fields(out))
		if err != nil {
			return nil, err
		}
		for _, c := range commits {
			if c.signed {
				known[c.content()] = c.id
			}
		}
	}
	return known, nil
}
