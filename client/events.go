package client

import (
	"context"
	"iter"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
)

// A followed stream is given this long to come back after it broke.
const (
	resumeFor   = 30 * time.Second
	resumePause = 250 * time.Millisecond
)

// Events yields the log in order. When it follows the log and the connection
// breaks, it resumes after the last event that it yielded.
func (c *Client) Events(ctx context.Context, req api.EventsRequest) iter.Seq2[api.Event, error] {
	from := func(after int64) iter.Seq2[api.Event, error] {
		rest := req
		rest.After = after
		return ops.ListEvents.Call(ctx, c.target, rest)
	}
	return resuming(ctx, c, req.After, req.Follow, from, func(e api.Event) int64 { return e.Seq })
}

// resuming yields what from gives after a cursor. If a stream that follows breaks,
// it goes on after the cursor of the last item.
func resuming[Item any](
	ctx context.Context, c *Client, start int64, follow bool,
	from func(after int64) iter.Seq2[Item, error], cursor func(Item) int64,
) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		after := start
		var broke time.Time
		for {
			var failed error
			began := time.Now()
			for item, err := range from(after) {
				failed = err
				if err == nil {
					after, broke = cursor(item), time.Time{}
					if !yield(item, nil) {
						return
					}
				}
			}
			if failed == nil {
				return
			}
			// A server that shuts down has other replicas; a daemon was told to.
			interrupted := fault.Is(failed, fault.OutcomeUnknown) || !c.local && fault.Is(failed, fault.Canceled)
			if interrupted && (broke.IsZero() || time.Since(began) > resumeFor) {
				broke = time.Now()
			}
			away := interrupted || fault.Is(failed, fault.Internal)
			if fault.Is(failed, fault.Busy) { // a replica has died, and its lease is still to run out
				away, broke = true, time.Now()
			}
			if !follow || ctx.Err() != nil || !away || time.Since(broke) > resumeFor {
				var none Item
				yield(none, failed)
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(resumePause):
			}
		}
	}
}
