package berth

import (
	"context"
	"iter"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

const (
	eventPage = 500
	// eventPoll is how often a follower asks the store, which other processes
	// write to as well.
	eventPoll = 100 * time.Millisecond
)

// Events yields the durable log in order. An error is the last thing yielded;
// a request that follows ends only with one, such as the context's.
func (rt *Runtime) Events(ctx context.Context, req api.EventsRequest) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		of, after := store.Key{Tenant: rt.tenant, ID: req.Workspace}, req.After
		for {
			page, err := rt.manager.Store.Events(ctx, of, after, eventPage)
			if err != nil {
				yield(api.Event{}, err)
				return
			}
			for _, event := range page {
				if !yield(event, nil) {
					return
				}
				after = event.Seq
			}
			if len(page) == eventPage {
				continue
			}
			if !req.Follow {
				return
			}
			select {
			case <-ctx.Done():
				yield(api.Event{}, ctx.Err())
				return
			case <-time.After(eventPoll):
			}
		}
	}
}
