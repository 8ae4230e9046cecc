package client

import (
	"context"
	"io"
	"runtime"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

type toolProcesses struct{ workspace *Workspace }

func (toolProcesses) Run(ctx context.Context, c tool.Command) (tool.Output, error) {
	out, err := inCall(ctx, sessionwire.RunCommand, c)
	out.Output.Text = string(out.Text)
	return out.Output, err
}

func (t toolProcesses) Prepare(ctx context.Context, spec tool.ProcessSpec) (tool.Prepared, error) {
	held, err := inCall(ctx, sessionwire.PrepareProcess, spec)
	if err != nil {
		return nil, err
	}
	return prepared{t.workspace, duplex.Of(ctx), held}, nil
}

type prepared struct {
	workspace *Workspace
	peer      *duplex.Peer
	held      sessionwire.Prepared
}

func (p prepared) Access() tool.Access { return p.held.Access }

func (p prepared) Close() error { return p.peer.Release(p.held.Handle) }

func (p prepared) Start(ctx context.Context) (tool.Process, error) {
	started, err := sessionwire.StartProcess.Call(ctx, p.peer, p.held.Handle)
	if err != nil {
		return nil, err
	}
	process := &toolProcess{workspace: p.workspace, peer: p.peer, held: started}
	for i := range process.output {
		process.output[i].next = func() (sessionwire.Piece, error) {
			return control(context.Background(), process, sessionwire.ReadOutput, sessionwire.Control{Stderr: i == 1})
		}
	}
	// A process has no Close, and its output can be read long after it has ended.
	peer := p.peer
	runtime.AddCleanup(process, func(h duplex.Handle) { go func() { _ = peer.Release(h) }() }, started.Process)
	return process, nil
}

// toolProcess belongs to the workspace, and so outlasts the connection that started
// it. Its streams do not, but it can still be stopped and waited for.
type toolProcess struct {
	workspace *Workspace
	peer      *duplex.Peer
	held      sessionwire.Started
	output    [2]pieceReader
}

func control[Out any](
	ctx context.Context, p *toolProcess, method duplex.Method[sessionwire.Control, Out], c sessionwire.Control,
) (out Out, _ error) {
	defer runtime.KeepAlive(p)
	if p.cutOff() {
		return out, fault.New(fault.Canceled, "the connection that started process %s has ended", p.Handle()).
			WithHint("reach it through the workspace, with Join or Output")
	}
	c.Process = p.held.Process
	return method.Call(ctx, p.peer, c)
}

func (p *toolProcess) cutOff() bool { return p.peer.Life().Err() != nil }

func (p *toolProcess) Handle() string { return p.held.Name }

func (p *toolProcess) Stdout() io.Reader { return &p.output[0] }

func (p *toolProcess) Stderr() io.Reader { return &p.output[1] }

func (p *toolProcess) Write(ctx context.Context, data []byte) error {
	for piece := range slices.Chunk(data, duplex.MaxBody/2) {
		if _, err := control(ctx, p, sessionwire.WriteInput, sessionwire.Control{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

func (p *toolProcess) CloseStdin(ctx context.Context) error {
	_, err := control(ctx, p, sessionwire.CloseInput, sessionwire.Control{})
	return err
}

func (p *toolProcess) Resize(ctx context.Context, size api.TerminalSize) error {
	_, err := control(ctx, p, sessionwire.Resize, sessionwire.Control{Size: size})
	return err
}

func (p *toolProcess) Stop(ctx context.Context, mode api.StopMode) error {
	_, err := control(ctx, p, sessionwire.Stop, sessionwire.Control{Mode: mode})
	if err != nil && p.cutOff() {
		_, err = p.workspace.Kill(ctx, api.KillRequest{Handle: p.Handle(), Mode: mode})
	}
	return err
}

func (p *toolProcess) Wait(ctx context.Context) (api.Process, error) {
	ended, err := control(ctx, p, sessionwire.Wait, sessionwire.Control{})
	switch {
	case ended.Error == nil && err == nil:
		return ended.Process, nil
	case ctx.Err() != nil:
		return ended.Process, ctx.Err()
	case err == nil && ended.Error.Code != fault.Canceled:
		return ended.Process, ended.Error
	}
	return p.workspace.Join(ctx, api.JoinRequest{Handle: p.Handle(), Cursor: -1}, api.Streams{})
}
