package guest

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/protocol/wire"
)

// listeners are the sockets that the host listens on through the guest.
type listeners struct {
	mu   sync.Mutex
	last uint64
	open map[uint64]net.Listener
	// held are those of an earlier owner, by their address.
	held map[string]net.Listener
}

func registerNet(s *wire.Server, o Options) *listeners {
	l := &listeners{open: map[uint64]net.Listener{}, held: map[string]net.Listener{}}
	wire.NetDial.HandleStream(s, dialInside)
	wire.NetListen.HandleStream(s, l.listen)
	wire.NetAccept.HandleStream(s, l.accept)
	wire.NetPorts.Handle(s, listPorts)
	wire.AllowHostPort.Handle(s, func(_ context.Context, port uint16) (wire.None, error) {
		o.Base.AllowPort(port)
		return wire.None{}, nil
	})
	return l
}

// listPorts leaves out the guest's own, which lead to the proxy and to the host.
func listPorts(_ context.Context, req wire.PortsRequest) ([]uint16, error) {
	if !req.SharedLocalhost {
		return proc.OthersPorts()
	}
	commands, _ := proc.Split(proc.Table(), os.Getpid())
	return proc.PortsOf(commands)
}

func dialInside(ctx context.Context, at wire.Endpoint) (wire.None, func(net.Conn), error) {
	dialer := net.Dialer{Timeout: 30 * time.Second, KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, at.Net, at.Address)
	return wire.None{}, func(stream net.Conn) { wire.Join(conn, wire.NewConn(stream, at)) }, netFault(err)
}

func (l *listeners) listen(_ context.Context, at wire.Endpoint) (wire.Listening, func(net.Conn), error) {
	if at.Net == "unix" {
		removeDeadSocket(at.Address)
	}
	socket, err := l.socketAt(at)
	if err != nil {
		return wire.Listening{}, nil, netFault(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	id := l.last
	l.open[id] = socket
	at.Address = socket.Addr().String()
	return wire.Listening{ID: id, Bound: at}, func(stream net.Conn) {
		wire.AwaitClose(stream)
		_ = socket.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.open, id)
	}, nil
}

// removeDeadSocket clears away what an earlier guest left.
func removeDeadSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path)
	}
}

func (l *listeners) accept(_ context.Context, id uint64) (wire.None, func(net.Conn), error) {
	l.mu.Lock()
	socket := l.open[id]
	l.mu.Unlock()
	if socket == nil {
		return wire.None{}, nil, fault.New(fault.NotFound, "the listener is closed")
	}
	conn, err := socket.Accept()
	return wire.None{}, func(stream net.Conn) { wire.Join(conn, wire.NewConn(stream, wire.Endpoint{})) }, err
}

func netFault(err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fault.New(fault.Busy, "%w", err)
	case errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, fs.ErrNotExist):
		return fault.New(fault.NotFound, "%w", err)
	case errors.Is(err, fs.ErrPermission):
		return fault.New(fault.Denied, "%w", err)
	}
	return err
}
