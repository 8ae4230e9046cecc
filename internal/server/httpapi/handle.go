package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"reflect"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/access"
)

// The roles, for short.
const (
	reader   = access.Reader
	agent    = access.Agent
	operator = access.Operator
)

// route declares an operation.
type route struct {
	// pattern is a method and a path below the target's, such as
	// "POST /processes/{handle}/kill". A {name} fills the request's field of
	// that JSON name. The other fields come from the query for GET and DELETE,
	// else from the JSON body.
	pattern string
	// least is the weakest role that may call it.
	least access.Role
	// id and summary go into the OpenAPI document. An id never changes.
	id, summary string
}

// target is what an operation acts on, and decides where its path starts: /v1
// for the caller's tenant's runtime, /v1/workspaces/{workspace} for a
// workspace, /v1/sessions/{session} for an assigned session or its execution.
// It comes first in every handler, so that a method expression such as
// (*berth.Workspace).Remove is one.
type target interface {
	*berth.Runtime | *berth.Workspace | *assignment | *berth.Execution
}

// none is the request or result of an operation that has none.
type none = httpwire.None

// handle adds an operation with one result. Like every kind, it passes the
// progress that is reported to its context on to the caller.
func handle[T target, In, Out any](s *Server, r route, f func(T, context.Context, In) (Out, error)) {
	add[T, In](s, r, shape{result: reflect.TypeFor[Out]()}, func(ctx context.Context, _ *exchange, on T, in In) (any, error) {
		return f(on, ctx, in)
	})
}

// download adds an operation that streams bytes before its result.
func download[T target, In, Out any](s *Server, r route, f func(T, context.Context, In, io.Writer) (Out, error)) {
	add[T, In](s, r, shape{kind: bytesOut, result: reflect.TypeFor[Out]()}, func(ctx context.Context, x *exchange, on T, in In) (any, error) {
		return f(on, ctx, in, x.answer)
	})
}

// upload adds an operation whose body is content. Its request is in the query.
func upload[T target, In, Out any](s *Server, r route, f func(T, context.Context, In, io.Reader) (Out, error)) {
	add[T, In](s, r, shape{kind: bytesIn, result: reflect.TypeFor[Out]()}, func(ctx context.Context, x *exchange, on T, in In) (any, error) {
		return f(on, ctx, in, x.request.Body)
	})
}

// cursor makes a sequence resumable by Last-Event-ID.
type cursor[Item any] struct {
	// param is the request's field that skips the items up to a cursor.
	param string
	of    func(Item) string
}

// watch adds an operation that yields a sequence. resume may be nil.
func watch[T target, In, Item any](s *Server, r route, f func(T, context.Context, In) iter.Seq2[Item, error], resume *cursor[Item]) {
	form := shape{kind: itemsOut, result: reflect.TypeFor[Item]()}
	if resume != nil {
		form.resume = resume.param
	}
	add[T, In](s, r, form, func(ctx context.Context, x *exchange, on T, in In) (any, error) {
		for item, err := range f(on, ctx, in) {
			if err != nil {
				return nil, err
			}
			raw, err := json.Marshal(item)
			if err != nil {
				return nil, err
			}
			id := ""
			if resume != nil {
				id = resume.of(item)
			}
			if err := x.answer.item(id, raw); err != nil {
				return nil, err
			}
		}
		return none{}, nil
	})
}

// socket adds an operation over a WebSocket; its method is GET. f learns from
// Receive that the client has gone, not from its context.
func socket[T target, In, Out any](s *Server, r route, f func(T, context.Context, In, *httpwire.Socket) (Out, error)) {
	add[T, In](s, r, shape{kind: bothWays, result: reflect.TypeFor[Out]()}, func(ctx context.Context, x *exchange, on T, in In) (any, error) {
		return f(on, ctx, in, x.answer.socket)
	})
}

// noRequest, noResult and bare fit methods that lack one or both to [handle].

func noRequest[T target, Out any](f func(T, context.Context) (Out, error)) func(T, context.Context, none) (Out, error) {
	return func(on T, ctx context.Context, _ none) (Out, error) { return f(on, ctx) }
}

func noResult[T target, In any](f func(T, context.Context, In) error) func(T, context.Context, In) (none, error) {
	return func(on T, ctx context.Context, in In) (none, error) { return none{}, f(on, ctx, in) }
}

func bare[T target](f func(T, context.Context) error) func(T, context.Context, none) (none, error) {
	return func(on T, ctx context.Context, _ none) (none, error) { return none{}, f(on, ctx) }
}
