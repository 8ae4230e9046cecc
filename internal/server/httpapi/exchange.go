package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"runtime/debug"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/span"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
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

// operation is a row of the table, with how it looks on the wire.
type operation struct {
	ops.Op
	kind kind
	// result is an item's type for a sequence.
	request, result reflect.Type
	// resume is the parameter that Last-Event-ID stands for.
	resume string
	// repeatable operations ignore an idempotency key. They are safe without one,
	// and a remembered outcome would answer for an epoch that has ended.
	repeatable bool
}

// workspaceRef is how a request names its workspace: by id, or else by name in
// the repository that contains dir.
type workspaceRef struct{ id, dir, name string }

// exchange is one operation on its way through the server. It came as a request
// of its own, or is made for an MCP request and then has no answer to write.
type exchange struct {
	*Server
	op      *operation
	request *http.Request
	answer  *answer
	caller  access.Identity
	ref     workspaceRef
	// askOwner has the replica that owns a workspace answer, and reports whether it did.
	askOwner func(store.Key) bool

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

// add makes an operation a route.
func add[T target, In, Out any](s *Server, op operation, run func(context.Context, *exchange, T, In) (Out, error)) {
	op.request, op.result = reflect.TypeFor[In](), cmp.Or(op.result, reflect.TypeFor[Out]())
	_, op.repeatable = any(T(nil)).(*assignment)
	s.operations = append(s.operations, op)

	s.mux.HandleFunc(op.Method+" "+httpwire.Prefix+op.Path, func(w http.ResponseWriter, r *http.Request) {
		nameRoute(r)
		x := &exchange{Server: s, op: &op, request: r, answer: newAnswer(w, r, op.kind), caller: callerOf(r.Context())}
		x.ref, x.askOwner = refOf(r), x.proxy
		var result any
		err := x.perform(r.Context(), func(ctx context.Context) error {
			ctx, on, err := resolve[T](ctx, x)
			if err != nil {
				return err
			}
			var in In
			if err := x.decode(ctx, &in); err != nil {
				return err
			}
			ctx = x.answer.begin(ctx)
			if err := x.admitRequest(ctx, &in); err != nil {
				return err
			}
			result, err = x.once(ctx, func(ctx context.Context) (any, error) { return run(ctx, x, on, in) })
			if cause := context.Cause(ctx); err != nil && fault.Is(cause, fault.AssignmentStale) {
				return x.interrupted(cause)
			}
			return err
		})
		x.answer.end(result, err)
	})
}

func refOf(r *http.Request) workspaceRef {
	segment, query := r.PathValue(string(ops.OnWorkspace)), r.URL.Query()
	if !query.Has(httpwire.InParam) {
		return workspaceRef{id: segment}
	}
	if segment == httpwire.Here {
		segment = ""
	}
	return workspaceRef{dir: query.Get(httpwire.InParam), name: segment}
}

// perform takes an operation from the check of the role to its line in the log.
func (x *exchange) perform(ctx context.Context, run func(context.Context) error) error {
	began := time.Now()
	ctx, end := span.Start(ctx, x.op.ID)
	err := x.guard(ctx, run)
	cutShort := err != nil || x.op.kind == itemsOut || x.op.kind == bothWays
	if ended := tokenEnd(ctx); ended != nil && cutShort && !errors.Is(err, errForwarded) {
		err = x.interruptedBy(ended)
	}
	// Another replica may have taken the lease since this one looked.
	replayable := x.op.kind != bytesIn && x.op.kind != bothWays
	if replayable && fault.Is(err, fault.Busy) && x.subject != nil && x.forward(x.subject.ID()) {
		err = errForwarded
	}
	x.observe(ctx, err, time.Since(began))
	if errors.Is(err, errForwarded) {
		end(nil)
	} else {
		end(err)
	}
	return err
}

// guard runs an operation if the caller's role allows, and turns a panic into
// an error.
func (x *exchange) guard(ctx context.Context, run func(context.Context) error) (err error) {
	if !x.caller.Role.Covers(x.op.Role) {
		return tooWeak(x.caller, x.op.ID, x.op.Role)
	}
	defer func() {
		for _, f := range x.finally {
			f()
		}
		cause := recover()
		if cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
			panic(cause)
		} else if cause != nil {
			x.Logger.Error("panic", "operation", x.op.ID, "cause", cause, "stack", string(debug.Stack()),
				about(ctx))
			err = fault.New(fault.OutcomeUnknown, "berth failed inside %s: %v", x.op.ID, cause).
				WithHint("this is a bug; the server's log has the details")
		}
	}()
	x.tenant = x.Runtime.Tenant(x.caller.Tenant)
	ctx, err = x.withCaller(ctx)
	if err != nil {
		return err
	}
	return run(ctx)
}

func tooWeak(who access.Identity, what string, least ops.Role) error {
	return fault.New(fault.Denied, "%s needs the %s role, and the token %s has the %s role; nothing was done",
		what, least, who.Name, who.Role).WithHint("ask the server's operator")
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
	if x.ref.id != "" {
		x.subject, err = x.tenant.Get(ctx, x.ref.id)
	} else {
		x.subject, err = x.find(ctx, x.ref.dir, x.ref.name)
	}
	// Describing a workspace takes only its record, which any replica can read.
	if err == nil && x.op.ID != ops.GetWorkspace.ID && x.forward(x.subject.ID()) {
		err = errForwarded
	}
	return x.subject, err
}

// once honours an idempotency key. A keyed request is not given up when its
// client goes away, so that the repeat finds an outcome.
func (x *exchange) once(ctx context.Context, run func(context.Context) (any, error)) (any, error) {
	key := x.request.Header.Get(httpwire.IdempotencyHeader)
	if key == "" || x.op.repeatable || x.op.Method == http.MethodGet {
		return run(ctx)
	}
	if x.op.kind != nothing && x.op.kind != bytesIn {
		return nil, fault.New(fault.Unsupported,
			"%s streams its answer, which an idempotency key cannot replay; nothing was done", x.op.ID)
	}
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(x.life, cancel)()
	defer context.AfterFunc(ctx, func() {
		if fault.Is(context.Cause(ctx), fault.AssignmentStale) || tokenEnd(ctx) != nil {
			cancel()
		}
	})()
	request := fmt.Appendf(nil, "%s %s\n%s", x.op.ID, x.request.URL.RequestURI(), x.body)
	return x.keys.Do(ctx, x.caller, key, request, func() (json.RawMessage, error) {
		result, err := run(lasting)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	})
}
