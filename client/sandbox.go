package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Doctor reports what a new local workspace would get on the server's machine.
func (c *Client) Doctor(ctx context.Context, req api.DoctorRequest) (api.Diagnosis, error) {
	return call[api.Diagnosis](ctx, c, "POST /doctor", req)
}

// Forward makes a port of the workspace reachable on the server's localhost
// until the workspace stops.
func (w *Workspace) Forward(ctx context.Context, req api.ForwardRequest) (api.Forward, error) {
	return call[api.Forward](ctx, w, "POST /forwards", req)
}
