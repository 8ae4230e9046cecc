package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// MergeQueue merges several workspaces in order, and skips those that conflict or
// fail validation. That is no error: see each result.
func (c *Client) MergeQueue(ctx context.Context, req api.MergeQueueRequest) (api.MergeQueue, error) {
	return ops.MergeQueue.Call(ctx, c.target, req)
}

// Unmerge takes back the workspace's last merge, and leaves it its work.
func (w *Workspace) Unmerge(ctx context.Context, req api.UnmergeRequest) (api.Unmerge, error) {
	return ops.UnmergeWorkspace.Call(ctx, w.target, req)
}
