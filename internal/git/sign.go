package git

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// No key enters a sandbox, so what is committed there is made again on the host,
// as git rebase --gpg-sign would. A signature differs each time it is made. To
// keep a commit from leaving under two ids, as after an undo, a signed copy that
// exists is used again.

// signedPins holds the newest commits that were signed here. Whatever they reach
// counts as signed. A signature alone proves nothing, for a sandbox can write one.
const signedPins = "signed/"

// OutsidePin is a chain of commits that reaches each commit which the user's
// branch was moved to from outside the sandbox.
const OutsidePin = "outside"

// ownBranches starts the names that berth gives to branches.
const ownBranches = "berth/"

// Sign returns head as it is after signing, if the user's configuration demands
// that. Trees, authors, dates and messages stay, and so do the commits that
// keep reaches, that were pushed or that are the user's own. No ref moves.
func (w Worktree) Sign(ctx context.Context, head string, keep ...string) (string, error) {
	copies, err := w.rewrite(ctx, head, append(keep, w.Base), nil)
	return cmp.Or(copies[head], head), err
}

// Sign is [Worktree.Sign] for the commits of each work. Pointers to a submodule's
// commits follow them, in the history, in Tree and in the index. targets maps a
// repository's Rel to its target branch.
func Sign(ctx context.Context, works []Work, targets map[string]string) ([]Work, error) {
	works = slices.Clone(works)
	byRel, moved := map[string]*Work{}, map[*Work]movedPointers{}
	for i := range works {
		byRel[works[i].Worktree.Rel], moved[&works[i]] = &works[i], movedPointers{}
	}
	for i := range slices.Backward(works) {
		w := &works[i]
		keep, err := w.Worktree.settled(ctx, targets[w.Worktree.Rel])
		if err != nil {
			return nil, err
		}
		copies, err := w.Worktree.rewrite(ctx, w.State.Commit, keep, moved[w])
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

// settled returns the commits that the work builds on. Another workspace's branch
// is no such ground: its commits were made in a sandbox too.
func (w Worktree) settled(ctx context.Context, target string) ([]string, error) {
	switch {
	case target == "":
		return []string{w.Base}, nil
	case strings.HasPrefix(target, ownBranches):
		return nil, nil
	}
	tip, err := w.Repo.Tip(ctx, target)
	return []string{w.Base, tip}, err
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
	keep = slices.Concat(keep, signed, pinnedUnder(pins, pushedPrefix), []string{pins[OutsidePin]})
	commits, err := w.ownCommits(ctx, head, keep)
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
	if signs {
		err = w.pinSigned(ctx, copies[head], commits, signed)
	}
	return copies, err
}

// pinSigned pins a new head in place of the earlier ones that it builds on.
func (w Worktree) pinSigned(ctx context.Context, head string, commits []rawCommit, earlier []string) error {
	if err := w.Store().Pin(ctx, signedPins+head, head); err != nil {
		return err
	}
	for _, id := range earlier {
		if slices.ContainsFunc(commits, func(c rawCommit) bool { return slices.Contains(c.parents, id) }) {
			if err := w.Store().Pin(ctx, signedPins+id, ""); err != nil {
				return err
			}
		}
	}
	return nil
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
	options := []string{"--tags", "--exclude=" + ownBranches + "*"}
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

// rawCommit is what a copy of a commit takes from it.
type rawCommit struct {
	id, tree          string
	parents           []string
	author, committer ident
	encoding, message string
	signed            bool
}

type ident struct{ name, email, date string }

func parseIdent(line string) ident {
	name, rest, _ := strings.Cut(line, "<")
	email, date, _ := strings.Cut(rest, ">")
	return ident{strings.TrimSpace(name), email, strings.TrimSpace(date)}
}

// maxCommit bounds a commit object, which is held in memory.
const maxCommit = 16 << 20

func (r Repo) readCommits(ctx context.Context, ids []string) ([]rawCommit, error) {
	commits := make([]rawCommit, len(ids))
	if len(ids) == 0 {
		return nil, nil
	}
	err := r.ReadObjects(ctx, ids, func(i int, size int64, content io.Reader) error {
		if size > maxCommit {
			return fault.New(fault.Limit, "the commit %.12s is larger than %d MiB", ids[i], maxCommit>>20).
				WithHint("shorten its message")
		}
		text, err := io.ReadAll(content)
		commits[i] = parseCommit(ids[i], string(text))
		return err
	})
	return commits, err
}

func parseCommit(id, text string) rawCommit {
	headers, message, _ := strings.Cut(text, "\n\n")
	c := rawCommit{id: id, message: message}
	for line := range strings.SplitSeq(headers, "\n") {
		// As for git, only the first tree and the parents right after it count.
		switch key, value, _ := strings.Cut(line, " "); {
		case key == "tree" && c.tree == "":
			c.tree = value
		case key == "parent" && c.author == ident{}:
			c.parents = append(c.parents, value)
		case key == "author" && c.author == ident{}:
			c.author = parseIdent(value)
		case key == "committer" && c.committer == ident{}:
			c.committer = parseIdent(value)
		case key == "encoding":
			c.encoding = value
		case key == "gpgsig", key == "gpgsig-sha256":
			c.signed = true
		}
	}
	return c
}

// content is the same for a commit and its copy. It lacks the author's name, which
// versions of git trim differently.
func (c rawCommit) content() string {
	return strings.Join(
		slices.Concat(c.parents, []string{c.tree, c.author.email, c.author.date, c.committer.date, c.message}), "\x00")
}

// write makes a copy whose committer is the user. Git may choose the key by the
// committer, so a sandbox must have no say in that.
func (c rawCommit) write(ctx context.Context, git Runner, sign bool) (string, error) {
	args := []string{"commit-tree", c.tree}
	for _, parent := range c.parents {
		args = append(args, "-p", parent)
	}
	if sign {
		args = append(args, "-S")
	}
	git = git.withConfig("i18n.commitEncoding", cmp.Or(c.encoding, "UTF-8")).WithEnv(
		"GIT_AUTHOR_NAME="+c.author.name, "GIT_AUTHOR_EMAIL="+c.author.email,
		"GIT_AUTHOR_DATE=@"+c.author.date, "GIT_COMMITTER_DATE=@"+c.committer.date)
	id, err := git.WithStdin(strings.NewReader(c.message)).Line(ctx, args...)
	if failed, ok := errors.AsType[*Error](err); ok && sign {
		return "", fault.New(fault.Denied, "commit.gpgSign is set, but %.12s could not be signed: %s",
			c.id, failed.Stderr).
			WithHint("nothing has left the workspace; check that git commit can sign in your checkout\n" +
				"berth cannot ask for a passphrase: unlock the key first, in gpg-agent or with ssh-add")
	}
	return id, err
}
