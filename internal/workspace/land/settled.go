package land

import (
	"context"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
)

// WorkToMerge returns the present work of each worktree. It refuses a workspace
// that is in the middle of a git operation. The caller is in a step.
func WorkToMerge(ctx context.Context, ws *live.Workspace) ([]git.Work, error) {
	point, err := present(ctx, ws)
	if err != nil {
		return nil, err
	}
	return settledWork(ctx, ws.Record(), point)
}

// SavedWorkToMerge is [WorkToMerge] outside a step. It starts the sandbox only
// if there is something to save.
func SavedWorkToMerge(ctx context.Context, m *workspace.Manager, w record.Workspace) ([]git.Work, error) {
	point, err := savedPoint(ctx, m, w)
	if err != nil {
		return nil, err
	}
	return settledWork(ctx, w, point)
}

func settledWork(ctx context.Context, w record.Workspace, point checkpoint.Checkpoint) ([]git.Work, error) {
	_, works, err := worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
	if err != nil {
		return nil, err
	}
	if err := CheckSettled(w, works, "merged"); err != nil {
		return nil, err
	}
	noteLeftOut(ctx, works)
	return works, nil
}
