package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/router"
	"github.com/berth/berth/store"
)

// tearDown ends the run in a workspace, if that still exists.
func (s *Server) tearDown(ctx context.Context, key store.Key, mode api.TeardownMode) error {
	ws, err := s.Runtime.Tenant(key.Tenant).Get(ctx, key.ID)
	if fault.Is(err, fault.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return teardown.Do(ctx, ws, mode)
}

// assignment is a request of an assigned session, not yet admitted.
type assignment struct {
	x      *exchange
	ticket router.Ticket
}

func (x *exchange) assignment(ctx context.Context) (*assignment, error) {
	header := x.request.Header
	epoch, err := strconv.ParseInt(header.Get(httpwire.EpochHeader), 10, 64)
	if err != nil {
		return nil, fault.New(fault.Invalid, "a session's request needs the headers %s and %s, which is a number",
			httpwire.AssignmentHeader, httpwire.EpochHeader)
	}
	a := &assignment{x, router.Ticket{
		Assignment: api.Assignment{
			Session: x.request.PathValue(string(ops.OnSession)),
			ID:      header.Get(httpwire.AssignmentHeader), Epoch: epoch,
		},
		Caller: x.caller,
	}}
	if !x.inFleet() {
		return a, nil
	}
	workspace, err := x.router.Workspace(ctx, a.ticket)
	if err == nil && x.forward(workspace) {
		err = errForwarded
	}
	return a, err
}

func (a *assignment) bind(ctx context.Context, req api.BindRequest) (api.Binding, error) {
	return a.x.router.Bind(ctx, a.ticket, req.Workspace)
}

func (a *assignment) release(ctx context.Context, req api.EndRequest) (api.Binding, error) {
	return a.x.router.Release(ctx, a.ticket, req)
}

// admit asks the router, and only then looks for the session's workspace, which
// it leaves nil if there is none.
func (a *assignment) admit(ctx context.Context) (context.Context, *router.Pass[*berth.Execution], error) {
	x := a.x
	transfer := x.op.kind == bytesIn || x.op.kind == bytesOut
	// A release does not wait for a subscription either.
	ctx, pass, err := x.router.Admit(ctx, a.ticket, transfer || x.op.kind == itemsOut)
	if err != nil {
		return nil, nil, err
	}
	if transfer {
		// A transfer that waits for its client does not see its context end.
		control := http.NewResponseController(x.answer.w)
		abort := control.SetWriteDeadline
		if x.op.kind == bytesIn {
			abort = control.SetReadDeadline
		}
		// Without deadlines, the release goes unconfirmed.
		stop := context.AfterFunc(ctx, func() { _ = abort(time.Now()) })
		x.finally = append(x.finally, func() { stop() })
	}
	x.finally = append(x.finally, pass.Done)
	if pass.Workspace.ID != "" {
		x.subject, err = x.tenant.Get(ctx, pass.Workspace.ID)
	}
	return ctx, pass, err
}

func (a *assignment) capabilities(ctx context.Context) (api.Capabilities, error) {
	ctx, _, err := a.admit(ctx)
	if err != nil || a.x.subject == nil {
		return api.Capabilities{}, err
	}
	return a.x.subject.Capabilities(ctx)
}

func (a *assignment) prepare(ctx context.Context, req api.ExecutionRequest) (api.Execution, error) {
	ctx, pass, err := a.admit(ctx)
	if err != nil {
		return api.Execution{}, err
	}
	req.Session = a.ticket.Session
	execution, err := a.x.owned(pass, func() (*berth.Execution, error) {
		return a.x.subject.PrepareExecution(ctx, req)
	})
	if err != nil {
		return api.Execution{}, err
	}
	if execution.Info().ExecutionRequest != req {
		return api.Execution{}, fault.New(fault.AssignmentConflict, "this epoch has prepared a different execution").
			WithHint("bind with a higher epoch to start afresh")
	}
	return execution.Info(), nil
}

// execution admits a request to the execution that its epoch has prepared.
func (x *exchange) execution(ctx context.Context) (context.Context, *berth.Execution, error) {
	a, err := x.assignment(ctx)
	if err != nil {
		return nil, nil, err
	}
	ctx, pass, err := a.admit(ctx)
	if err != nil {
		return nil, nil, err
	}
	execution, err := x.owned(pass, func() (*berth.Execution, error) {
		return nil, fault.New(fault.NotReady, "this epoch has no execution on this server; nothing was done").
			WithHint("prepare it; after a restart or a failover, prepare it again")
	})
	return ctx, execution, err
}

func (x *exchange) owned(
	pass *router.Pass[*berth.Execution], open func() (*berth.Execution, error),
) (*berth.Execution, error) {
	if x.subject == nil {
		return nil, fault.New(fault.Unsupported, "%s needs a workspace, and this session was bound to none", x.op.ID).
			WithHint("bind a new session to a workspace")
	}
	return pass.Execution(open)
}

// interrupted explains work that the router cut short. A transfer is applied
// whole or not at all; anything else may have had an effect.
func (x *exchange) interrupted(cause error) error {
	if x.op.kind == bytesIn || !x.op.Changes {
		return cause
	}
	return fault.New(fault.OutcomeUnknown, "%s", cause.Error()).
		WithHint("stop using this assignment; the new epoch can see what was done")
}
