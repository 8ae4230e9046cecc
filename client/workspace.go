package client

import (
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Stop hibernates the workspace. Its next use resumes it.
func (w *Workspace) Stop(ctx context.Context) error {
	_, err := ops.StopWorkspace.Call(ctx, w.target, none{})
	return err
}

// SetTTL sets the workspace's time to live again, from now.
func (w *Workspace) SetTTL(ctx context.Context, req api.TTLRequest) (api.Workspace, error) {
	return ops.SetTTL.Call(ctx, w.target, req)
}

// Revive brings a removed workspace back.
func (w *Workspace) Revive(ctx context.Context) error {
	_, err := ops.ReviveWorkspace.Call(ctx, w.target, none{})
	return err
}

// Verify checks that the workspace is still what its record says.
func (w *Workspace) Verify(ctx context.Context, req api.VerifyRequest) error {
	_, err := ops.VerifyWorkspace.Call(ctx, w.target, req)
	return err
}

// Remove saves the work and removes the trees.
func (w *Workspace) Remove(ctx context.Context, req api.RemoveRequest) (api.Removal, error) {
	return ops.RemoveWorkspace.Call(ctx, w.target, req)
}

// Forget deletes the record and the saved work.
func (w *Workspace) Forget(ctx context.Context, req api.ForgetRequest) error {
	_, err := ops.ForgetWorkspace.Call(ctx, w.target, req)
	return err
}

// Fork makes an independent copy of the workspace.
func (w *Workspace) Fork(ctx context.Context, req api.ForkRequest) (*Workspace, error) {
	return w.c.handle(ops.ForkWorkspace.Call(ctx, w.target, req))
}

// Attach records references to what the work produced.
func (w *Workspace) Attach(ctx context.Context, artifacts ...api.Artifact) error {
	_, err := ops.AttachArtifacts.Call(ctx, w.target, artifacts)
	return err
}

// Checkpoint saves the files, HEAD and the index as they are now.
func (w *Workspace) Checkpoint(ctx context.Context, req api.CheckpointRequest) (api.CheckpointResult, error) {
	return ops.TakeCheckpoint.Call(ctx, w.target, req)
}

// Log returns the timeline, oldest first.
func (w *Workspace) Log(ctx context.Context, req api.LogRequest) (api.CheckpointList, error) {
	return ops.ListCheckpoints.Call(ctx, w.target, req)
}

// Restore saves the present and goes back to a checkpoint.
func (w *Workspace) Restore(ctx context.Context, req api.RestoreRequest) (api.Restoration, error) {
	return ops.RestoreCheckpoint.Call(ctx, w.target, req)
}

// Undo takes back the last step. Repeating it goes further back.
func (w *Workspace) Undo(ctx context.Context) (api.Restoration, error) {
	return ops.UndoStep.Call(ctx, w.target, none{})
}

// Diff compares two points of the workspace, and streams a unified diff to
// patch unless req.Stat is set.
func (w *Workspace) Diff(ctx context.Context, req api.DiffRequest, patch io.Writer) (api.Diff, error) {
	return ops.DiffWorkspace.Call(ctx, w.target, req, patch)
}

// Merge merges all of the work into each repository's target.
func (w *Workspace) Merge(ctx context.Context, req api.MergeRequest) (api.Merge, error) {
	return ops.MergeWorkspace.Call(ctx, w.target, req)
}

// Export streams the work as a patch, a bundle or a tar.
func (w *Workspace) Export(ctx context.Context, req api.ExportRequest, out io.Writer) (api.Export, error) {
	return ops.ExportWorkspace.Call(ctx, w.target, req, out)
}

// Commit commits all that is uncommitted.
func (w *Workspace) Commit(ctx context.Context, req api.CommitRequest) (api.Commit, error) {
	return ops.CommitWorkspace.Call(ctx, w.target, req)
}

// PR pushes, and opens a pull request.
func (w *Workspace) PR(ctx context.Context, req api.PRRequest) (api.PR, error) {
	return ops.OpenPullRequest.Call(ctx, w.target, req)
}

// Push sends the workspace's commits to a remote.
func (w *Workspace) Push(ctx context.Context, req api.PushRequest) (api.Push, error) {
	return ops.PushWorkspace.Call(ctx, w.target, req)
}

// Capabilities says what the workspace's owner can do.
func (w *Workspace) Capabilities(ctx context.Context) (api.Capabilities, error) {
	return ops.GetCapabilities.Call(ctx, w.target, none{})
}

// Ready proves the workspace again. A step that fails is no error: see the
// result's Outcome.
func (w *Workspace) Ready(ctx context.Context, req api.ReadyRequest) (api.Readiness, error) {
	return ops.ProveWorkspace.Call(ctx, w.target, req)
}

// Validate runs one round of the contract's validation. The work passed if the
// Outcome is ready.
func (w *Workspace) Validate(ctx context.Context) (api.Readiness, error) {
	return ops.ValidateWorkspace.Call(ctx, w.target, none{})
}

// Allow opens hosts to the workspace, or closes them.
func (w *Workspace) Allow(ctx context.Context, req api.AllowRequest) (api.Allowed, error) {
	return ops.AllowInWorkspace.Call(ctx, w.target, req)
}

// SetHosts replaces the hosts that are open to the workspace.
func (w *Workspace) SetHosts(ctx context.Context, req api.HostsRequest) (api.Workspace, error) {
	return ops.SetHosts.Call(ctx, w.target, req)
}

// Forward makes a port of the workspace reachable on the server's localhost
// until the workspace stops.
func (w *Workspace) Forward(ctx context.Context, req api.ForwardRequest) (api.Forward, error) {
	return ops.ForwardPort.Call(ctx, w.target, req)
}

// Race runs an agent in several forks, and keeps the smallest change that
// passes. If the context ends or the connection breaks, every fork is kept, and
// repeating the request goes on with the race.
func (w *Workspace) Race(ctx context.Context, req api.RaceRequest) (api.Race, error) {
	return ops.RaceAgents.Call(ctx, w.target, req)
}
