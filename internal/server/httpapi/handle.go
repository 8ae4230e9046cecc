package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"reflect"
	"strconv"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

// target is what an operation acts on, by its [ops.Scope]: the runtime as the
// caller's tenant sees it, a workspace, or an assigned session or its execution.
// It comes first in every handler, so that a method expression such as
// (*berth.Workspace).Remove is one.
type target interface {
	*berth.Runtime | *berth.Workspace | *assignment | *berth.Execution
}

// none is the request or result of an operation that has none.
type none = httpwire.None

// handler is the shape of the library's methods that have one result.
type handler[T target, In, Out any] = func(T, context.Context, In) (Out, error)

func unary[T target, In, Out any](s *Server, op ops.Unary[In, Out], f handler[T, In, Out]) {
	add(s, operation{Op: ops.Op(op)}, func(ctx context.Context, _ *exchange, on T, in In) (Out, error) {
		return f(on, ctx, in)
	})
}

func download[T target, In, Out any](
	s *Server, op ops.Download[In, Out], f func(T, context.Context, In, io.Writer) (Out, error),
) {
	add(s, operation{Op: ops.Op(op), kind: bytesOut}, func(ctx context.Context, x *exchange, on T, in In) (Out, error) {
		return f(on, ctx, in, x.answer)
	})
}

func upload[T target, In, Out any](
	s *Server, op ops.Upload[In, Out], f func(T, context.Context, In, io.Reader) (Out, error),
) {
	add(s, operation{Op: ops.Op(op), kind: bytesIn}, func(ctx context.Context, x *exchange, on T, in In) (Out, error) {
		return f(on, ctx, in, x.request.Body)
	})
}

// socket joins the client to a process's streams. stdin says whether it has input.
func socket[T target, In, Out any](
	s *Server, op ops.Socket[In, Out], f func(T, context.Context, In, api.Streams) (Out, error), stdin func(In) bool,
) {
	add(s, operation{Op: ops.Op(op), kind: bothWays}, func(ctx context.Context, x *exchange, on T, in In) (Out, error) {
		return converse(ctx, x.answer.socket, stdin(in), func(ctx context.Context, streams api.Streams) (Out, error) {
			return f(on, ctx, in, streams)
		})
	})
}

// stream lets a client resume with Last-Event-ID, which then stands for the
// request's field that skips the items up to a cursor.
func stream[T target, In, Item any](
	s *Server, op ops.Stream[In, Item], f func(T, context.Context, In) iter.Seq2[Item, error],
	field string, cursor func(Item) int64,
) {
	form := operation{Op: ops.Op(op), kind: itemsOut, result: reflect.TypeFor[Item](), resume: field}
	add(s, form, func(ctx context.Context, x *exchange, on T, in In) (none, error) {
		for item, err := range f(on, ctx, in) {
			if err != nil {
				return none{}, err
			}
			raw, err := json.Marshal(item)
			if err != nil {
				return none{}, err
			}
			err = x.answer.send(httpwire.Frame{Item: raw}, strconv.FormatInt(cursor(item), 10), nil)
			if err != nil {
				return none{}, err
			}
		}
		return none{}, nil
	})
}

// noRequest, noResult and bare fit methods that lack one or both to [unary].

func noRequest[T target, Out any](f func(T, context.Context) (Out, error)) handler[T, none, Out] {
	return func(on T, ctx context.Context, _ none) (Out, error) { return f(on, ctx) }
}

func noResult[T target, In any](f func(T, context.Context, In) error) handler[T, In, none] {
	return func(on T, ctx context.Context, in In) (none, error) { return none{}, f(on, ctx, in) }
}

func bare[T target](f func(T, context.Context) error) handler[T, none, none] {
	return func(on T, ctx context.Context, _ none) (none, error) { return none{}, f(on, ctx) }
}

// contextFirst fits an ordinary function to [unary].
func contextFirst[T target, In, Out any](f func(context.Context, T, In) (Out, error)) handler[T, In, Out] {
	return func(on T, ctx context.Context, in In) (Out, error) { return f(ctx, on, in) }
}

// described answers with the description of the workspace that f returns.
func described[T target, In any](f handler[T, In, *berth.Workspace]) handler[T, In, api.Workspace] {
	return func(on T, ctx context.Context, in In) (api.Workspace, error) {
		w, err := f(on, ctx, in)
		if err != nil {
			return api.Workspace{}, err
		}
		return w.Info(ctx)
	}
}
