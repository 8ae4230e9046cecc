package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/update"
)

// Sync brings the workspace up to its target branch, as one step that Undo takes back.
// Committed, staged, unstaged and untracked work each stay what they were, and running
// processes go on. It fails with merge_conflict, unless req.Markers is set, or with
// dirty when an ignored file is in the way, and then has changed nothing.
func (w *Workspace) Sync(ctx context.Context, req api.SyncRequest) (api.Sync, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Sync, error) {
		return update.Sync(ctx, ws, update.Request{SyncRequest: req})
	})
}
