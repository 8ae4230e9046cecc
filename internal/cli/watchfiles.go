package cli

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

func (a *app) runFileWatch(ctx context.Context, ws *client.Workspace, req api.WatchRequest) error {
	a.progress.stop()
	for event, err := range ws.WatchFiles(ctx, req) {
		switch {
		case err != nil && ctx.Err() != nil:
			return exitStatus(exitInterrupted) // the usual way to end, so it needs no words
		case err == nil && event.Kind == api.FileWatching:
			err = a.printf(event, "watching %s", oneLine(req.Path))
		case err == nil:
			err = a.printf(event, "%-8s %s", event.Kind, oneLine(event.Path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
