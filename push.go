package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/land"
)

// Commit commits all that is uncommitted, as one step. The user's hooks run in the
// sandbox, and commits are signed on the host if the user's git configuration
// demands it. It fails with denied when either does, and has then committed nothing.
func (w *Workspace) Commit(ctx context.Context, req api.CommitRequest) (api.Commit, error) {
	return land.Commit(ctx, w.rt.manager, w.key, req)
}

// Push signs the workspace's commits as [Workspace.Commit] does, runs the pre-push
// hook in the sandbox, and pushes from the host with the caller's credentials. It
// sets no upstream. It fails with dirty if all of the work is uncommitted.
func (w *Workspace) Push(ctx context.Context, req api.PushRequest) (api.Push, error) {
	return land.Push(ctx, w.rt.manager, w.key, req)
}

// PR pushes, and opens a pull request through the caller's gh or glab. Without
// them it returns the link that opens one. Repeating it opens no second one.
func (w *Workspace) PR(ctx context.Context, req api.PRRequest) (api.PR, error) {
	return land.PR(ctx, w.rt.manager, w.key, req)
}
