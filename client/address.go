package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// URL returns where a browser can reach a service or a port: a lasting URL from the
// daemon, and a new preview from a server. It starts nothing, but a request for the URL does.
func (w *Workspace) URL(ctx context.Context, req api.URLRequest) (api.URL, error) {
	return ops.GetURL.Call(ctx, w.target, req)
}

// Previews lists those that have not expired or been revoked, without their URLs.
func (w *Workspace) Previews(ctx context.Context) (api.PreviewList, error) {
	return ops.ListPreviews.Call(ctx, w.target, none{})
}

// RevokePreviews ends previews, and returns them.
func (w *Workspace) RevokePreviews(ctx context.Context, req api.RevokePreviewsRequest) (api.PreviewList, error) {
	return ops.RevokePreviews.Call(ctx, w.target, req)
}
