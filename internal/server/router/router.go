// Package router admits requests to the owners of workspaces.
//
// A scheduler assigns a session to a worker, under an epoch. The worker binds
// the session to a workspace, and each of its requests is admitted only while
// that epoch is the session's newest and has not been released. The fences are
// in the store, so they hold across restarts and replicas.
package router

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Execution is what a session keeps open between its requests.
type Execution interface {
	// Close is safe to repeat after a failure.
	Close(ctx context.Context) error
}

// Options configure a [Router].
type Options struct {
	Store store.Store
	// Teardown ends a workspace's run once its last session has gone.
	Teardown func(ctx context.Context, workspace store.Key, mode api.TeardownMode) error
	// Patience bounds how long a release or a takeover waits for old work.
	Patience time.Duration
}

// Router is safe for concurrent use.
type Router[E Execution] struct {
	Options

	mu   sync.Mutex
	work map[sessionKey][]*Pass[E]
	open map[sessionKey]*opened[E]
}

// New returns a router.
func New[E Execution](o Options) *Router[E] {
	return &Router[E]{Options: o, work: map[sessionKey][]*Pass[E]{}, open: map[sessionKey]*opened[E]{}}
}

// Workspace returns the id of the workspace that a ticket's session is bound
// to, or "". It admits nothing.
func (r *Router[E]) Workspace(ctx context.Context, t Ticket) (string, error) {
	if err := t.check(); err != nil {
		return "", err
	}
	f, err := loadFence(ctx, r.Store, t.key())
	return f.Workspace, err
}

// Bind binds a session to a workspace at its first assignment. Repeating it is
// harmless. With a higher epoch it fences the older one, ends its work and takes
// over; if that work outlasts the router's patience it fails with
// cleanup_unconfirmed, and repeating it completes the takeover.
func (r *Router[E]) Bind(ctx context.Context, t Ticket, workspace string) (api.Binding, error) {
	if err := t.check(); err != nil {
		return api.Binding{}, err
	}
	f, err := moveFence(ctx, r.Store, t.key(), func(f *fence) error {
		if err := f.refuses(t); err != nil {
			return err
		}
		if f.Bound && f.Workspace != workspace {
			return fault.New(fault.AssignmentConflict,
				"session %s is bound to another workspace, and a session binds once", t.Session).
				WithHint("use a new session id")
		}
		if t.Epoch == f.Epoch {
			return nil
		}
		binding := api.Binding{Assignment: t.Assignment, Workspace: workspace}
		*f = fence{Binding: binding, Holder: t.Caller.Name, Bound: true, version: f.version}
		return r.serves(ctx, store.Key{Tenant: t.Caller.Tenant, ID: workspace})
	})
	if err != nil {
		return api.Binding{}, err
	}
	return f.Binding, r.retire(ctx, t.key(), t.Epoch-1, true)
}

func (r *Router[E]) serves(ctx context.Context, workspace store.Key) error {
	if workspace.ID == "" {
		return nil
	}
	record, err := r.Store.Get(ctx, workspace)
	if fault.Is(err, fault.NotFound) || err == nil && record.State == api.Closed {
		return fault.New(fault.AssignmentConflict, "this server does not serve a workspace %.80q", workspace.ID).
			WithHint("bind by the id of a workspace that has not been removed")
	}
	return err
}

// mayDestroy holds a release to the rule for a removal.
func (r *Router[E]) mayDestroy(ctx context.Context, t Ticket, workspace string) error {
	if t.Caller.Role.Covers(ops.Operator) {
		return nil
	}
	stored, err := r.Store.Get(ctx, store.Key{Tenant: t.Caller.Tenant, ID: workspace})
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	if w, err := record.Decode(stored); err == nil && w.Creator == t.Caller.Name {
		return nil
	}
	return fault.New(fault.Denied,
		"destroying a workspace needs the token that made it, or the operator role; nothing was done").
		WithHint("release with keep or hibernate")
}

// Release fences the epoch, aborts its transfers, waits for its other work,
// closes its execution, tears the workspace down, and only then returns. If a
// step after the first fails it returns cleanup_unconfirmed, and repeating it
// completes the job. A release that comes before its bind is remembered.
func (r *Router[E]) Release(ctx context.Context, t Ticket, req api.EndRequest) (api.Binding, error) {
	mode := cmp.Or(req.Teardown, api.TeardownHibernate)
	if err := cmp.Or(t.check(), teardown.Check(mode)); err != nil {
		return api.Binding{}, err
	}
	f, err := moveFence(ctx, r.Store, t.key(), func(f *fence) error {
		if err := f.outdates(t); err != nil {
			return err
		}
		if mode == api.TeardownDestroy {
			if err := r.mayDestroy(ctx, t, f.Workspace); err != nil {
				return err
			}
		}
		if t.Epoch > f.Epoch {
			f.Assignment, f.Holder = t.Assignment, t.Caller.Name
			f.Clean, f.Teardown = false, ""
		}
		f.Released = true
		return nil
	})
	if err == nil {
		err = r.retire(ctx, t.key(), t.Epoch, false)
	}
	if err != nil || f.Clean {
		return f.Binding, err
	}
	workspace := store.Key{Tenant: t.Caller.Tenant, ID: f.Workspace}
	if f.Workspace == "" || r.inUse(workspace) {
		mode = api.TeardownKeep
	}
	if mode != api.TeardownKeep {
		if err := r.Teardown(ctx, workspace, mode); err != nil {
			return f.Binding, unconfirmed(t.Session, err)
		}
	}
	f.Teardown = mode
	_, err = moveFence(ctx, r.Store, t.key(), func(now *fence) error {
		if now.Epoch == t.Epoch {
			now.Clean, now.Teardown = true, mode
		}
		return nil
	})
	return f.Binding, unconfirmed(t.Session, err)
}

func unconfirmed(session string, err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.CleanupUnconfirmed,
		"the old epoch of session %s is fenced, but its clean-up has not finished: %w", session, err).
		WithHint("repeat the request")
}

// inUse reports whether a session has an execution open on a workspace.
func (r *Router[E]) inUse(workspace store.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.open {
		if o.workspace == workspace && o.has.Load() {
			return true
		}
	}
	return false
}

// retire ends what is left of the epochs up to last, which are fenced already.
// It aborts their transfers, and with interrupt their other work too.
func (r *Router[E]) retire(ctx context.Context, key sessionKey, last int64, interrupt bool) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	r.mu.Lock()
	old := slices.DeleteFunc(slices.Clone(r.work[key]), func(p *Pass[E]) bool { return p.ticket.Epoch > last })
	r.mu.Unlock()
	for _, p := range old {
		if interrupt || p.transfer {
			p.abort(fault.New(fault.AssignmentStale, "epoch %d of session %s ended while this request was under way",
				p.ticket.Epoch, key.session))
		}
	}
	for _, p := range old {
		select {
		case <-p.done:
		case <-ctx.Done():
			return unconfirmed(key.session, errors.New("a request is still running"))
		}
	}
	return unconfirmed(key.session, r.closeExecution(ctx, key, last))
}

func (r *Router[E]) closeExecution(ctx context.Context, key sessionKey, last int64) error {
	r.mu.Lock()
	o := r.open[key]
	r.mu.Unlock()
	if o == nil || o.epoch > last {
		return nil
	}
	if err := o.close(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open[key] == o {
		delete(r.open, key)
	}
	return nil
}

func (r *Router[E]) sessions() []sessionKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.open))
}

// Executions counts the sessions that have one open here.
func (r *Router[E]) Executions() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.open {
		if o.has.Load() {
			n++
		}
	}
	return n
}

// Sweep closes the executions whose epochs another replica has ended.
func (r *Router[E]) Sweep(ctx context.Context) (errs error) {
	for _, key := range r.sessions() {
		f, err := loadFence(ctx, r.Store, key)
		if !f.Released {
			f.Epoch--
		}
		if err == nil {
			err = r.retire(ctx, key, f.Epoch, false)
		}
		errs = errors.Join(errs, err)
	}
	return errs
}

// Close ends every session's work and execution. The assignments stay valid,
// for the next server to honour.
func (r *Router[E]) Close() (errs error) {
	for _, key := range r.sessions() {
		errs = errors.Join(errs, r.retire(context.Background(), key, math.MaxInt64, true))
	}
	return errs
}
