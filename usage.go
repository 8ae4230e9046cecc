package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/internal/workspace/usage"
)

// DiskUsage says where the disk space has gone, and what frees each part.
func (rt *Runtime) DiskUsage(ctx context.Context) (api.DiskUsage, error) {
	return usage.Measure(ctx, rt.manager, rt.tenant)
}

// Load measures what the workspace's processes use. It starts no sandbox.
func (w *Workspace) Load(ctx context.Context) (api.Load, error) {
	return withView(ctx, w, func(v *look.View) (api.Load, error) { return usage.Load(ctx, v.Live) })
}
