package live

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/checkpoint"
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
