package wire

import (
	"context"
	"io"
	"net"
)

// ProcessPause holds commands still for as long as its stream is open. Its request
// has their ids. Callers use it through [Client.Pause].
const ProcessPause Method[[]uint64, None] = "process.pause"

// Holder is a paused process that has a file open for writing, which has been replaced
// or deleted during the pause. Whatever it wrote there would be lost.
type Holder struct {
	// Command is the id of the command that it belongs to, and First says that
	// it is that command's first process.
	Command uint64
	First   bool
	Program string
	// File is relative to the workspace.
	File string
}

// Pause is some commands that stand still.
type Pause struct{ stream net.Conn }

// Pause returns once the commands and all that they have started have stopped. The
// context bounds only that. The caller must call Resume.
func (c *Client) Pause(ctx context.Context, commands []*Process) (*Pause, error) {
	var ids []uint64
	for _, p := range commands {
		ids = append(ids, p.id)
	}
	_, stream, err := ProcessPause.Open(ctx, c, ids)
	if err != nil {
		return nil, err
	}
	return &Pause{stream: stream}, nil
}

// Holders lists the processes that Resume would kill now. It may be called once.
func (p *Pause) Holders(ctx context.Context) ([]Holder, error) {
	defer interruptOn(ctx, p.stream)()
	if err := Send(p.stream, None{}); err != nil {
		return nil, lost(err)
	}
	return answer[[]Holder](p.stream)
}

// Resume kills the holders and lets the other processes go on. The context bounds
// only the wait for that.
func (p *Pause) Resume(ctx context.Context) {
	defer interruptOn(ctx, p.stream)()
	_ = p.stream.Close()
	_, _ = io.CopyN(io.Discard, p.stream, maxFrame)
}

// ServePause is the guest's side of a pause. It returns when that is over.
func ServePause(stream net.Conn, holders func() []Holder) {
	if _, err := Receive[None](stream); err == nil {
		_ = respond(stream, holders(), nil)
		AwaitClose(stream)
	}
}

// Owns reports whether a holder is one of the command's processes.
func (p *Process) Owns(h Holder) bool { return h.Command == p.id }
