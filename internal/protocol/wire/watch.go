package wire

import (
	"context"
	"iter"

	"github.com/berth/berth/api"
)

// FileWatch answers once a directory is watched. Its data is a message for each
// [api.FileEvent]. Callers use it through [Files.Watch].
const FileWatch Method[WatchRequest, None] = "file.watch"

// WatchRequest is the request of [Files.Watch].
type WatchRequest struct {
	Location
	Recursive bool
}

// Watch yields [api.FileWatching], and then every change in a directory. It ends only
// with an error.
func (f Files) Watch(ctx context.Context, dir string, recursive bool) iter.Seq2[api.FileEvent, error] {
	return func(yield func(api.FileEvent, error) bool) {
		_, events, err := FileWatch.Download(ctx, f.c, WatchRequest{Location: f.at(dir), Recursive: recursive})
		if err != nil {
			yield(api.FileEvent{}, err)
			return
		}
		defer events.Close()
		event := api.FileEvent{Kind: api.FileWatching}
		for yield(event, err) && err == nil {
			event, err = Receive[api.FileEvent](events)
		}
	}
}
