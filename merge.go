package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/merge"
)

// Merge commits what is uncommitted and merges it into each repository's target,
// once the merged tree has passed validation in a sandbox of its own. It fails with
// not_ready when validation does, with merge_conflict, or with dirty when local
// files are in the way, and then has changed nothing in any repository. It waits
// for other merges. After a crash, repeating the call finishes the job.
func (w *Workspace) Merge(ctx context.Context, req api.MergeRequest) (api.Merge, error) {
	return merge.One(ctx, w.rt.manager, w.key, req)
}

// MergeQueue merges several workspaces in order, and skips those that conflict or
// fail validation. That is no error: see each result.
func (rt *Runtime) MergeQueue(ctx context.Context, req api.MergeQueueRequest) (api.MergeQueue, error) {
	return merge.Queue(ctx, rt.manager, rt.tenant, req)
}

// Unmerge takes back the workspace's last merge, and leaves it its work. It fails
// with mismatched if a target has moved on or has been pushed since.
func (w *Workspace) Unmerge(ctx context.Context, req api.UnmergeRequest) (api.Unmerge, error) {
	return merge.TakeBack(ctx, w.rt.manager, w.key, req)
}
