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
	of := store.Key{Tenant: rt.tenant, ID: req.Workspace}
	return rt.tail(ctx, logTail{of: of, after: req.After, follow: req.Follow})
}

// logTail says what to read of the log.
type logTail struct {
	of     store.Key
	after  int64
	follow bool
	// before, if set, is called ahead of each read.
	before func(context.Context) error
	// until ends the following when it is closed, after one more read.
	until <-chan struct{}
}

func (rt *Runtime) tail(ctx context.Context, t logTail) iter.Seq2[api.Event, error] {
	read := func(after int64) ([]api.Event, error) {
		if t.before != nil {
			if err := t.before(ctx); err != nil {
				return nil, err
			}
		}
		return rt.manager.Store.Events(ctx, t.of, after, eventPage)
	}
	return func(yield func(api.Event, error) bool) {
		after, follow := t.after, t.follow
		for {
			page, err := read(after)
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
			if !follow {
				return
			}
			select {
			case <-ctx.Done():
				yield(api.Event{}, ctx.Err())
				return
			case <-t.until:
				follow = false
			case <-time.After(eventPoll):
			}
		}
	}
}
