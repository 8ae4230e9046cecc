package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The network methods. Callers use them through [Client.Dial] and
// [Client.Listen].
const (
	NetDial   Method[Endpoint, None]      = "net.dial"
	NetListen Method[Endpoint, Listening] = "net.listen"
	NetAccept Method[uint64, None]        = "net.accept"
	// AllowHostPort lets commands connect to a port of the host's localhost, at a
	// level where that is their localhost too.
	AllowHostPort Method[uint16, None] = "net.allow"
	// NetPorts lists the ports of localhost on which the workspace's processes listen.
	NetPorts Method[PortsRequest, []uint16] = "net.ports"
)

// PortsRequest says whose the sandbox's localhost is.
type PortsRequest struct {
	// SharedLocalhost means that other programs than the workspace's listen on it.
	SharedLocalhost bool
}

// Endpoint is an address inside the sandbox.
type Endpoint struct {
	// Net is "tcp" or "unix".
	Net     string
	Address string
}

// Network implements [net.Addr].
func (e Endpoint) Network() string { return e.Net }

func (e Endpoint) String() string { return e.Address }

// Listening names a listener, which lasts as long as its call's stream.
type Listening struct {
	ID    uint64
	Bound Endpoint
}

// Dial connects from inside the sandbox. The context bounds only the connecting.
// The connection is a [*Conn].
func (c *Client) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	at := Endpoint{Net: network, Address: address}
	_, stream, err := NetDial.Open(ctx, c, at)
	if err != nil {
		return nil, err
	}
	return NewConn(stream, at), nil
}

// Listen listens inside the sandbox. Port 0 picks a free port, which Addr then
// gives. The context bounds only the binding. Connections are [*Conn].
func (c *Client) Listen(ctx context.Context, network, address string) (net.Listener, error) {
	listening, stream, err := NetListen.Open(ctx, c, Endpoint{Net: network, Address: address})
	if err != nil {
		return nil, err
	}
	return &listener{c: c, listening: listening, stream: stream}, nil
}

type listener struct {
	c         *Client
	listening Listening
	stream    net.Conn
	closed    atomic.Bool
}

func (l *listener) Accept() (net.Conn, error) {
	_, stream, err := NetAccept.Open(context.Background(), l.c, l.listening.ID)
	if err != nil && l.closed.Load() {
		return nil, net.ErrClosed
	} else if err != nil {
		return nil, err
	}
	return NewConn(stream, l.listening.Bound), nil
}

func (l *listener) Addr() net.Addr { return l.listening.Bound }

// Close waits for the guest to let go of the address, so that it can be bound
// again at once.
func (l *listener) Close() error {
	if l.closed.Swap(true) {
		return nil
	}
	err := l.stream.Close()
	_ = l.stream.SetReadDeadline(time.Now().Add(5 * time.Second))
	AwaitClose(l.stream)
	return err
}

// Conn is a connection carried by a call's stream.
type Conn struct {
	net.Conn
	at      Endpoint
	out     *Writer
	closed  atomic.Bool
	reading sync.Mutex
	in      *Reader
	sawEOF  bool
	// gone is closed when the peer closes after a half-close.
	gone chan struct{}
}

// NewConn wraps one end of a stream; the other end must do the same.
func NewConn(stream net.Conn, at Endpoint) *Conn {
	return &Conn{Conn: stream, at: at, in: NewReader(stream), out: NewWriter(stream), gone: make(chan struct{})}
}

func (c *Conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	if c.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := c.in.Read(p)
	switch {
	case err != nil && c.closed.Load():
		return n, net.ErrClosed
	case errors.Is(err, io.EOF) && !c.sawEOF:
		c.sawEOF = true
		go c.awaitPeer()
	}
	return n, err
}

// awaitPeer makes writes fail once the peer has closed, where they would
// otherwise be dropped without a word.
func (c *Conn) awaitPeer() {
	for {
		if _, err := c.Conn.Read(make([]byte, 1)); !os.IsTimeout(err) || c.closed.Load() {
			break
		}
		_ = c.SetReadDeadline(time.Time{})
	}
	_ = c.Conn.Close()
	close(c.gone)
}

func (c *Conn) Write(p []byte) (int, error) { return c.out.Write(p) }

// CloseWrite gives the peer EOF and leaves the other direction open.
func (c *Conn) CloseWrite() error { return c.out.End(nil) }

// Close ends both directions, after what has been written.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	_ = c.Conn.Close()
	_ = c.SetReadDeadline(time.Unix(1, 0))
	c.reading.Lock()
	defer c.reading.Unlock()
	abandon(c.Conn)
	return nil
}

// LocalAddr is the address that was dialled or listened on.
func (c *Conn) LocalAddr() net.Addr { return c.at }

// RemoteAddr is the same as LocalAddr: the peer is somewhere in the sandbox.
func (c *Conn) RemoteAddr() net.Addr { return c.at }

// Join copies both ways between two connections, passing a half-close on. It
// closes them when both directions have ended or nothing more can pass.
func Join(a, b net.Conn) {
	defer a.Close()
	defer b.Close()
	type outcome struct {
		from net.Conn
		err  error
	}
	outcomes := make(chan outcome, 2)
	pass := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil {
			_ = half.CloseWrite() // a peer that has gone may have left data to read
		}
		outcomes <- outcome{from, err}
	}
	go pass(a, b)
	go pass(b, a)
	first := <-outcomes
	var gone chan struct{}
	if c, ok := first.from.(*Conn); ok {
		gone = c.gone
	}
	var grace <-chan time.Time
	switch {
	case errors.Is(first.err, syscall.EPIPE):
		// A server that answers and hangs up before it has read the whole
		// request must still be heard.
		grace = time.After(time.Second)
	case first.err != nil:
		return
	}
	select {
	case <-outcomes:
	case <-gone:
	case <-grace:
	}
}
