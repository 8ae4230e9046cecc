package merge

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/live"
)

// Validate runs one round of a workspace's validation as a step, and remembers the
// result for the work as it was before.
func Validate(ctx context.Context, ws *live.Workspace) (result api.Readiness, err error) {
	step := live.Step{Label: "berth validate", Access: permit.Request{Exclusive: true}}
	err = ws.Step(ctx, step, func(ctx context.Context) (err error) {
		if len(ws.Record().Contract.Validate) == 0 {
			result, err = ws.Contract.Validate(ctx)
			return err
		}
		before, unnamed := survey(ctx, ws)
		result, err = ws.Contract.Validate(ctx)
		if err != nil {
			return err
		}
		if unnamed == nil {
			unnamed = remember(ctx, ws, before, result)
		}
		if unnamed != nil {
			caller.Note(ctx, "the result is not remembered: %v", unnamed)
		}
		return nil
	})
	return result, err
}

// contents is what a workspace holds.
type contents struct {
	// trees has the work of each repository. It is nil if they lack a submodule's edits.
	trees []string
	// only says that a new sandbox on those trees would have the same files.
	only bool
}

func remember(ctx context.Context, ws *live.Workspace, before contents, result api.Readiness) error {
	if before.trees == nil {
		return nil
	}
	w := ws.Record()
	v := verdict.Verdict{Passed: result.Outcome == api.OutcomeReady, Clean: before.only}
	if v.Passed && v.Clean { // an editor or a person's shell holds no permit
		after, err := survey(ctx, ws)
		v.Clean = err == nil && slices.Equal(after.trees, before.trees)
	}
	return verdict.Remember(ctx, ws.Lease.Store(), verdict.Of(w, before.trees, w.Contract), v)
}

func survey(ctx context.Context, ws *live.Workspace) (found contents, _ error) {
	w := ws.Record()
	point, err := ws.Capture(ctx, checkpoint.Options{})
	if err != nil {
		return found, err
	}
	snapshot, err := point.Snapshot(ctx, w.Worktrees)
	if err != nil {
		return found, err
	}
	works, err := snapshot.Work(ctx, git.WorkOptions{})
	if err != nil {
		return found, err
	}
	// What set-up, services and data hooks made may be stale, or made by hand.
	c := w.Contract
	found.only = len(c.Setup)+len(c.Services)+len(snapshot.Skipped)+ws.Processes.Running() == 0 &&
		c.Data == contract.Data{}
	for _, work := range works {
		if work.Worktree.Branch != "" {
			found.trees = append(found.trees, work.Tree)
		} else if committed, err := work.Worktree.Repo.TreeOf(ctx, work.State.Commit); committed != work.Tree {
			return contents{}, err
		}
		found.only = found.only && len(work.Hidden)+len(work.Uncaptured)+len(work.Foreign) == 0
	}
	// A package may have been installed in the home, which only a shared tree shows the host.
	if !found.only || !ws.Tree.Shared() {
		return contents{trees: found.trees}, nil
	}
	if used, unreadable := trash.Home(w.Dir, nil); unreadable != nil || len(used) > 0 {
		return contents{trees: found.trees}, nil
	}
	found.only, err = snapshot.AllIn(ctx, works)
	return found, err
}
