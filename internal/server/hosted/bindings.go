package hosted

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// stage is a tool's Prepare, Run or Recheck, while the client carries it out.
type stage struct {
	ctx      context.Context
	bindings tool.Bindings
}

type stageKey struct{}

func stageOf(ctx context.Context) (stage, bool) {
	s, ok := ctx.Value(stageKey{}).(stage)
	return s, ok
}

// bind has f answer a method of one binding, if the tool whose call it is within has that binding.
func bind[B comparable, In, Out any](
	h *host, method duplex.Method[In, Out], pick func(tool.Bindings) B, f func(context.Context, B, In) (Out, error),
) {
	method.Handle(h.peer, func(ctx context.Context, in In) (out Out, _ error) {
		s, ok := stageOf(ctx)
		if !ok {
			return out, errOver()
		}
		var missing B
		binding := pick(s.bindings)
		if binding == missing {
			return out, errUndeclared(string(method))
		}
		return f(ctx, binding, in)
	})
}

func errUndeclared(method string) error {
	return fault.New(fault.Denied, "the tool did not declare the need for %s", method)
}

func reader(b tool.Bindings) tool.Reader {
	if b.Reader == nil && b.Workspace != nil {
		return b.Workspace
	}
	return b.Reader
}

func workspace(b tool.Bindings) tool.Workspace { return b.Workspace }
func processes(b tool.Bindings) tool.Processes { return b.Processes }
func delegate(b tool.Bindings) tool.Delegate   { return b.Delegate }

type text = sessionwire.Text

func (h *host) handleBindings() {
	bind(h, sessionwire.Resolve, reader, func(ctx context.Context, r tool.Reader, name text) (text, error) {
		path, err := r.Resolve(ctx, string(name))
		return text(path), err
	})
	bind(h, sessionwire.OpenFile, reader, h.openFile)
	sessionwire.Read.Handle(h.peer, func(ctx context.Context, which duplex.Handle) (sessionwire.Piece, error) {
		s, err := duplex.Held[*stream](h.peer, which)
		if err != nil {
			return sessionwire.Piece{}, err
		}
		return s.next(ctx)
	})
	bind(h, sessionwire.Glob, reader, func(ctx context.Context, r tool.Reader, pattern text) (api.Strings, error) {
		return r.Glob(ctx, string(pattern))
	})
	bind(h, sessionwire.WriteFile, workspace,
		func(ctx context.Context, w tool.Workspace, f sessionwire.File) (none, error) {
			return none{}, w.WriteFile(ctx, string(f.Name), f.Content)
		})
	bind(h, sessionwire.Remove, workspace, func(ctx context.Context, w tool.Workspace, name text) (none, error) {
		return none{}, w.Remove(ctx, string(name))
	})
	bind(h, sessionwire.RunCommand, processes,
		func(ctx context.Context, p tool.Processes, c tool.Command) (sessionwire.Output, error) {
			out, err := p.Run(ctx, c)
			return sessionwire.Output{Output: out, Text: text(out.Text)}, err
		})
	sessionwire.ToolActivity.Handle(h.peer, h.publish)
	h.handleProcesses()
	h.handleDelegation()
}

// publish admits what comes between calls as a request of its own, since no call has been admitted for it.
func (h *host) publish(ctx context.Context, a sessionwire.Activity) (none, error) {
	b, err := h.lasting(a.Tools)
	if b.Activity == nil {
		return none{}, cmp.Or(err, errOver())
	}
	publish := func(ctx context.Context) error { return b.Activity.Publish(ctx, a.Activity) }
	if _, within := stageOf(ctx); within {
		return none{}, publish(ctx)
	}
	err = h.socket.Guard(ctx, ops.Op(ops.PublishActivity), "", publish)
	if errors.Is(err, ErrMoved) {
		return none{}, fault.New(fault.Busy, "%w; nothing was published", err).
			WithHint("publish it again after the session's next call")
	}
	return none{}, err
}

// untilStageEnds runs f with a context that outlasts the client's request, unless
// that is cancelled first. It ends with the tool's call, or when end is called.
func untilStageEnds[T any](
	ctx context.Context, f func(context.Context) (T, error),
) (_ T, life context.Context, end func(), _ error) {
	s, _ := stageOf(ctx)
	life, end = context.WithCancel(s.ctx)
	defer context.AfterFunc(ctx, end)()
	value, err := f(life)
	if err != nil {
		end()
	}
	return value, life, end, err
}

// holdOpen holds a value until the client releases it, or life ends.
func holdOpen[T any](life context.Context, p *duplex.Peer, value T, c io.Closer, end func()) (duplex.Handle, error) {
	held, err := duplex.Hold(p, value, func(context.Context) error {
		defer end()
		return c.Close()
	})
	context.AfterFunc(life, func() { _ = p.Drop(life, held) }) // the call that could be told is over
	return held, err
}

func (h *host) openFile(ctx context.Context, r tool.Reader, name text) (duplex.Handle, error) {
	file, life, end, err := untilStageEnds(ctx, func(ctx context.Context) (io.ReadCloser, error) {
		return r.Open(ctx, string(name))
	})
	if err != nil {
		return 0, err
	}
	return holdOpen(life, h.peer, newStream(file), file, end)
}

func (h *host) handleDelegation() {
	type toChild = sessionwire.ToChild
	both := func(reply tool.Reply, err error) (sessionwire.Reply, error) {
		return sessionwire.Reply{Reply: reply, Error: duplex.Failure(err)}, nil
	}
	bind(h, sessionwire.StartChild, delegate,
		func(ctx context.Context, d tool.Delegate, to toChild) (sessionwire.Reply, error) {
			return both(d.Start(ctx, to.Child, to.Choice, to.Message))
		})
	bind(h, sessionwire.SendToChild, delegate,
		func(ctx context.Context, d tool.Delegate, to toChild) (sessionwire.Reply, error) {
			return both(d.Send(ctx, to.Child, to.Message))
		})
	bind(h, sessionwire.Collect, delegate,
		func(ctx context.Context, d tool.Delegate, to toChild) ([]tool.Reply, error) {
			return d.Collect(ctx, to.Child, to.Message.Wait)
		})
	bind(h, sessionwire.InterruptChild, delegate,
		func(ctx context.Context, d tool.Delegate, child string) (tool.Child, error) {
			return d.Interrupt(ctx, child)
		})
	bind(h, sessionwire.EndChild, delegate,
		func(ctx context.Context, d tool.Delegate, child string) (tool.Child, error) { return d.End(ctx, child) })
	sessionwire.Children.Handle(h.peer, func(_ context.Context, tools duplex.Handle) ([]tool.Child, error) {
		b, err := h.lasting(tools)
		if b.Delegate == nil {
			return nil, cmp.Or(err, errUndeclared(string(sessionwire.Children)))
		}
		return b.Delegate.Children(), nil
	})
}
