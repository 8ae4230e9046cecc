package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// A conversation is the server's end of a process's socket.
type conversation struct {
	ctx          context.Context
	socket       *httpwire.Socket
	input        chan []byte
	unread       []byte
	signals      chan api.StopMode
	resizes      chan api.TerminalSize
	stdoutClosed atomic.Bool
}

// converse runs f with streams that lead to the client, and cancels it when the
// client goes away.
func converse[Out any](
	ctx context.Context, socket *httpwire.Socket, stdin bool, f func(context.Context, api.Streams) (Out, error),
) (Out, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c := &conversation{
		ctx: ctx, socket: socket, input: make(chan []byte, httpwire.InputWindow+1),
		signals: make(chan api.StopMode, 4), resizes: make(chan api.TerminalSize, 4),
	}
	go func() { cancel(c.listen(stdin)) }()
	streams := api.Streams{
		Stdout: &outputWriter{c: c, stream: httpwire.Stdout}, Stderr: &outputWriter{c: c, stream: httpwire.Stderr},
		Signals: c.signals, Resizes: c.resizes,
		Started: func(p api.Process) { _ = socket.Send(httpwire.ProcessItem{Started: &p}) }, // listen notices a failure
	}
	if stdin {
		streams.Stdin = c
	}
	return f(ctx, streams)
}

func (c *conversation) listen(stdin bool) error {
	for {
		message, err := c.socket.Receive()
		var item httpwire.ProcessItem
		switch {
		case err != nil:
			return fault.New(fault.Canceled, "the client has gone")
		case message.Item == nil && stdin:
			stdin = len(message.Data) > 0
			deliver(c.ctx, c.input, slices.Clone(message.Data))
		case message.Item == nil:
		case json.Unmarshal(message.Item, &item) != nil:
			return fault.New(fault.Invalid, "an item on a process's socket must be a signal, a resize or close_stdout")
		case item.Signal != "":
			deliver(c.ctx, c.signals, item.Signal)
		case item.Resize != nil:
			deliver(c.ctx, c.resizes, *item.Resize)
		case item.CloseStdout:
			c.stdoutClosed.Store(true)
		}
	}
}

func deliver[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}

// Read gives the client's input.
func (c *conversation) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		select {
		case c.unread = <-c.input:
		case <-c.ctx.Done():
			return 0, context.Cause(c.ctx)
		}
		if len(c.unread) == 0 {
			return 0, io.EOF
		}
		_ = c.socket.Send(httpwire.ProcessItem{Receipt: true}) // listen notices a failure
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// An outputWriter sends one of a process's outputs to the client.
type outputWriter struct {
	c       *conversation
	stream  byte
	message []byte
}

func (o *outputWriter) Write(p []byte) (int, error) {
	o.message = append(append(o.message[:0], o.stream), p...)
	if o.stream == httpwire.Stdout && o.c.stdoutClosed.Load() || o.c.socket.SendData(o.message) != nil {
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}
