package httpapi

import (
	"context"
	"net/http"
	"reflect"
	"runtime/debug"
	"strings"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/httpwire"
)

// kind is what an operation streams.
type kind int

const (
	nothing kind = iota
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
	request      reflect.Type
}

const (
	workspaceParam = "workspace"
	workspacePath  = "/workspaces/{" + workspaceParam + "}"
)

// exchange is one request on its way through the server.
type exchange struct {
	op      *operation
	request *http.Request
	answer  *answer
	runtime *berth.Runtime
}

func add[T target, In any](s *Server, r route, form shape, run func(context.Context, *exchange, T, In) (any, error)) {
	op := operation{route: r, shape: form, request: reflect.TypeFor[In]()}
	op.method, op.path, _ = strings.Cut(r.pattern, " ")
	if _, onWorkspace := any(T(nil)).(*berth.Workspace); onWorkspace {
		op.path = workspacePath + op.path
	}
	op.path = httpwire.Prefix + op.path
	s.operations = append(s.operations, op)

	s.mux.HandleFunc(op.method+" "+op.path, func(w http.ResponseWriter, req *http.Request) {
		x := &exchange{op: &op, request: req, answer: newAnswer(w, req, op.kind), runtime: s.runtime}
		x.answer.end(s.guard(x, func(ctx context.Context) (any, error) {
			env, err := httpwire.DecodeEnv(req.Header.Get(httpwire.EnvHeader))
			if err != nil {
				return nil, err
			}
			if len(env) > 0 {
				ctx = berth.WithEnv(ctx, env)
			}
			on, err := resolve[T](ctx, x)
			if err != nil {
				return nil, err
			}
			var in In
			if err := x.decode(ctx, &in); err != nil {
				return nil, err
			}
			return run(x.answer.begin(ctx), x, on, in)
		}))
	})
}

// guard turns a panic into an answer, and logs what is berth's own fault.
func (s *Server) guard(x *exchange, run func(context.Context) (any, error)) (result any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("panic", "operation", x.op.id, "cause", cause, "stack", string(debug.Stack()))
			err = fault.New(fault.OutcomeUnknown, "berth failed inside %s: %v", x.op.id, cause).WithHint("this is a bug; the server's log has the details")
		}
	}()
	if result, err = run(x.request.Context()); fault.Is(err, fault.Internal) {
		s.log.Error("failed", "operation", x.op.id, "error", err)
	}
	return result, err
}

func resolve[T target](ctx context.Context, x *exchange) (T, error) {
	if rt, ok := any(x.runtime).(T); ok {
		return rt, nil
	}
	w, err := x.workspace(ctx)
	return any(w).(T), err
}

func (x *exchange) workspace(ctx context.Context) (*berth.Workspace, error) {
	ref, query := x.request.PathValue(workspaceParam), x.request.URL.Query()
	if !query.Has(httpwire.InParam) {
		return x.runtime.Get(ctx, ref)
	}
	if ref == httpwire.Here {
		ref = ""
	}
	return x.runtime.Find(ctx, query.Get(httpwire.InParam), ref)
}
