package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Checkpoint saves the files, HEAD and the index as they are now.
func (w *Workspace) Checkpoint(ctx context.Context, req api.CheckpointRequest) (api.CheckpointResult, error) {
	return call[api.CheckpointResult](ctx, w, "POST /checkpoints", req)
}

// Log returns the timeline, oldest first.
func (w *Workspace) Log(ctx context.Context, req api.LogRequest) (api.CheckpointList, error) {
	return call[api.CheckpointList](ctx, w, "GET /checkpoints", req)
}

// Restore saves the present and goes back to a checkpoint.
func (w *Workspace) Restore(ctx context.Context, req api.RestoreRequest) (api.Restoration, error) {
	return call[api.Restoration](ctx, w, "POST /restore", req)
}

// Undo takes back the last step. Repeating it goes further back.
func (w *Workspace) Undo(ctx context.Context) (api.Restoration, error) {
	return call[api.Restoration](ctx, w, "POST /undo", none{})
}
