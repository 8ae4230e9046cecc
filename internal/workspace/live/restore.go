package live

import (
	"context"
	"fmt"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
)

// Checkpoint saves the present on request, between steps.
func (o *Workspace) Checkpoint(ctx context.Context, label string) (result api.CheckpointResult, _ error) {
	leave, err := o.Admit()
	if err != nil {
		return result, err
	}
	defer leave()
	release, err := o.permits.Acquire(ctx, permit.Request{Kind: permit.Checkpoint})
	if err != nil {
		return result, err
	}
	defer release()
	c, err := o.Capture(ctx, checkpoint.Options{Manual: true, Label: label, Step: "checkpoint"})
	if err != nil {
		return result, err
	}
	result.Already, result.Skipped = !c.New, o.checkpoints.Skipped()
	result.Checkpoint, err = c.View(ctx)
	return result, err
}

// Restore ends the processes and goes back to a checkpoint, by id or label.
func (o *Workspace) Restore(ctx context.Context, id string) (api.Restoration, error) {
	return o.goBack(ctx,
		func(ctx context.Context) ([]git.State, error) { return o.checkpoints.RehearseRestore(ctx, id) },
		func(ctx context.Context) (api.Restoration, error) { return o.checkpoints.Restore(ctx, id) })
}

// Undo ends the processes and takes back the last step.
func (o *Workspace) Undo(ctx context.Context) (api.Restoration, error) {
	return o.goBack(ctx, o.checkpoints.RehearseUndo, o.checkpoints.Undo)
}

// goBack runs a restore with the tree to itself. It is rehearsed before any
// process is ended, so that a refusal costs nothing.
func (o *Workspace) goBack(
	ctx context.Context,
	rehearse func(context.Context) ([]git.State, error),
	restore func(context.Context) (api.Restoration, error),
) (done api.Restoration, _ error) {
	leave, err := o.Admit()
	if err != nil {
		return done, err
	}
	defer leave()
	defer o.ResumeServices(ctx)
	count, stopAll := o.processes.Running, o.processes.StopAll
	if fromInside(ctx) { // the agent that asks is one of the processes
		count, stopAll = o.processes.Others, o.processes.StopOthers
	}
	stop := func() error {
		running := count()
		if running == 0 {
			return nil
		}
		states, err := rehearse(ctx)
		if err != nil {
			return err
		}
		if err := o.git.CanRestore(ctx, states); err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		caller.Note(ctx, "stopping the processes of %s first (%d running)", o.Record().Name, running)
		return stopAll(ctx, api.EndShutdown)
	}
	// A step that is under way may end by itself; a reservation does not.
	release, err := o.permits.Acquire(ctx, permit.Request{Kind: permit.Restore})
	if fault.Is(err, fault.Busy) {
		if err = stop(); err == nil {
			release, err = o.permits.Acquire(ctx, permit.Request{Kind: permit.Restore})
		}
	}
	if err != nil {
		return done, err
	}
	defer release()
	if err := stop(); err != nil {
		return done, err
	}
	if done, err = restore(ctx); err != nil {
		return done, err
	}
	result, err := o.checkpoints.Latest(ctx)
	if err != nil {
		return done, err
	}
	return done, o.advance(ctx, result)
}
