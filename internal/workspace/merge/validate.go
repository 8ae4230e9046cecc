package merge

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/live"
)

// Validate runs one round of a workspace's validation as a step, and remembers the
// result for the work as it was before.
//
// That is for ls, and never stands in for a merge's validation. A used sandbox has
// much that no tree shows: ignored files, empty folders, permissions, temporary files,
// and files that git does not track yet and so hides from a check that asks it for them.
func Validate(ctx context.Context, ws *live.Workspace) (result api.Readiness, err error) {
	step := live.Step{Label: "berth validate", Access: permit.Request{Exclusive: true}}
	err = ws.Step(ctx, step, func(ctx context.Context) (err error) {
		w := ws.Record()
		if len(w.Contract.Validate) == 0 {
			result, err = ws.Contract.Validate(ctx)
			return err
		}
		trees, failure := presentTrees(ctx, ws)
		result, err = ws.Contract.Validate(ctx)
		if err != nil {
			return err
		}
		if trees != nil {
			v := verdict.Verdict{Passed: result.Outcome == api.OutcomeReady}
			failure = verdict.Remember(ctx, ws.Lease.Store(), verdict.Of(w, trees, w.Contract), v)
		}
		if failure != nil {
			caller.Note(ctx, "the result is not remembered: %v", failure)
		}
		return nil
	})
	return result, err
}

// presentTrees returns the work of each repository, or nil if those trees would
// lack a submodule's edits.
func presentTrees(ctx context.Context, ws *live.Workspace) (trees []string, _ error) {
	point, err := ws.Capture(ctx, checkpoint.Options{})
	if err != nil {
		return nil, err
	}
	snapshot, err := point.Snapshot(ctx, ws.Record().Worktrees)
	if err != nil {
		return nil, err
	}
	works, err := snapshot.Work(ctx, git.WorkOptions{})
	if err != nil {
		return nil, err
	}
	for _, work := range works {
		if work.Worktree.Branch != "" {
			trees = append(trees, work.Tree)
		} else if clean, err := work.Clean(ctx); err != nil || !clean {
			return nil, err
		}
	}
	return trees, nil
}
