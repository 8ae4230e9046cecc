package client

import (
	"context"

	"github.com/berth/berth/api"
)

// Race runs an agent in several forks, and keeps the smallest change that
// passes. If the context ends or the connection breaks, every fork is kept, and
// repeating the request goes on with the race.
func (w *Workspace) Race(ctx context.Context, req api.RaceRequest) (api.Race, error) {
	return call[api.Race](ctx, w, "POST /race", req)
}
