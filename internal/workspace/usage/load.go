package usage

import (
	"context"
	"math"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
)

// Load asks a live workspace's guest. With nil, it is zero.
func Load(ctx context.Context, ws *live.Workspace) (api.Load, error) {
	if ws == nil {
		return api.Load{}, nil
	}
	load, err := wire.ProcessLoad.Call(ctx, ws.Guest, wire.None{})
	if math.IsNaN(load.CPUs) || math.IsInf(load.CPUs, 0) { // JSON has neither
		load.CPUs = 0
	}
	return load, err
}
