package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Identity says whom the server takes this client for, and so what it may do.
func (c *Client) Identity(ctx context.Context) (api.Identity, error) {
	return ops.GetIdentity.Call(ctx, c.target, none{})
}
