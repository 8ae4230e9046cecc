package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/update"
)

// Sync brings the workspace up to its target branch, as one step that Undo takes back.
// Committed, staged, unstaged and untracked work each stay what they were, and processes
// fare as in [Workspace.Restore]. It fails with merge_conflict, unless req.Markers is set,
// or with dirty when an ignored file is in the way, and then has changed nothing.
func (w *Workspace) Sync(ctx context.Context, req api.SyncRequest) (api.Sync, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Sync, error) {
		return update.Sync(ctx, ws, update.Request{SyncRequest: req})
	})
}

// Status is [Workspace.Info] with how the work stands: its size, its distance from the
// target, and what it would conflict with. It starts no sandbox and makes no checkpoint.
func (w *Workspace) Status(ctx context.Context) (api.Workspace, error) {
	info, err := w.Info(ctx)
	if err != nil {
		return info, err
	}
	one := []api.Workspace{info}
	err = w.rt.status.Fill(ctx, w.key.Tenant, one)
	return one[0], err
}

// conflicts returns those that the session has not been told of.
func (s *Session) conflicts(ctx context.Context) []api.Conflict {
	return s.workspace.rt.status.News(ctx, stateOf(ctx).record, s.ID())
}
