package git

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// Commit returns the works with whatever was uncommitted made into commits,
// submodules first so that their parents point at theirs. Only State.Commit,
// Tree and Message change; no ref moves.
func Commit(ctx context.Context, works []Work, message string) ([]Work, error) {
	return CommitEach(ctx, works, func(Work) string { return message })
}

// CommitEach is [Commit] with a message for each work.
func CommitEach(ctx context.Context, works []Work, message func(Work) string) ([]Work, error) {
	works = slices.Clone(works)
	byRel := map[string]*Work{}
	for i := range works {
		byRel[works[i].Worktree.Rel] = &works[i]
	}
	for i := range slices.Backward(works) {
		w := &works[i]
		committed, err := w.Worktree.Repo.TreeOf(ctx, w.State.Commit)
		if err != nil {
			return nil, err
		}
		if committed == w.Tree {
			continue
		}
		head := w.State.Commit
		w.Message = message(*w)
		w.State.Commit, err = w.Worktree.commitTree(ctx, w.Tree, w.Message, head)
		if err != nil {
			return nil, err
		}
		if parent, dir := owning(byRel, w.Worktree.Rel); parent != nil {
			parent.Tree, err = parent.Worktree.Repo.repoint(ctx, parent.Tree, dir, head, w.State.Commit)
			if err != nil {
				return nil, err
			}
		}
	}
	return works, nil
}

// repoint returns the tree with its submodule at dir, if it has one, moved.
func (r Repo) repoint(ctx context.Context, tree, dir, head, commit string) (string, error) {
	entries, err := r.listTree(ctx, tree, dir)
	if err != nil || entries[dir].mode != ModeGitlink {
		return tree, err
	}
	if entries[dir].object != head {
		return "", fault.New(fault.Mismatched,
			"the submodule %s has edits, but is not at the commit that its parent names", Quote(dir)).
			WithHint("in the workspace, run git submodule update, or git add the submodule to keep it where it is")
	}
	return r.editTree(ctx, tree, map[string]entry{dir: {mode: ModeGitlink, object: commit}})
}

// commitTree commits as the user, or as berth if git does not know the user.
// An empty parent is left out.
func (w Worktree) commitTree(ctx context.Context, tree, message string, parents ...string) (string, error) {
	git, err := w.Repo.withStore(at(w.configDir())).withIdentity(ctx)
	if err != nil {
		return "", err
	}
	return git.commitTree(ctx, tree, message, parents...)
}

func (r Runner) withIdentity(ctx context.Context) (Runner, error) {
	err := r.Run(ctx, "var", "GIT_COMMITTER_IDENT")
	if Exited(err, 128) {
		caller.Note(ctx, "git has no user.name and user.email here, so the commit is by berth")
		return r.asBerth(), nil
	}
	return r, err
}

func (r Runner) asBerth() Runner {
	return r.WithEnv("GIT_AUTHOR_NAME=berth", "GIT_AUTHOR_EMAIL=berth@localhost", "GIT_COMMITTER_NAME=berth",
		"GIT_COMMITTER_EMAIL=berth@localhost")
}

func (r Runner) commitTree(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", tree}
	for _, parent := range nonEmpty(parents) {
		args = append(args, "-p", parent)
	}
	return r.WithLines(strings.TrimSpace(message)).Line(ctx, args...)
}
