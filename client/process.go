package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/relay"
)

// Exec runs a command and waits for it. An exit code other than zero is no
// error. If the context ends or the connection breaks, the command is
// terminated.
func (w *Workspace) Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (p api.Process, err error) {
	req.Stdin = streams.Stdin != nil
	err = converse(ctx, ops.Exec, w, req, streams, &p, &p)
	return p, err
}

// Run runs a whole agent in the sandbox and waits for it. A remote server gives
// it the variables and logins of its own operator, not the caller's.
func (w *Workspace) Run(ctx context.Context, req api.RunRequest, streams api.Streams) (run api.Run, err error) {
	req.Stdin = streams.Stdin != nil
	err = converse(ctx, ops.RunAgent, w, req, streams, &run.Process, &run)
	return run, err
}

// Start starts a command in the background.
func (w *Workspace) Start(ctx context.Context, req api.ExecRequest) (api.Process, error) {
	return ops.StartProcess.Call(ctx, w.target, req)
}

// Processes lists the running processes and the latest to have ended.
func (w *Workspace) Processes(ctx context.Context) (api.ProcessList, error) {
	return ops.ListProcesses.Call(ctx, w.target, none{})
}

// Output reads a stretch of a process's kept output.
func (w *Workspace) Output(ctx context.Context, req api.OutputRequest) (api.Output, error) {
	return ops.ReadProcessOutput.Call(ctx, w.target, req)
}

// Process describes a process, and can wait for it to exit.
func (w *Workspace) Process(ctx context.Context, req api.ProcessRequest) (api.Process, error) {
	return ops.GetProcess.Call(ctx, w.target, req)
}

// Follow yields a process's output from a cursor, and last how it ended. If the connection
// breaks, as when the server restarts, it resumes after the last item that it yielded.
func (w *Workspace) Follow(ctx context.Context, req api.FollowRequest) iter.Seq2[api.OutputChunk, error] {
	from := func(cursor int64) iter.Seq2[api.OutputChunk, error] {
		rest := req
		rest.Cursor = cursor
		return ops.FollowProcess.Call(ctx, w.target, rest)
	}
	return func(yield func(api.OutputChunk, error) bool) {
		start, err := w.absolute(ctx, req)
		if err != nil {
			yield(api.OutputChunk{}, err)
			return
		}
		next := func(chunk api.OutputChunk) int64 { return chunk.Next }
		for chunk, err := range resuming(ctx, w.c, start, true, from, next) {
			if !yield(chunk, err) || chunk.Process != nil && chunk.Process.State == api.ProcessEnded {
				return
			}
		}
	}
}

// absolute returns a cursor that will mean the same after a reconnection.
func (w *Workspace) absolute(ctx context.Context, req api.FollowRequest) (int64, error) {
	if req.Cursor == 0 {
		return 0, nil
	}
	out, err := w.Output(ctx, api.OutputRequest{Handle: req.Handle, Cursor: req.Cursor})
	return out.Next - int64(len(out.Data)) - out.Dropped, err
}

// Input sends all of a reader, which may be nil, to a process.
func (w *Workspace) Input(ctx context.Context, req api.InputRequest, input io.Reader) error {
	if input == nil {
		input = http.NoBody
	}
	_, err := ops.WriteProcessInput.Call(ctx, w.target, req, input)
	return err
}

// Signal sends one signal to a process and all that it started.
func (w *Workspace) Signal(ctx context.Context, req api.SignalRequest) error {
	_, err := ops.SignalProcess.Call(ctx, w.target, req)
	return err
}

// Resize changes the size of a process's terminal.
func (w *Workspace) Resize(ctx context.Context, req api.ResizeRequest) error {
	_, err := ops.ResizeProcess.Call(ctx, w.target, req)
	return err
}

// Join connects to a process until it is done. If the context ends or the
// connection breaks, the process goes on.
func (w *Workspace) Join(ctx context.Context, req api.JoinRequest, streams api.Streams) (p api.Process, err error) {
	err = converse(ctx, ops.JoinProcess, w, req, streams, &p, &p)
	return p, err
}

// Kill stops a process with all that it started.
func (w *Workspace) Kill(ctx context.Context, req api.KillRequest) (api.Process, error) {
	return ops.KillProcess.Call(ctx, w.target, req)
}

// A conversation is the client's end of a process's socket.
type conversation struct {
	socket  *httpwire.Socket
	streams api.Streams
	// unreceipted holds a token for each data message that is under way.
	unreceipted chan struct{}
	lostOutput  error
}

// converse sets started when the process has, and decodes the end into result.
func converse[In, Out any](
	ctx context.Context, op ops.Socket[In, Out], w *Workspace, req In, streams api.Streams,
	started *api.Process, result *Out,
) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	socket, err := op.Dial(ctx, w.target, req)
	if err != nil {
		return err
	}
	defer socket.Close()
	c := &conversation{socket: socket, streams: streams, unreceipted: make(chan struct{}, httpwire.InputWindow)}
	for {
		message, err := socket.Receive()
		var item httpwire.ProcessItem
		switch {
		case errors.Is(err, io.EOF):
			return cmp.Or(socket.Result(result), c.lostOutput)
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case len(message.Data) > 0:
			c.write(message.Data[0], message.Data[1:])
		case json.Unmarshal(message.Item, &item) != nil:
		case item.Started != nil:
			*started = *item.Started
			if streams.Started != nil {
				streams.Started(*started)
			}
			relay.Start(ctx, fail, streams, c)
		case item.Receipt && len(c.unreceipted) > 0:
			<-c.unreceipted
		}
	}
}

func (c *conversation) write(stream byte, data []byte) {
	to := &c.streams.Stdout
	if stream == httpwire.Stderr {
		to = &c.streams.Stderr
	}
	if *to == nil {
		return
	}
	if _, err := (*to).Write(data); err != nil {
		*to, c.lostOutput = nil, cmp.Or(c.lostOutput, relay.OutputLost(err))
		if stream == httpwire.Stdout {
			// The server may not take this until its own writes are received.
			go func() { _ = c.socket.Send(httpwire.ProcessItem{CloseStdout: true}) }()
		}
	}
}

func (c *conversation) Write(ctx context.Context, data []byte) error {
	select {
	case c.unreceipted <- struct{}{}:
		return c.socket.SendData(data)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *conversation) CloseStdin(context.Context) error { return c.socket.SendData(nil) }

func (c *conversation) Signal(_ context.Context, mode api.StopMode) error {
	return c.socket.Send(httpwire.ProcessItem{Signal: mode})
}

func (c *conversation) Resize(_ context.Context, size api.TerminalSize) error {
	return c.socket.Send(httpwire.ProcessItem{Resize: &size})
}
