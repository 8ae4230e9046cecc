package client

import (
	"context"
	"iter"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// WatchFiles yields [api.FileWatching], and then each change in a directory. It ends only
// with an error, also when the connection breaks, since changes may then be missed.
func (w *Workspace) WatchFiles(ctx context.Context, req api.WatchRequest) iter.Seq2[api.FileEvent, error] {
	return ops.WatchFiles.Call(ctx, w.target, req)
}
