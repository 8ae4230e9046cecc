package router

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// Pass is an admitted request. A release or a takeover waits until it is done.
type Pass[E Execution] struct {
	// Workspace has no ID for a session that was bound to none.
	Workspace store.Key

	router   *Router[E]
	ticket   Ticket
	transfer bool
	abort    context.CancelCauseFunc
	done     chan struct{}
}

// Admit lets a request in if its epoch is the one that is bound. The context
// that it returns ends when the epoch is taken over or, for a transfer, released.
// The caller must call Done.
func (r *Router[E]) Admit(ctx context.Context, t Ticket, transfer bool) (context.Context, *Pass[E], error) {
	if err := t.check(); err != nil {
		return nil, nil, err
	}
	p := &Pass[E]{router: r, ticket: t, transfer: transfer, done: make(chan struct{})}
	ctx, p.abort = context.WithCancelCause(ctx)
	// The request registers before it reads the fence, and a release writes the
	// fence before it lists the requests, so one always sees the other.
	r.mu.Lock()
	r.work[t.key()] = append(r.work[t.key()], p)
	r.mu.Unlock()

	f, err := loadFence(ctx, r.Store, t.key())
	if err == nil {
		err = f.refuses(t)
	}
	if err == nil && t.Epoch > f.Epoch {
		err = fault.New(fault.AssignmentConflict, "epoch %d of session %s has not been bound; nothing was done",
			t.Epoch, t.Session).WithHint("bind it first")
	}
	if err == nil {
		err = r.retire(ctx, t.key(), t.Epoch-1, true) // in case the takeover was left unconfirmed
	}
	if err != nil {
		if cause := context.Cause(ctx); fault.Is(cause, fault.AssignmentStale) {
			err = cause
		}
		p.Done()
		return nil, nil, err
	}
	p.Workspace = store.Key{Tenant: t.Caller.Tenant, ID: f.Workspace}
	return ctx, p, nil
}

// Done ends the request.
func (p *Pass[E]) Done() {
	r, key := p.router, p.ticket.key()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.work[key] = slices.DeleteFunc(r.work[key], func(other *Pass[E]) bool { return other == p })
	if len(r.work[key]) == 0 {
		delete(r.work, key)
	}
	p.abort(nil)
	close(p.done)
}

// Execution returns the epoch's execution. If there is none yet it keeps the
// one that open returns, which is called by one request at a time.
func (p *Pass[E]) Execution(open func() (E, error)) (E, error) {
	r, key := p.router, p.ticket.key()
	r.mu.Lock()
	o := r.open[key]
	if o == nil {
		o = &opened[E]{epoch: p.ticket.Epoch, workspace: p.Workspace}
		r.open[key] = o
	}
	r.mu.Unlock()

	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.has.Load() {
		execution, err := open()
		if err != nil {
			return execution, err
		}
		o.execution = execution
		o.has.Store(true)
	}
	return o.execution, nil
}

// opened holds one epoch's execution.
type opened[E Execution] struct {
	epoch     int64
	workspace store.Key

	mu        sync.Mutex
	has       atomic.Bool
	execution E
}

func (o *opened[E]) close(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.has.Load() {
		return nil
	}
	return o.execution.Close(ctx)
}
