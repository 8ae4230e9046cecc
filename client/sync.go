package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Sync brings the workspace up to its target branch, as one step that Undo takes back.
func (w *Workspace) Sync(ctx context.Context, req api.SyncRequest) (api.Sync, error) {
	return ops.SyncWorkspace.Call(ctx, w.target, req)
}

// Status is [Workspace.Info] with how the work stands: its size, its distance from the
// target, and what it would conflict with.
func (w *Workspace) Status(ctx context.Context) (api.Workspace, error) {
	return ops.GetStatus.Call(ctx, w.withoutSecrets, none{})
}
