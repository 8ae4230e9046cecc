package hosted

import (
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// process is one that a client's tool has started. Releasing it does not stop it.
type process struct {
	tool.Process
	stdout, stderr *stream
}

type control = sessionwire.Control

func (h *host) handleProcesses() {
	bind(h, sessionwire.PrepareProcess, processes, h.prepare)
	sessionwire.StartProcess.Handle(h.peer, h.start)
	onProcess(h, sessionwire.ReadOutput, func(ctx context.Context, p process, c control) (sessionwire.Piece, error) {
		if c.Stderr {
			return p.stderr.next(ctx)
		}
		return p.stdout.next(ctx)
	})
	onProcess(h, sessionwire.WriteInput, func(ctx context.Context, p process, c control) (none, error) {
		return none{}, p.Write(ctx, c.Data)
	})
	onProcess(h, sessionwire.CloseInput, func(ctx context.Context, p process, _ control) (none, error) {
		return none{}, p.CloseStdin(ctx)
	})
	onProcess(h, sessionwire.Resize, func(ctx context.Context, p process, c control) (none, error) {
		return none{}, p.Resize(ctx, c.Size)
	})
	onProcess(h, sessionwire.Stop, func(ctx context.Context, p process, c control) (none, error) {
		return none{}, p.Stop(ctx, c.Mode)
	})
	onProcess(h, sessionwire.Wait, func(ctx context.Context, p process, _ control) (sessionwire.Ended, error) {
		info, err := p.Wait(ctx)
		return sessionwire.Ended{Process: info, Error: duplex.Failure(err)}, nil
	})
}

func onProcess[Out any](
	h *host, method duplex.Method[control, Out], f func(context.Context, process, control) (Out, error),
) {
	method.Handle(h.peer, func(ctx context.Context, c control) (out Out, _ error) {
		p, err := duplex.Held[process](h.peer, c.Process)
		if err != nil {
			return out, err
		}
		return f(ctx, p, c)
	})
}

func (h *host) prepare(ctx context.Context, p tool.Processes, spec tool.ProcessSpec) (sessionwire.Prepared, error) {
	prepared, life, end, err := untilStageEnds(ctx, func(ctx context.Context) (tool.Prepared, error) {
		return p.Prepare(ctx, spec)
	})
	if err != nil {
		return sessionwire.Prepared{}, err
	}
	held, err := holdOpen(life, h.peer, prepared, prepared, end)
	return sessionwire.Prepared{Handle: held, Access: prepared.Access()}, err
}

func (h *host) start(ctx context.Context, which duplex.Handle) (sessionwire.Started, error) {
	prepared, err := duplex.Held[tool.Prepared](h.peer, which)
	if err != nil {
		return sessionwire.Started{}, fault.New(fault.Invalid, "this process has been started or closed already").
			WithHint("prepare another")
	}
	p, err := prepared.Start(ctx)
	if err != nil {
		return sessionwire.Started{}, err
	}
	held, err := duplex.Hold(h.peer, process{p, newStream(p.Stdout()), newStream(p.Stderr())},
		func(context.Context) error {
			// Nobody can read these any more, and a lossless process would wait for ever.
			go discard(p.Stdout())
			go discard(p.Stderr())
			return nil
		})
	if fault.Is(err, fault.Limit) { // the tool gets nothing to stop it by
		_ = p.Stop(ctx, api.StopKill)
	}
	return sessionwire.Started{Process: held, Name: p.Handle()}, err
}

func discard(r io.Reader) { _, _ = io.Copy(io.Discard, r) } // only the reading matters
