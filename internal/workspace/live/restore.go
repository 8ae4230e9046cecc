package live

import (
	"context"
	"fmt"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/news"
	"github.com/berth/berth/tool"
)

// Restore goes back to a checkpoint, by id or label.
func (ws *Workspace) Restore(ctx context.Context, id string) (api.Restoration, error) {
	return ws.goBack(ctx, news.Restore,
		func(ctx context.Context) ([]git.State, error) { return ws.Checkpoints.CheckRestore(ctx, id) },
		func(ctx context.Context) (api.Restoration, error) { return ws.Checkpoints.Restore(ctx, id) })
}

// Undo takes back the last step.
func (ws *Workspace) Undo(ctx context.Context) (api.Restoration, error) {
	return ws.goBack(ctx, news.Undo, ws.Checkpoints.CheckUndo, ws.Checkpoints.Undo)
}

// goBack runs a restore with the tree to itself: the services are stopped and the other
// processes paused. A service that stopped afterwards would write over what was restored.
// It is rehearsed before any is stopped, so that a refusal costs nothing.
func (ws *Workspace) goBack(
	ctx context.Context, cause news.Cause,
	rehearse func(context.Context) ([]git.State, error),
	restore func(context.Context) (api.Restoration, error),
) (done api.Restoration, _ error) {
	leave, err := ws.Admit()
	if err != nil {
		return done, err
	}
	defer leave()
	defer ws.Contract.ResumeServices(ctx)
	release, err := ws.permits.Acquire(ctx, permit.Request{Exclusive: true})
	if err != nil {
		return done, err
	}
	defer release()
	services := ws.Contract.runner.Running()
	pause, err := ws.Processes.Pause(ctx, services...)
	if err != nil {
		return done, fmt.Errorf("nothing was restored: %w", err)
	}
	defer pause.Resume(ctx)
	if len(services) > 0 {
		states, err := rehearse(ctx)
		if err != nil {
			return done, err
		}
		if err := ws.Git.CanRestore(ctx, states); err != nil {
			return done, fmt.Errorf("nothing was restored: %w", err)
		}
		caller.Status(ctx, "stopping the services of %s", ws.Record().Name)
		if err := ws.Contract.StopServices(ctx); err != nil {
			return done, err
		}
	}
	done, err = restore(ctx)
	if err != nil {
		return done, err
	}
	// The restore is complete, and an error would invite a second undo.
	lasting := context.WithoutCancel(ctx)
	done.Ended = pause.EndWriters(lasting)
	if !done.Already {
		change := news.Of(cause, done)
		if change.More > 0 || ws.Contract.IsInput(change.Files) {
			done.OutdatedSetup, _ = ws.Contract.runner.Outdated(ctx) // it is only advice
		}
		change.OutdatedSetup = done.OutdatedSetup
		ws.Announce(ctx, change)
	}
	result, err := ws.Checkpoints.Latest(lasting)
	if err == nil {
		err = ws.recordHeads(lasting, result)
	}
	if err != nil {
		caller.Note(ctx, "the restore is done, but berth show has the earlier commit until the next step: %v", err)
	}
	return done, nil
}

// Announce leaves word of a change for the workspace's agents, but for the one whose
// call made it. The caller has the exclusive permit, and has yet to let them go on.
func (ws *Workspace) Announce(ctx context.Context, change news.Change) {
	change.By = tool.Current(ctx).Session
	if err := news.Post(ws.Record().Dir, change); err != nil {
		caller.Note(ctx, "an agent in %s will not be told of this change: %v", ws.Record().Name, err)
	}
}
