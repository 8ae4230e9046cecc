package berth

import (
	"context"
	"iter"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/fileops"
)

// WatchFiles yields [api.FileWatching] once a directory is watched, and then each change
// in it, whoever makes it. It starts the sandbox and keeps it from going idle. It ends
// only with an error: the context's, not_found when the directory has gone, or limit
// when changes have been missed.
func (w *Workspace) WatchFiles(ctx context.Context, req api.WatchRequest) iter.Seq2[api.FileEvent, error] {
	return func(yield func(api.FileEvent, error) bool) {
		ws, release, err := w.resume(ctx)
		if err != nil {
			yield(api.FileEvent{}, err)
			return
		}
		defer release()
		fileops.Watch(ctx, ws, req)(yield)
	}
}
