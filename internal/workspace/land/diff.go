// Package land gets work out of a workspace: diff, export, merge and push, and
// the taking of a fork's changes. All of it works from checkpoints, so git on
// the host never reads a tree that a sandbox can write.
package land

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/store"
)

// Diff counts what differs between two points and, unless only that is asked
// for, writes the patch. Like any look, it changes nothing.
func Diff(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.DiffRequest, patch io.Writer,
) (api.Diff, error) {
	w, err := m.WithStores(ctx, key)
	if err != nil {
		return api.Diff{}, err
	}
	options := git.WorkOptions{Ignored: req.Ignored}
	ctx, forget := git.CacheConfig(ctx)
	defer forget()
	var allAutoruns []git.Autorun
	worksAt := func(id string) (works []git.Work, err error) {
		err = lookAt(ctx, m, w, id, func(point checkpoint.Checkpoint) (err error) {
			var snapshot git.Snapshot
			snapshot, works, err = worksOf(ctx, point, w.Worktrees, ".", options)
			if err == nil && req.From == "" {
				allAutoruns, err = snapshot.Autoruns(ctx)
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
		allAutoruns = append(allAutoruns, found...)
		for _, f := range files {
			status := cmp.Or(map[byte]string{'A': "added", 'D': "deleted", 'R': "renamed"}[f.Status], "modified")
			diff.Files = append(diff.Files, api.FileDiff{
				Path: f.Path, Status: status, OldPath: f.OldPath, Added: f.Added, Deleted: f.Deleted, Binary: f.Binary,
			})
			diff.Added, diff.Deleted = diff.Added+f.Added, diff.Deleted+f.Deleted
		}
	}
	diff.Autoruns = autoruns(allAutoruns)
	return diff, nil
}

// lookAt hands use the checkpoint with an id or, for none, the present. The
// present of a removed workspace is what its removal saved.
func lookAt(
	ctx context.Context, m *workspace.Manager, w record.Workspace, id string, use func(checkpoint.Checkpoint) error,
) error {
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
	err := look.Peek(ctx, m, w.Key, use)
	if !errors.Is(err, look.ErrNeedsSandbox) {
		return err
	}
	// The workspace has to recover from the crash first. Its services stay down.
	_, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return err
	}
	defer release()
	return look.Peek(ctx, m, w.Key, use)
}
