package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Load measures what the workspace's processes use. It starts no sandbox.
func (w *Workspace) Load(ctx context.Context) (api.Load, error) {
	return ops.MeasureLoad.Call(ctx, w.target, none{})
}
