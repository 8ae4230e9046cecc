package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// CopyUncommitted gives a fresh tree the staged, unstaged and untracked work of
// the checkouts that its worktrees were made from. It only reads those checkouts.
// Untracked files beneath the paths that were carried in are no work.
func (l *Log) CopyUncommitted(ctx context.Context, carried []string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return err
	}
	states, err := l.tree.sync(ctx)
	if err != nil {
		return err
	}
	if err := l.tree.update(ctx, states, false); err != nil {
		return err
	}
	target := map[string]version{}
	for i := range states {
		worktree := l.worktreeOf(states[i].Worktree)
		if worktree.Repo.Root == "" {
			continue
		}
		if err := readCheckout(ctx, worktree, &states[i]); err != nil {
			return err
		}
		if err := l.writer.addUncommitted(ctx, worktree, carried, target); err != nil {
			return err
		}
	}
	p := l.writer.newPlan(l.tree.seen, target, true)
	l.writer.orderUncommitted(&p)
	if _, err := l.writer.stage(ctx, p, false, l.writer.readCheckouts); err != nil {
		return err
	}
	if err := l.writer.write(ctx, &p); err != nil {
		return err
	}
	if err := l.writer.restoreGit(ctx, states); err != nil {
		return err
	}
	_, err = l.saver.take(ctx, header{Kind: api.CheckpointCreated, Step: "your uncommitted work"}, takeOptions{})
	return err
}

// readCheckout sets a state to the HEAD and index of the user's checkout.
func readCheckout(ctx context.Context, worktree git.Worktree, state *git.State) error {
	head, err := worktree.Repo.Head(ctx)
	if err != nil {
		return err
	}
	if worktree.Branch != "" && head != worktree.Base {
		return fault.New(fault.Invalid,
			"the uncommitted work in %s belongs to commit %.10s, but the workspace would start from %.10s",
			worktree.Repo.Root, head, worktree.Base).
			WithHint("leave out --from and choose a branch that does not exist yet, or leave out --dirty")
	}
	state.Commit = head
	unmerged, err := worktree.Repo.Git().Fields(ctx, "ls-files", "--unmerged", "-z")
	if err != nil {
		return err
	} else if len(unmerged) > 0 {
		return fault.New(fault.MergeConflict, "%s has unresolved conflicts; nothing was created", worktree.Repo.Root).
			WithHint("resolve them first, or leave out --dirty")
	}
	state.Index, err = worktree.Repo.Git().StagedTree(ctx, filepath.Join(worktree.Repo.GitDir, "index"))
	if errors.Is(err, fs.ErrNotExist) {
		state.Index, err = worktree.Repo.EmptyTree(), nil
	}
	return err
}

// addUncommitted adds to target each path at which a checkout may differ from
// the worktree's base, with the directories above it.
func (wr *writer) addUncommitted(
	ctx context.Context, worktree git.Worktree, carried []string, target map[string]version,
) error {
	base := cmp.Or(worktree.Base, worktree.Repo.EmptyTree())
	changed, err := worktree.Repo.Git().Fields(ctx, "diff-index",
		"-z", "--name-only", "--no-renames", "--ignore-submodules=all", base, "--")
	if err != nil {
		return err
	}
	untracked, err := worktree.Repo.Git().Fields(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	untracked = slices.DeleteFunc(untracked, func(name string) bool {
		return subpath.WithinAny(carried, inWorktree(worktree, name))
	})
	var look func(name string) (scan.Entry, error)
	look = func(name string) (scan.Entry, error) {
		path := inWorktree(worktree, name)
		if v, ok := target[path]; ok {
			return v.Entry, nil
		}
		// Nothing is read through a link that has taken a directory's place.
		if dir := scan.Parent(name); dir != "" {
			if parent, err := look(dir); err != nil || parent.Kind != scan.Dir {
				target[path] = version{}
				return scan.Entry{}, err
			}
		}
		r, err := scan.Stat(filepath.Join(worktree.Repo.Root, name))
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return r.Entry, &fs.PathError{Op: "read", Path: filepath.Join(worktree.Repo.Root, name), Err: err}
		}
		if r.Kind == scan.File {
			r.Content = "unread"
		} else if have := wr.tree.seen(path); r.Kind == scan.Dir && have.Kind == scan.Dir {
			r.Entry = have.Entry
		}
		target[path] = version{Entry: r.Entry}
		return r.Entry, nil
	}
	for _, name := range slices.Concat(changed, untracked) {
		if strings.HasSuffix(name, "/") {
			caller.Note(ctx, "%s is a repository of its own, and was left out", git.Quote(name))
		} else if _, err := look(name); err != nil {
			return err
		}
	}
	return nil
}

func (wr *writer) readCheckouts(_ context.Context, files []wanted, use consumer) error {
	for _, f := range files {
		worktree := wr.worktreeOf(f.path)
		source := filepath.Join(worktree.Repo.Root, nameIn(worktree, f.path))
		file, err := os.Open(source)
		if err != nil {
			return err
		}
		err = use(f, io.LimitReader(file, f.Size))
		_ = file.Close()
		if err != nil {
			return err
		}
		if now, _ := scan.Stat(source); now.Size != f.Size {
			return fault.New(fault.Busy, "%s changed while it was being copied", git.Quote(source)).
				WithHint("repeat the command")
		}
	}
	return nil
}
