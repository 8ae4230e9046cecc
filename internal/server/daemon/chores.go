package daemon

import (
	"context"
	"log/slog"
	"sync"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/server/httpapi"
)

// startChores has workspaces expire and, on a server, garbage collected and taken over.
func startChores(ctx context.Context, rt *berth.Runtime, remote *httpapi.Remote, log *slog.Logger) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var chores sync.WaitGroup
	if remote != nil {
		ctx = caller.With(ctx, caller.Caller{Env: remote.Env})
		chores.Go(func() { rt.CollectRegularly(ctx) })
		chores.Go(func() { takeOverRegularly(ctx, rt, log) })
	}
	chores.Go(func() { rt.Reap(ctx) })
	return func() {
		cancel()
		chores.Wait()
	}
}
