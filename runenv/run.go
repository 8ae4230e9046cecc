package runenv

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/unwind"
)

// Run is a placed run: its environment, and all that has to be given back when
// it ends. It is safe for concurrent use.
type Run struct {
	Environment
	source Source
	owned  atomic.Bool
	// began is true once the run has been handed out.
	began atomic.Bool

	mu    sync.Mutex
	stack unwind.Stack
}

// Source says where the environment came from.
func (r *Run) Source() Source { return r.source }

// Owned reports whether Close destroys the environment.
func (r *Run) Owned() bool { return r.owned.Load() }

// Keep detaches the environment, so that it outlasts the run and any failure.
// Call it on learning that the environment is someone else's.
func (r *Run) Keep() { r.owned.Store(false) }

// Defer registers the step that gives back what was just acquired.
func (r *Run) Defer(name string, release func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stack.Push(name, release)
}

// Close gives everything back, newest first, also when the context has ended.
// No step runs twice. If one fails the rest still run, and the error is
// cleanup_unconfirmed.
func (r *Run) Close(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stack.Unwind(ctx) {
		return nil
	}
	return fault.New(fault.CleanupUnconfirmed, "not all that the run acquired could be given back").
		WithHint("the placement's Incident hook was told which steps failed")
}

func (r *Run) own(made Made) {
	r.owned.Store(true)
	r.Defer("destroy the environment", func(ctx context.Context) error {
		switch {
		case !r.Owned():
			return nil
		case made.Abandon != nil && !r.began.Load():
			return made.Abandon(ctx)
		default:
			return made.Destroy(ctx)
		}
	})
}
