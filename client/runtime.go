package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Create makes a workspace, or returns the one that the same request made.
// One that is not ready is no error: see Seen().Ready.
func (c *Client) Create(ctx context.Context, req api.CreateRequest) (*Workspace, error) {
	w, err := c.handle(call[api.Workspace](ctx, c, "POST /workspaces", req))
	if err != nil || w.Seen().Ready || len(w.secrets(ctx)) == 0 {
		return w, err
	}
	// Only the first answer said which secrets the set-up wants.
	ctx = context.WithValue(ctx, idempotencyKey{}, nil)
	return c.handle(call[api.Workspace](ctx, secretsOf{w}, "POST /workspaces", req))
}

// Adopt puts an existing linked worktree under berth's care.
func (c *Client) Adopt(ctx context.Context, req api.AdoptRequest) (*Workspace, error) {
	return c.handle(call[api.Workspace](ctx, c, "POST /adoptions", req))
}

// List returns one page of workspaces.
func (c *Client) List(ctx context.Context, req api.ListRequest) (api.WorkspaceList, error) {
	return call[api.WorkspaceList](ctx, c, "GET /workspaces", req)
}

// GC finishes interrupted work and frees what nothing needs.
func (c *Client) GC(ctx context.Context) (api.Collection, error) {
	return call[api.Collection](ctx, c, "POST /gc", none{})
}

// Stop hibernates the workspace. Its next use resumes it.
func (w *Workspace) Stop(ctx context.Context) error { return do(ctx, w, "POST /stop", none{}) }

// Revive brings a removed workspace back.
func (w *Workspace) Revive(ctx context.Context) error { return do(ctx, w, "POST /revive", none{}) }

// Verify checks that the workspace is still what its record says.
func (w *Workspace) Verify(ctx context.Context, req api.VerifyRequest) error {
	return do(ctx, w, "POST /verify", req)
}

// Remove saves the work and removes the trees.
func (w *Workspace) Remove(ctx context.Context, req api.RemoveRequest) (api.Removal, error) {
	return call[api.Removal](ctx, w, "POST /remove", req)
}

// Forget deletes the record and the saved work.
func (w *Workspace) Forget(ctx context.Context, req api.ForgetRequest) error {
	return do(ctx, w, "DELETE ", req)
}

// Fork makes an independent copy of the workspace.
func (w *Workspace) Fork(ctx context.Context, req api.ForkRequest) (*Workspace, error) {
	return w.c.handle(call[api.Workspace](ctx, w, "POST /fork", req))
}

// Attach records references to what the work produced.
func (w *Workspace) Attach(ctx context.Context, artifacts ...api.Artifact) error {
	return do(ctx, w, "POST /artifacts", artifacts)
}
