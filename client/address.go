package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// URL returns where a browser can reach a service or a port. It starts nothing, but a
// request for the URL does.
func (w *Workspace) URL(ctx context.Context, req api.URLRequest) (api.URL, error) {
	return ops.GetURL.Call(ctx, w.target, req)
}
