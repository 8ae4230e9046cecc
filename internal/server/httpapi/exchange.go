package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/access"
)

// kind is what an operation streams.
type kind int

const (
	nothing kind = iota
	bytesIn
	bytesOut
	itemsOut
	bothWays
)

// shape is how an operation looks on the wire.
type shape struct {
	kind kind
	// result is an item's type for a sequence.
	result reflect.Type
	// resume is the parameter that Last-Event-ID stands for.
	resume string
}

// operation is a route as it was added.
type operation struct {
	route
	shape
	method, path string
	// owned is the path's own parameter: the one that names its target.
	owned   string
	request reflect.Type
	// repeatable operations ignore an idempotency key. They are safe without one,
	// and a remembered outcome would answer for an epoch that has ended.
	repeatable bool
}

const (
	workspaceParam = "workspace"
	sessionParam   = "session"
)

// exchange is one request on its way through the server.
type exchange struct {
	*Server
	op      *operation
	request *http.Request
	answer  *answer
	caller  access.Identity
	// tenant is the runtime as the caller's tenant sees it.
	tenant *berth.Runtime
	// subject is the workspace that the request is about, once that is known.
	subject *berth.Workspace
	// body is the request's JSON, once it has been read.
	body []byte
	// finally runs when the operation has ended.
	finally []func()
}

// errForwarded ends an exchange that another replica has answered.
var errForwarded = errors.New("answered by another replica")

func add[T target, In any](s *Server, r route, form shape, run func(context.Context, *exchange, T, In) (any, error)) {
	op := operation{route: r, shape: form, request: reflect.TypeFor[In]()}
	op.method, op.path, _ = strings.Cut(r.pattern, " ")
	switch any(T(nil)).(type) {
	case *berth.Workspace:
		op.owned, op.path = workspaceParam, "/workspaces/{"+workspaceParam+"}"+op.path
	case *assignment, *berth.Execution:
		op.owned, op.path = sessionParam, "/sessions/{"+sessionParam+"}"+op.path
	}
	_, op.repeatable = any(T(nil)).(*assignment)
	op.path = httpwire.Prefix + op.path
	s.operations = append(s.operations, op)

	s.mux.HandleFunc(op.method+" "+op.path, func(w http.ResponseWriter, req *http.Request) {
		x := &exchange{Server: s, op: &op, request: req, answer: newAnswer(w, req, op.kind), caller: callerOf(req.Context())}
		x.serve(func(ctx context.Context) (any, error) {
			ctx, on, err := resolve[T](ctx, x)
			if err != nil {
				return nil, err
			}
			var in In
			if err := x.decode(ctx, &in); err != nil {
				return nil, err
			}
			ctx = x.answer.begin(ctx)
			if err := x.admitRequest(ctx, &in); err != nil {
				return nil, err
			}
			result, err := x.once(ctx, func(ctx context.Context) (any, error) { return run(ctx, x, on, in) })
			if cause := context.Cause(ctx); err != nil && fault.Is(cause, fault.AssignmentStale) {
				return nil, x.interrupted(cause)
			}
			return result, err
		})
	})
}

// serve takes an operation from the check of the role to its answer.
func (x *exchange) serve(run func(context.Context) (any, error)) {
	done := x.observe()
	result, err := x.guard(run)
	// Another replica may have taken the lease since this one looked.
	if replayable := x.op.kind != bytesIn && x.op.kind != bothWays; replayable && fault.Is(err, fault.Busy) && x.subject != nil && x.forward(x.subject.ID()) {
		err = errForwarded
	}
	done(err)
	x.answer.end(result, err)
}

// guard runs an operation if the caller's role allows, and turns a panic into
// an error.
func (x *exchange) guard(run func(context.Context) (any, error)) (result any, err error) {
	if !x.caller.Role.Covers(x.op.least) {
		return nil, tooWeak(x.caller, x.op.id, x.op.least)
	}
	defer func() {
		for _, f := range x.finally {
			f()
		}
		cause := recover()
		if cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			panic(cause)
		} else if cause != nil {
			x.Logger.Error("panic", "operation", x.op.id, "cause", cause, "stack", string(debug.Stack()))
			err = fault.New(fault.OutcomeUnknown, "berth failed inside %s: %v", x.op.id, cause).WithHint("this is a bug; the server's log has the details")
		}
	}()
	x.tenant = x.Runtime.Tenant(x.caller.Tenant)
	ctx, err := x.withCaller(x.request.Context())
	if err != nil {
		return nil, err
	}
	return run(ctx)
}

func tooWeak(who access.Identity, what string, least access.Role) error {
	return fault.New(fault.Denied, "%s needs the %s role, and the token %s has the %s role; nothing was done", what, least, who.Name, who.Role).
		WithHint("ask the server's operator")
}

// resolve finds what the request's path names.
func resolve[T target](ctx context.Context, x *exchange) (_ context.Context, on T, err error) {
	switch on := any(&on).(type) {
	case **berth.Runtime:
		*on = x.tenant
	case **berth.Workspace:
		*on, err = x.workspace(ctx)
	case **assignment:
		*on, err = x.assignment(ctx)
	case **berth.Execution:
		ctx, *on, err = x.execution(ctx)
	}
	return ctx, on, err
}

func (x *exchange) workspace(ctx context.Context) (_ *berth.Workspace, err error) {
	ref, query := x.request.PathValue(workspaceParam), x.request.URL.Query()
	if query.Has(httpwire.InParam) {
		var dir string
		if dir, err = x.directory(ctx, query.Get(httpwire.InParam), false); err != nil {
			return nil, err
		}
		if ref == httpwire.Here {
			ref = ""
		}
		x.subject, err = x.tenant.Find(ctx, dir, ref)
	} else {
		x.subject, err = x.tenant.Get(ctx, ref)
	}
	// Describing a workspace takes only its record, which any replica can read.
	if err == nil && x.op.pattern != describe && x.forward(x.subject.ID()) {
		err = errForwarded
	}
	return x.subject, err
}

// once honours an idempotency key. A keyed request is not given up when its
// client goes away, so that the repeat finds an outcome.
func (x *exchange) once(ctx context.Context, run func(context.Context) (any, error)) (any, error) {
	key := x.request.Header.Get(httpwire.IdempotencyHeader)
	if key == "" || x.op.repeatable || x.op.method == http.MethodGet {
		return run(ctx)
	}
	if x.op.kind != nothing && x.op.kind != bytesIn {
		return nil, fault.New(fault.Unsupported, "%s streams its answer, which an idempotency key cannot replay; nothing was done", x.op.id)
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(x.life, cancel)()
	defer context.AfterFunc(ctx, func() {
		if fault.Is(context.Cause(ctx), fault.AssignmentStale) {
			cancel()
		}
	})()
	request := fmt.Appendf(nil, "%s %s\n%s", x.op.id, x.request.URL.RequestURI(), x.body)
	return x.keys.Do(ctx, x.caller, key, request, func() (json.RawMessage, error) {
		result, err := run(lasting)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	})
}
