package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/create"
	"github.com/berth/berth/internal/workspace/gc"
	"github.com/berth/berth/internal/workspace/remove"
)

// Create makes a workspace and proves it ready. Repeating a request returns
// the same workspace, or finishes making it after a crash; a different request
// for the same name fails with exists. A failure leaves nothing behind.
//
// A workspace whose checks fail is kept for repair, and is no error here: see
// Ready and Readiness in [Workspace.Info].
func (rt *Runtime) Create(ctx context.Context, req api.CreateRequest) (*Workspace, error) {
	return rt.handle(create.New(ctx, rt.manager, rt.tenant, req))
}

// Adopt gives an existing linked worktree a sandbox and checkpoints. berth
// never deletes it or its branch.
func (rt *Runtime) Adopt(ctx context.Context, req api.AdoptRequest) (*Workspace, error) {
	return rt.handle(create.Adopt(ctx, rt.manager, rt.tenant, req))
}

// GC finishes interrupted removals, expires workspaces that are past their time to
// live or the operator's lifetime, and frees storage. It never discards unmerged work.
func (rt *Runtime) GC(ctx context.Context) (api.Collection, error) {
	return gc.Collect(ctx, rt.manager, rt.tenant)
}

// Fork makes an independent workspace with this one's files, HEAD and index,
// as they are now or were at a checkpoint. The source is not disturbed.
func (w *Workspace) Fork(ctx context.Context, req api.ForkRequest) (*Workspace, error) {
	return w.rt.handle(create.Fork(ctx, w.rt.manager, w.key, req))
}

// Verify checks that each tree is there, registered, on its branch and in the
// repository that was recorded. It fails with missing, unowned, mismatched or
// fingerprint.
func (w *Workspace) Verify(ctx context.Context, req api.VerifyRequest) error {
	return w.rt.manager.Verify(ctx, w.key, req)
}

// Stop ends the workspace's processes and its sandbox. The next use resumes it.
func (w *Workspace) Stop(ctx context.Context) error {
	return w.rt.manager.Stop(ctx, w.key)
}

// Remove saves everything in the workspace and then deletes its trees. It
// deletes a branch only if berth made it and its work has landed. A refusal
// (dirty, locked, missing, unowned, mismatched, busy or unsaved) changes
// nothing; after any other failure, repeating the call finishes the job.
func (w *Workspace) Remove(ctx context.Context, req api.RemoveRequest) (api.Removal, error) {
	return remove.Remove(ctx, w.rt.manager, w.key, req)
}

// Revive brings a removed workspace back whole, at a new path.
func (w *Workspace) Revive(ctx context.Context) error {
	return create.Revive(ctx, w.rt.manager, w.key)
}

// Forget deletes the record and the saved work. Unless the request discards, it
// leaves trees and branches alone, and fails with unsaved if there is unmerged work.
func (w *Workspace) Forget(ctx context.Context, req api.ForgetRequest) error {
	return remove.Forget(ctx, w.rt.manager, w.key, req)
}

// Warm prepares spares: trees at the checkout's HEAD, with its dependencies and
// the outputs of cacheable set-up steps, which [Runtime.Create] claims instead of
// checking one out. It returns when they are complete and no background work is
// left. A repository in use keeps a spare without it.
//
// It fails with limit when they do not fit the operator's budget, and with
// not_ready when a set-up step fails.
func (rt *Runtime) Warm(ctx context.Context, req api.WarmRequest) (api.Spares, error) {
	return create.Warm(ctx, rt.manager, rt.tenant, req)
}
