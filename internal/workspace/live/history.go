package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
)

// Checkpoint saves the present on request, between steps.
func (ws *Workspace) Checkpoint(ctx context.Context, label string) (result api.CheckpointResult, _ error) {
	release, err := ws.Acquire(ctx, permit.Request{Exclusive: true})
	if err != nil {
		return result, err
	}
	defer release()
	c, err := ws.Capture(ctx, checkpoint.Options{Manual: true, Label: label, Step: "checkpoint"})
	if err != nil {
		return result, err
	}
	result.Already, result.Skipped = !c.New, ws.Checkpoints.Skipped()
	result.Checkpoint, err = c.View(ctx)
	return result, err
}

// Archive reads the stored checkpoints.
func (ws *Workspace) Archive() checkpoint.Archive {
	return checkpoint.Archive{Store: ws.Lease.Store(), Blobs: ws.opts.Blobs, Key: ws.Lease.Key()}
}

// Restore ends the processes and goes back to a checkpoint, by id or label.
func (ws *Workspace) Restore(ctx context.Context, id string) (api.Restoration, error) {
	return ws.goBack(ctx,
		func(ctx context.Context) ([]git.State, error) { return ws.Checkpoints.CheckRestore(ctx, id) },
		func(ctx context.Context) (api.Restoration, error) { return ws.Checkpoints.Restore(ctx, id) })
}

// Undo ends the processes and takes back the last step.
func (ws *Workspace) Undo(ctx context.Context) (api.Restoration, error) {
	return ws.goBack(ctx, ws.Checkpoints.CheckUndo, ws.Checkpoints.Undo)
}

// goBack runs a restore with the tree to itself. It is rehearsed before any
// process is ended, so that a refusal costs nothing.
func (ws *Workspace) goBack(
	ctx context.Context,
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
	count, stopAll := ws.Processes.Running, ws.Processes.StopAll
	if fromInside(ctx) { // the agent that asks is one of the processes
		count, stopAll = ws.Processes.Others, ws.Processes.StopOthers
	}
	if running := count(); running > 0 {
		states, err := rehearse(ctx)
		if err != nil {
			return done, err
		}
		if err := ws.Git.CanRestore(ctx, states); err != nil {
			return done, fmt.Errorf("nothing was restored: %w", err)
		}
		caller.Note(ctx, "stopping the processes of %s first (%d running)", ws.Record().Name, running)
		if err := stopAll(ctx, api.EndShutdown); err != nil {
			return done, err
		}
	}
	done, err = restore(ctx)
	if err != nil {
		return done, err
	}
	// The restore is complete, and an error would invite a second undo. The next
	// checkpoint records the heads in any case.
	lasting := context.WithoutCancel(ctx)
	result, err := ws.Checkpoints.Latest(lasting)
	if err == nil {
		err = ws.recordHeads(lasting, result)
	}
	if err != nil {
		caller.Note(ctx, "the restore is done, but berth show has the earlier commit until the next step: %v", err)
	}
	return done, nil
}

// Peek hands use the present as [checkpoint.Log.Peek] has it. It takes no permit,
// so it neither waits for a command nor splits one for undo.
func (ws *Workspace) Peek(ctx context.Context, use func(checkpoint.Checkpoint) error) error {
	leave, err := ws.admit()
	if err != nil {
		return err
	}
	defer leave()
	if err := ws.checkTrees(); err != nil {
		return err
	}
	present, err := ws.Checkpoints.Peek(ctx, ws.Processes.Running() > 0)
	if err != nil {
		return err
	}
	return use(present)
}

func (ws *Workspace) checkTrees() error {
	for _, r := range ws.Record().Repos {
		if _, err := os.Lstat(r.Path); errors.Is(err, fs.ErrNotExist) {
			return ws.Record().MissingTree(r.Path)
		}
	}
	return nil
}
