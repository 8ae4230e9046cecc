package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Run runs a whole agent in the sandbox and waits for it. A remote server gives
// it the variables and logins of its own operator, not the caller's.
func (w *Workspace) Run(ctx context.Context, req api.RunRequest, streams api.Streams) (run api.Run, err error) {
	req.Stdin = streams.Stdin != nil
	err = w.converseInto(ctx, "GET /run", req, streams, &run.Process, &run)
	return run, err
}

// Profile returns what an agent would get of the operator's.
func (c *Client) Profile(ctx context.Context, req api.ProfileRequest) (api.Profile, error) {
	return call[api.Profile](ctx, c, "GET /profiles/{name}", req)
}

// ConfirmProfile records that the operator has agreed to the profile that they
// were shown.
func (c *Client) ConfirmProfile(ctx context.Context, shown api.Profile) error {
	return do(ctx, c, "POST /profiles/{name}", shown)
}

// RevokeProfile withdraws the confirmation of a profile.
func (c *Client) RevokeProfile(ctx context.Context, req api.ProfileRequest) error {
	return do(ctx, c, "DELETE /profiles/{name}", req)
}
