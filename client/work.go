package client

import (
	"context"
	"io"

	"github.com/berth/berth/api"
)

// Diff compares two points of the workspace, and streams a unified diff to
// patch unless req.Stat is set.
func (w *Workspace) Diff(ctx context.Context, req api.DiffRequest, patch io.Writer) (api.Diff, error) {
	return download[api.Diff](ctx, w, "GET /diff", req, patch)
}

// Merge merges all of the work into each repository's target.
func (w *Workspace) Merge(ctx context.Context, req api.MergeRequest) (api.Merge, error) {
	return call[api.Merge](ctx, w, "POST /merge", req)
}

// Export streams the work as a patch, a bundle or a tar.
func (w *Workspace) Export(ctx context.Context, req api.ExportRequest, out io.Writer) (api.Export, error) {
	return download[api.Export](ctx, w, "GET /export", req, out)
}

// Push sends the workspace's commits to its branch on a remote.
func (w *Workspace) Push(ctx context.Context, req api.PushRequest) (api.Push, error) {
	return call[api.Push](ctx, w, "POST /push", req)
}
