package guest

import (
	"context"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// claimTime is how long a new owner has to take up the commands and ports of the last.
const claimTime = 2 * time.Minute

// A succession serves one owner after another.
type succession struct {
	server    *wire.Server
	options   Options
	commands  *commands
	listeners *listeners

	mu sync.Mutex
	// endStream ends the present owner's.
	endStream context.CancelFunc
	// pending is set once that owner has handed over.
	pending *wire.HandOver
	parcel  []byte
}

func (s *succession) register() {
	wire.GuestHandOver.HandleStream(s.server, s.handOver)
	wire.GuestParcel.Handle(s.server, func(context.Context, wire.None) ([]byte, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.parcel, nil
	})
}

func (s *succession) handOver(_ context.Context, request wire.HandOver) (wire.None, func(net.Conn), error) {
	if s.options.NextOwner == nil {
		return wire.None{}, nil, fault.New(fault.Unsupported, "no other owner could reach this guest")
	}
	s.listeners.hold()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending, s.parcel = &request, request.Parcel
	endStream := s.endStream
	return wire.None{}, func(call net.Conn) {
		wire.AwaitClose(call)
		endStream()
	}, nil
}

// serve returns when an owner has gone without handing over, or no next one has come.
func (s *succession) serve(ctx context.Context, stream io.ReadWriteCloser) error {
	for first := true; ; first = false {
		pending, err := s.serveOwner(ctx, stream, first)
		if pending == nil || ctx.Err() != nil {
			return err
		}
		waiting, cancel := context.WithTimeout(ctx, pending.Wait)
		stream, err = s.options.NextOwner(waiting, pending.Ticket)
		cancel()
		if err != nil {
			return fault.New(fault.Canceled, "no berth took the sandbox over within %s: %w", pending.Wait, err)
		}
	}
}

func (s *succession) serveOwner(ctx context.Context, stream io.ReadWriteCloser, first bool) (*wire.HandOver, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.mu.Lock()
	s.endStream, s.pending = cancel, nil
	s.mu.Unlock()
	if !first {
		for _, cmd := range s.commands.all() {
			cmd.link.offer()
		}
		defer time.AfterFunc(claimTime, s.dropUnclaimed).Stop()
	}
	err := s.server.Serve(ctx, stream)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending, err
}

// dropUnclaimed leaves nothing running that no owner knows of.
func (s *succession) dropUnclaimed() {
	s.listeners.dropHeld()
	for _, cmd := range s.commands.all() {
		if cmd.link.giveUp() {
			s.commands.jobs.signal(cmd.id, syscall.SIGKILL)
			s.commands.forget(cmd)
		}
	}
}

// attach connects a detached command to the stream of its next owner.
func (c *commands) attach(_ context.Context, id uint64) (wire.None, func(net.Conn), error) {
	cmd := c.find(id)
	if cmd == nil || !cmd.link.leadsTo(nil) {
		return wire.None{}, nil, fault.New(fault.NotFound, "the sandbox has no such command waiting")
	}
	return wire.None{}, func(stream net.Conn) {
		if !cmd.link.attach(stream) {
			return
		}
		c.takeInput(cmd, stream)
		<-cmd.done
		c.forgetUnlessDetached(cmd)
	}, nil
}

// hold keeps each TCP port open, but takes no connection on it, until the next owner
// listens there.
func (l *listeners) hold() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.open {
		tcp, isTCP := socket.(*net.TCPListener)
		if !isTCP {
			continue
		}
		// Only closing it ends the wait of the last owner's accept, so a copy is kept.
		file, err := tcp.File()
		if err != nil {
			continue
		}
		if copied, err := net.FileListener(file); err == nil {
			l.held[copied.Addr().String()] = copied
		}
		closeFiles(file)
		_ = socket.Close()
	}
}

// socketAt listens at an address, with the socket that is held there if there is one.
func (l *listeners) socketAt(at wire.Endpoint) (net.Listener, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.held[at.Address]; held != nil {
		delete(l.held, at.Address)
		return held, nil
	}
	return net.Listen(at.Net, at.Address)
}

func (l *listeners) dropHeld() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, socket := range l.held {
		_ = socket.Close()
	}
	clear(l.held)
}
