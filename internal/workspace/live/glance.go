package live

import (
	"context"

	"github.com/berth/berth/internal/checkpoint"
)

// PeekFiles is [Workspace.Peek] with git as the last step left it.
func (ws *Workspace) PeekFiles(ctx context.Context, use func(checkpoint.Checkpoint) error) error {
	leave, err := ws.admit()
	if err != nil {
		return err
	}
	defer leave()
	if err := ws.checkTrees(); err != nil {
		return err
	}
	present, err := ws.Checkpoints.PeekFiles(ctx, ws.Git.States())
	if err != nil {
		return err
	}
	return use(present)
}
