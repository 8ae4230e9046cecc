package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/store"
)

// Diff counts what differs between two points and, unless only that is asked
// for, writes the patch. Like any look, it changes nothing.
func (m *Manager) Diff(ctx context.Context, key store.Key, req api.DiffRequest, patch io.Writer) (api.Diff, error) {
	w, err := m.withStores(ctx, key)
	if err != nil {
		return api.Diff{}, err
	}
	options := git.WorkOptions{Ignored: req.Ignored}
	ctx, forget := git.Remember(ctx)
	defer forget()
	var unasked []git.Autorun
	worksAt := func(id string) (works []git.Work, err error) {
		err = m.lookAt(ctx, w, id, func(point checkpoint.Checkpoint) (err error) {
			var snapshot git.Snapshot
			snapshot, works, err = worksOf(ctx, point, w.Worktrees, ".", options)
			if err == nil && req.From == "" {
				unasked, err = snapshot.Autoruns(ctx)
			}
			return err
		})
		return works, err
	}
	works, err := worksAt(req.To)
	if err != nil {
		return api.Diff{}, err
	}
	noteLeftOut(ctx, works)
	var starts []string
	if req.From == "" {
		starts, err = git.ForkPoints(ctx, works, targets(w))
	} else {
		var earlier []git.Work
		earlier, err = worksAt(req.From)
		for _, work := range earlier {
			starts = append(starts, work.Tree)
		}
	}
	if err != nil {
		return api.Diff{}, err
	}
	diff := api.Diff{Files: []api.FileDiff{}}
	for i, work := range works {
		comparison := git.Comparison{Worktree: work.Worktree, From: starts[i], To: work.Tree}
		files, err := comparison.Files(ctx)
		if err == nil && !req.Stat && len(files) > 0 {
			err = comparison.Patch(ctx, patch, false)
		}
		if err != nil {
			return api.Diff{}, err
		}
		found, err := comparison.Autoruns(ctx, files)
		if err != nil {
			return api.Diff{}, err
		}
		unasked = append(unasked, found...)
		for _, f := range files {
			status := cmp.Or(map[byte]string{'A': "added", 'D': "deleted", 'R': "renamed"}[f.Status], "modified")
			diff.Files = append(diff.Files, api.FileDiff{Path: f.Path, Status: status, OldPath: f.OldPath, Added: f.Added, Deleted: f.Deleted, Binary: f.Binary})
			diff.Added, diff.Deleted = diff.Added+f.Added, diff.Deleted+f.Deleted
		}
	}
	diff.Autoruns = autoruns(unasked)
	return diff, nil
}

// lookAt hands use the checkpoint with an id or, for none, the present. The
// present of a removed workspace is what its removal saved.
func (m *Manager) lookAt(ctx context.Context, w record.Workspace, id string, use func(checkpoint.Checkpoint) error) error {
	if id == "" && w.State == api.Closed {
		id = w.Saved
	}
	if id != "" {
		point, err := m.Archive(w.Key).Get(ctx, id)
		if err != nil {
			return err
		}
		return use(point)
	}
	err := m.peek(ctx, w.Key, use)
	if !errors.Is(err, errNeedsSandbox) {
		return err
	}
	// The workspace has to recover from the crash first. Its services stay down.
	_, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return err
	}
	defer release()
	return m.peek(ctx, w.Key, use)
}

// saved returns a checkpoint that holds all of the present, for work that leaves
// berth. It starts the sandbox only if there is something to save.
func (m *Manager) saved(ctx context.Context, w record.Workspace) (checkpoint.Checkpoint, error) {
	if w.State == api.Closed && w.Saved != "" {
		return m.Archive(w.Key).Get(ctx, w.Saved)
	}
	if point, whole := m.savedAlready(ctx, w.Key); whole {
		return point, nil
	}
	o, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer release()
	leave, err := o.Admit()
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer leave()
	// Taken in the middle of a command, a checkpoint would split it for undo.
	done, err := o.Permits().Acquire(ctx, permit.Request{Kind: permit.Checkpoint})
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer done()
	return present(ctx, o, true)
}

// present takes a checkpoint. A full one is for work that leaves berth, so it
// does not make do with an earlier git state when the last cannot be read.
func present(ctx context.Context, o *owner.Owner, full bool) (checkpoint.Checkpoint, error) {
	if full {
		if _, err := o.Git().Flush(ctx); err != nil {
			return checkpoint.Checkpoint{}, err
		}
	}
	return o.Capture(ctx, checkpoint.Options{Full: full})
}

// worksOf turns the part of a checkpoint that lies under rel into git trees.
func worksOf(ctx context.Context, point checkpoint.Checkpoint, worktrees []git.Worktree, rel string, options git.WorkOptions) (git.Snapshot, []git.Work, error) {
	snapshot, err := point.Snapshot(ctx, worktrees)
	if err != nil {
		return snapshot, nil, err
	}
	snapshot = snapshot.Under(rel)
	works, err := snapshot.Work(ctx, options)
	return snapshot, works, err
}

// targets maps each repository's Rel to the branch that its work is meant for.
func targets(w record.Workspace) map[string]string {
	branches := map[string]string{}
	for _, r := range w.Repos {
		branches[r.Rel] = r.Target
	}
	return branches
}

func workOf(works []git.Work, rel string) git.Work {
	return works[slices.IndexFunc(works, func(work git.Work) bool { return work.Worktree.Rel == rel })]
}

// noteLeftOut names what a person might take for work and the trees lack.
func noteLeftOut(ctx context.Context, works []git.Work) {
	for _, work := range works {
		if len(work.Hidden) > 0 {
			caller.Note(ctx, "edits to files marked skip-worktree or assume-unchanged are left out: %s", git.Few(work.Hidden))
		}
		if len(work.Uncaptured) > 0 {
			caller.Note(ctx, "what the checkpoint does not hold is left out (berth checkpoint says why): %s", git.Few(work.Uncaptured))
		}
		if len(work.Foreign) > 0 {
			caller.Note(ctx, "of a submodule that was cloned inside the workspace only the pointer is taken, so push its commits: %s", git.Few(work.Foreign))
		}
	}
}
