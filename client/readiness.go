package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Ready proves the workspace again. A step that fails is no error: see the
// result's Outcome.
func (w *Workspace) Ready(ctx context.Context, req api.ReadyRequest) (api.Readiness, error) {
	return call[api.Readiness](ctx, w, "POST /ready", req)
}

// Validate runs one round of the contract's validation. The work passed if the
// Outcome is ready.
func (w *Workspace) Validate(ctx context.Context) (api.Readiness, error) {
	return call[api.Readiness](ctx, w, "POST /validate", none{})
}

// Trust looks at, widens or withdraws what a repository is granted.
func (c *Client) Trust(ctx context.Context, req api.TrustRequest) (api.Trust, error) {
	return call[api.Trust](ctx, c, "POST /trust", req)
}
