package client

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

// MergeQueue merges several workspaces in order, and skips those that conflict or
// fail validation. That is no error: see each result.
func (c *Client) MergeQueue(ctx context.Context, req api.MergeQueueRequest) (api.MergeQueue, error) {
	target := func(ctx context.Context) (ops.Target, error) {
		var secrets []string
		for _, name := range req.Names {
			if c.local {
				break
			}
			w, err := c.Find(ctx, req.Dir, name)
			if err != nil {
				return ops.Target{}, err
			}
			secrets = append(secrets, w.secrets(ctx)...)
		}
		to, err := c.target(ctx)
		if err == nil && len(secrets) > 0 {
			to.Header.Set(httpwire.EnvHeader, httpwire.EncodeEnv(slices.Compact(slices.Sorted(slices.Values(secrets)))))
		}
		return to, err
	}
	return ops.MergeQueue.Call(ctx, target, req)
}

// Unmerge takes back the workspace's last merge, and leaves it its work.
func (w *Workspace) Unmerge(ctx context.Context, req api.UnmergeRequest) (api.Unmerge, error) {
	return ops.UnmergeWorkspace.Call(ctx, w.target, req)
}
