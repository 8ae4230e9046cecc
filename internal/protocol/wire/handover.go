package wire

import (
	"context"
	"errors"
	"net"
	"time"
)

// The methods by which a guest gets another owner. Callers use them through
// [Client.HandOver] and [Client.Attach].
const (
	// GuestHandOver ends the stream once its caller closes the call.
	GuestHandOver Method[HandOver, None] = "guest.handover"
	// GuestParcel returns the [HandOver.Parcel] of the last owner.
	GuestParcel   Method[None, []byte] = "guest.parcel"
	ProcessAttach Method[uint64, None] = "process.attach"
)

// Ticket admits the next owner to a guest, once.
type Ticket = [16]byte

// HandOver makes a guest outlast its stream. The commands that have been detached go
// on, and the TCP ports that were listened on keep their connections waiting.
type HandOver struct {
	Ticket Ticket
	// Wait is how long it waits for the next owner, before it ends after all.
	Wait time.Duration
	// Parcel is kept for the next owner. The sandbox may be able to read it.
	Parcel []byte
}

// HandOver leaves the guest to whoever has the ticket, and closes the client.
func (c *Client) HandOver(ctx context.Context, request HandOver) error {
	defer c.Close()
	_, stream, err := GuestHandOver.Open(ctx, c, request)
	if err != nil {
		return err
	}
	return stream.Close()
}

// ErrDetached ends [Process.Copy] after [Process.Detach], once all the output that
// the guest will not give to the next owner has been delivered.
var ErrDetached = errors.New("the command has been left to the next owner")

// Detach has the guest keep the command's further output for [Client.Attach].
func (p *Process) Detach(ctx context.Context) error { return p.Control(ctx, Control{Detach: true}) }

// Detached is the last that a command's stream carries after [Process.Detach].
func Detached(stream net.Conn) error { return sendChunk(NewWriter(stream), chunkDetached, None{}) }

// Started identifies the command to the next owner.
func (p *Process) Started() Started { return Started{ID: p.id, PID: p.pid} }

// Attach goes on with a command that an earlier owner has detached, as [Client.Start]
// does. exited says whether that owner has been told of its exit.
func (c *Client) Attach(ctx context.Context, command Started, exited bool) (*Process, error) {
	_, stream, err := ProcessAttach.Open(ctx, c, command.ID)
	if err != nil {
		return nil, err
	}
	p := newProcess(c, command, stream)
	p.exited = exited
	return p, nil
}
