package berth

import (
	"context"
	"io"
	"iter"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace/command"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/look"
)

// Exec runs a command in the sandbox and waits for it. The workspace is
// checkpointed before and after, so the command can be undone.
//
// An exit code other than zero is no error, and neither is a time-out: see the
// result's ExitCode and Reason. If the command leaves processes running, Exec
// returns all the same, and the result is lingering. If the context ends, the
// command is terminated with all that it started, unless it is to survive.
func (w *Workspace) Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (api.Process, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Process, error) { return command.Exec(ctx, ws, req, streams) })
}

// Start starts a command in the background. It runs until it ends or is killed,
// the workspace is stopped, or the runtime is closed.
func (w *Workspace) Start(ctx context.Context, req api.ExecRequest) (api.Process, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Process, error) { return command.Start(ctx, ws, req) })
}

// Processes lists the running processes and the latest to have ended, also in
// earlier sandboxes.
func (w *Workspace) Processes(ctx context.Context) (api.ProcessList, error) {
	return withView(ctx, w, func(v *look.View) (api.ProcessList, error) {
		processes, err := v.Processes(ctx)
		if err != nil {
			return api.ProcessList{}, err
		}
		processes.Refresh(ctx)
		return api.ProcessList{Processes: processes.List()}, nil
	})
}

// withProcess runs f with a process that is there already, so it starts no sandbox.
func withProcess[T any](
	ctx context.Context, w *Workspace, handle string, f func(*process.Process) (T, error),
) (T, error) {
	return withView(ctx, w, func(v *look.View) (none T, _ error) {
		processes, err := v.Processes(ctx)
		if err != nil {
			return none, err
		}
		p, err := processes.Get(handle)
		if err != nil {
			return none, err
		}
		return f(p)
	})
}

// waitFor bounds the wait of one request.
func waitFor(ctx context.Context, milliseconds int64) (context.Context, context.CancelFunc) {
	const longest = time.Minute
	return context.WithTimeout(ctx, time.Duration(min(max(milliseconds, 0), longest.Milliseconds()))*time.Millisecond)
}

// Process describes a process. It can wait up to a minute for it to exit.
func (w *Workspace) Process(ctx context.Context, req api.ProcessRequest) (api.Process, error) {
	return withProcess(ctx, w, req.Handle, func(p *process.Process) (api.Process, error) {
		waiting, cancel := waitFor(ctx, req.WaitMS)
		defer cancel()
		info, _ := p.Wait(waiting) // its reason says how it went
		return info, ctx.Err()
	})
}

// Output reads a stretch of a process's kept output, also after its sandbox has
// ended. Go on from the result's Next.
func (w *Workspace) Output(ctx context.Context, req api.OutputRequest) (api.Output, error) {
	const page = 256 << 10
	if err := process.CheckStream(req.Stream); err != nil {
		return api.Output{}, err
	}
	return withProcess(ctx, w, req.Handle, func(p *process.Process) (api.Output, error) {
		cursor := p.Cursor(req.Cursor)
		waiting, cancel := waitFor(ctx, req.WaitMS)
		defer cancel()
		p.Await(waiting, cursor)
		return p.ReadStream(req.Stream, cursor, page), ctx.Err()
	})
}

// Follow yields a process's kept output from a cursor, then what it goes on to print,
// and last how it ended. The process does not notice its followers. To resume, follow
// again from the Next of the last item that you got.
func (w *Workspace) Follow(ctx context.Context, req api.FollowRequest) iter.Seq2[api.OutputChunk, error] {
	return func(yield func(api.OutputChunk, error) bool) {
		err := process.CheckStream(req.Stream)
		if err == nil {
			err = w.onProcess(ctx, req.Handle, func(p *process.Process) error {
				p.Chunks(ctx, req)(yield)
				return nil
			})
		}
		if err != nil {
			yield(api.OutputChunk{}, err)
		}
	}
}

// Input sends all of a reader, which may be nil, to a process that was started with
// Stdin or a terminal. It waits while the process is not reading.
func (w *Workspace) Input(ctx context.Context, req api.InputRequest, input io.Reader) error {
	return w.onProcess(ctx, req.Handle, func(p *process.Process) error { return p.Feed(ctx, input, req.Close) })
}

// Signal sends one signal to a process and all that it started, and does not wait.
func (w *Workspace) Signal(ctx context.Context, req api.SignalRequest) error {
	return w.onProcess(ctx, req.Handle, func(p *process.Process) error { return p.Send(ctx, req.Signal) })
}

// Resize changes the size of a process's terminal.
func (w *Workspace) Resize(ctx context.Context, req api.ResizeRequest) error {
	return w.onProcess(ctx, req.Handle, func(p *process.Process) error {
		return p.Resize(ctx, api.TerminalSize{Rows: req.Rows, Cols: req.Cols})
	})
}

// onProcess is withProcess without a result.
func (w *Workspace) onProcess(ctx context.Context, handle string, f func(*process.Process) error) error {
	_, err := withProcess(ctx, w, handle, func(p *process.Process) (struct{}, error) { return struct{}{}, f(p) })
	return err
}

// Join connects to a process until it is done. Its kept output is replayed to
// Stdout, stderr included, and the process never waits for that writer. If the
// context ends, the process goes on.
func (w *Workspace) Join(ctx context.Context, req api.JoinRequest, streams api.Streams) (api.Process, error) {
	return withProcess(ctx, w, req.Handle, func(p *process.Process) (api.Process, error) {
		return p.Join(ctx, req.Cursor, streams)
	})
}

// Kill stops a process with all that it started, and waits for their end. An
// interrupt may leave it running. Killing one that has ended does nothing.
func (w *Workspace) Kill(ctx context.Context, req api.KillRequest) (api.Process, error) {
	return withProcess(ctx, w, req.Handle, func(p *process.Process) (api.Process, error) {
		err := p.Stop(ctx, req.Mode)
		return p.Info(), err
	})
}
