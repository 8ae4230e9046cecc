package berth

import (
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/land"
)

// Diff compares two points of the workspace; by default, all of its work,
// whether committed, uncommitted or untracked, with the commit that the work
// starts from. It streams a unified diff to patch unless req.Stat is set.
func (w *Workspace) Diff(ctx context.Context, req api.DiffRequest, patch io.Writer) (api.Diff, error) {
	return land.Diff(ctx, w.rt.manager, w.key, req, patch)
}

// Export streams the work as a patch, a bundle or a tar. Of a removed workspace
// it exports what was saved.
func (w *Workspace) Export(ctx context.Context, req api.ExportRequest, out io.Writer) (api.Export, error) {
	return land.Export(ctx, w.rt.manager, w.key, req, out)
}
