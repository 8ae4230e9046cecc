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
	return func(yield func(api.Event, error) bool) {
		req := req
		var broke time.Time
		for {
			var failed error
			began := time.Now()
			for event, err := range ops.ListEvents.Call(ctx, c.target, req) {
				failed = err
				if err == nil {
					req.After, broke = event.Seq, time.Time{}
					if !yield(event, nil) {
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
			if !req.Follow || ctx.Err() != nil || !away || time.Since(broke) > resumeFor {
				yield(api.Event{}, failed)
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(resumePause):
			}
		}
	}
}
