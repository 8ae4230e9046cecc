package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Warm prepares trees for new workspaces to claim, and waits for the server's
// background work.
func (c *Client) Warm(ctx context.Context, req api.WarmRequest) (api.Spares, error) {
	return call[api.Spares](ctx, c, "POST /warm", req)
}
