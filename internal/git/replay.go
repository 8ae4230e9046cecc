package git

import (
	"context"
	"io"
	"strings"
)

// squashWindow bounds how many commits are tried as the end of a squash.
const squashWindow = 50

// pick is a commit that a rebase has to make again.
type pick struct {
	id, parent, tree string
	// kept is its text without what a rebase replaces or makes void: the author's
	// line, and then the encoding and the message.
	author, rest string
}

// replay rebases head's commits beyond base onto a commit, as git rebase does. It
// leaves out those whose changes are there already. It returns "" if they cannot
// be replayed one by one: some conflict, or one is a merge, whose resolutions a
// rebase would drop.
func (m merger) replay(ctx context.Context, head, base, onto string) (string, error) {
	picks, linear, err := m.picks(ctx, head, base)
	if err != nil || !linear {
		return "", err
	}
	tip, stuck, err := m.apply(ctx, picks, onto)
	if err != nil || tip != "" {
		return tip, err
	}
	// The steps of work that was squashed into the target conflict with their sum.
	r := m.worktree.Repo
	for i := len(picks) - 1; i >= max(stuck, len(picks)-squashWindow); i-- {
		landed, err := r.contentLanded(ctx, picks[i].id, onto)
		if err != nil {
			return "", err
		}
		if landed {
			tip, _, err = m.apply(ctx, picks[i+1:], onto)
			return tip, err
		}
	}
	return "", nil
}

// picks lists the commits, oldest first, less those that base has as patches.
func (m merger) picks(ctx context.Context, head, base string) (picks []pick, linear bool, _ error) {
	r := m.worktree.Repo
	out, err := r.Shared().Line(ctx, "rev-list", "--reverse", "--topo-order", "--right-only", "--cherry-mark",
		"--parents", base+"..."+head, "--")
	if err != nil {
		return nil, false, err
	}
	var ids []string
	for line := range strings.Lines(out) {
		commits := strings.Fields(line[1:])
		if len(commits) != 2 {
			return nil, false, nil
		}
		if line[0] != '=' {
			picks, ids = append(picks, pick{id: commits[0], parent: commits[1]}), append(ids, commits[0])
		}
	}
	err = r.ReadObjects(ctx, ids, func(i int, _ int64, content io.Reader) error {
		text, err := io.ReadAll(content)
		picks[i].parse(string(text))
		return err
	})
	return picks, true, err
}

func (p *pick) parse(text string) {
	headers, message, _ := strings.Cut(text, "\n\n")
	for line := range strings.SplitSeq(headers, "\n") {
		switch name, value, _ := strings.Cut(line, " "); name {
		case "tree":
			p.tree = value
		case "author":
			p.author = line + "\n"
		case "encoding":
			p.rest = line + "\n"
		}
	}
	p.rest += "\n" + message
}

// apply returns the last commit that it made, or "" and the index of the pick that conflicts.
func (m merger) apply(ctx context.Context, picks []pick, onto string) (tip string, stuck int, _ error) {
	r := m.worktree.Repo
	tree, err := r.TreeOf(ctx, onto)
	if err != nil {
		return "", 0, err
	}
	committer, err := m.worktree.committer(ctx)
	if err != nil {
		return "", 0, err
	}
	tip = onto
	for i, p := range picks {
		ours, err := r.standIn(ctx, tree, p.parent)
		if err != nil {
			return "", 0, err
		}
		merged, err := m.merge(ctx, ours, p.id)
		if err != nil || !merged.clean() {
			return "", i, err
		}
		if merged.tree == tree {
			// A commit that was made empty on purpose stays.
			before, err := r.TreeOf(ctx, p.parent)
			if err != nil {
				return "", 0, err
			}
			if before != p.tree {
				continue
			}
		}
		tree = merged.tree
		tip, err = r.storeCommit(ctx, "tree "+tree+"\nparent "+tip+"\n"+p.author+"committer "+committer+"\n"+p.rest)
		if err != nil {
			return "", 0, err
		}
	}
	return tip, 0, nil
}

// committer is the user and the time, or berth if git does not know the user.
func (w Worktree) committer(ctx context.Context) (string, error) {
	git := at(w.configDir())
	who, err := git.Line(ctx, "var", "GIT_COMMITTER_IDENT")
	if Exited(err, 128) {
		return git.asBerth().Line(ctx, "var", "GIT_COMMITTER_IDENT")
	}
	return who, err
}

// shared reports whether others may have one of head's commits beyond onto: it has
// been pushed, or the user made it on a branch of their own.
func (w Worktree) shared(ctx context.Context, head, onto string, keepBase bool) (bool, error) {
	pins, err := w.Store().Pins()
	if err != nil {
		return false, err
	}
	git := w.Repo.Shared()
	all, err := git.Line(ctx, "rev-list", "--count", head, "^"+onto, "--")
	if err != nil {
		return false, err
	}
	known := append(pinnedUnder(pins, pushedPrefix), pins[OutsidePin], onto)
	if keepBase {
		known = append(known, w.Base)
	}
	private, err := git.WithLines(Without(known...)...).Line(ctx, "rev-list", "--count", "--ignore-missing", "--stdin",
		head, "--not", "--remotes", "--")
	return private != all, err
}
