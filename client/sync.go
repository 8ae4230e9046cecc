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
