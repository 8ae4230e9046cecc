package berth

import (
	"context"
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
// command is terminated with all that it started.
func (w *Workspace) Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (api.Process, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Process, error) { return command.Exec(ctx, ws, req, streams) })
}

// Start starts a command in the background. It runs until it ends or is killed,
// the workspace is stopped, or the runtime is closed.
func (w *Workspace) Start(ctx context.Context, req api.ExecRequest) (api.Process, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Process, error) { return command.Start(ctx, ws, req) })
}

// Processes lists the running processes and the latest to have ended.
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

// Output reads a stretch of a process's kept output, which is its first 64 KiB
// and its last MiB. Go on from the result's Next.
func (w *Workspace) Output(ctx context.Context, req api.OutputRequest) (api.Output, error) {
	const (
		page        = 256 << 10
		longestWait = time.Minute
	)
	return withProcess(ctx, w, req.Handle, func(p *process.Process) (api.Output, error) {
		cursor := p.Cursor(req.Cursor)
		wait := time.Duration(min(max(req.WaitMS, 0), longestWait.Milliseconds())) * time.Millisecond
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		p.Await(waiting, cursor)
		return p.Read(cursor, page), ctx.Err()
	})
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
