package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Create makes a workspace, or returns the one that the same request made.
// One that is not ready is no error: see Seen().Ready.
func (c *Client) Create(ctx context.Context, req api.CreateRequest) (*Workspace, error) {
	w, err := c.handle(ops.CreateWorkspace.Call(ctx, c.target, req))
	if err != nil || w.Seen().Ready || len(w.secrets(ctx)) == 0 {
		return w, err
	}
	// Only the first answer said which secrets the set-up wants.
	ctx = context.WithValue(ctx, idempotencyKey{}, nil)
	return c.handle(ops.CreateWorkspace.Call(ctx, w.target, req))
}

// Adopt puts an existing linked worktree under berth's care.
func (c *Client) Adopt(ctx context.Context, req api.AdoptRequest) (*Workspace, error) {
	return c.handle(ops.AdoptWorkspace.Call(ctx, c.target, req))
}

// List returns one page of workspaces.
func (c *Client) List(ctx context.Context, req api.ListRequest) (api.WorkspaceList, error) {
	return ops.ListWorkspaces.Call(ctx, c.target, req)
}

// GC finishes interrupted work and frees what nothing needs.
func (c *Client) GC(ctx context.Context) (api.Collection, error) {
	return ops.CollectGarbage.Call(ctx, c.target, none{})
}

// DiskUsage says where the disk space has gone.
func (c *Client) DiskUsage(ctx context.Context) (api.DiskUsage, error) {
	return ops.MeasureDisk.Call(ctx, c.target, none{})
}

// Trust looks at, widens or withdraws what a repository is granted.
func (c *Client) Trust(ctx context.Context, req api.TrustRequest) (api.Trust, error) {
	return ops.Trust.Call(ctx, c.target, req)
}

// Allow opens hosts to all of a repository's workspaces, or closes them.
func (c *Client) Allow(ctx context.Context, req api.AllowRequest) (api.Allowed, error) {
	return ops.AllowInRepository.Call(ctx, c.target, req)
}

// Doctor reports what a new local workspace would get on the server's machine.
func (c *Client) Doctor(ctx context.Context, req api.DoctorRequest) (api.Diagnosis, error) {
	return ops.Doctor.Call(ctx, c.target, req)
}

// Warm prepares trees for new workspaces to claim, and waits for the server's
// background work.
func (c *Client) Warm(ctx context.Context, req api.WarmRequest) (api.Spares, error) {
	return ops.WarmSpares.Call(ctx, c.target, req)
}

// Profile returns what an agent would get of the operator's.
func (c *Client) Profile(ctx context.Context, req api.ProfileRequest) (api.Profile, error) {
	return ops.GetProfile.Call(ctx, c.target, req)
}

// ConfirmProfile records that the operator has agreed to the profile that they
// were shown.
func (c *Client) ConfirmProfile(ctx context.Context, shown api.Profile) error {
	_, err := ops.ConfirmProfile.Call(ctx, c.target, shown)
	return err
}

// RevokeProfile withdraws the confirmation of a profile.
func (c *Client) RevokeProfile(ctx context.Context, req api.ProfileRequest) error {
	_, err := ops.RevokeProfile.Call(ctx, c.target, req)
	return err
}
