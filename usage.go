package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/usage"
)

// DiskUsage says where the disk space has gone, and what frees each part.
func (rt *Runtime) DiskUsage(ctx context.Context) (api.DiskUsage, error) {
	return usage.Measure(ctx, rt.manager, rt.tenant)
}
