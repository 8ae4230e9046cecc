// Package tunnel carries many connections over the standard streams of one command.
// That command makes them, so they reach what the sandbox's commands can, and no more.
package tunnel

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/hashicorp/yamux"

	"github.com/berth/berth/internal/protocol/wire"
)

// Dialer makes a connection inside the sandbox.
type Dialer func(to wire.Endpoint) (net.Conn, error)

type answer struct{ Failure string }

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	// A restore pauses the command, and a reader may stall for as long as it likes.
	c.EnableKeepAlive, c.StreamOpenTimeout, c.StreamCloseTimeout = false, 0, 0
	c.ConnectionWriteTimeout = 1<<63 - 1
	c.LogOutput = io.Discard
	return c
}

// Serve is the command's end. It returns when the stream ends.
func Serve(stream io.ReadWriteCloser, dial Dialer) error {
	session, err := yamux.Server(stream, config())
	if err != nil {
		return err
	}
	for {
		call, err := session.Accept()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		go connect(call, dial)
	}
}

func connect(call net.Conn, dial Dialer) {
	defer call.Close()
	to, err := wire.Receive[wire.Endpoint](call)
	if err != nil {
		return
	}
	conn, err := dial(to)
	if err != nil {
		_ = wire.Send(call, answer{Failure: err.Error()})
		return
	}
	_ = wire.Send(call, answer{}) // Join notices a failure
	wire.Join(conn, wire.NewConn(call, to))
}

// Client is the end outside the sandbox.
type Client struct{ session *yamux.Session }

// NewClient takes over a stream whose other end is given to [Serve].
func NewClient(stream io.ReadWriteCloser) (*Client, error) {
	session, err := yamux.Client(stream, config())
	return &Client{session: session}, err
}

// Dial connects from inside. Its error may hold text from the sandbox.
func (c *Client) Dial(ctx context.Context, to wire.Endpoint) (*wire.Conn, error) {
	call, err := c.session.Open()
	if err != nil {
		return nil, err
	}
	conn := wire.NewConn(call, to)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var reply answer
	err = wire.Send(call, to)
	if err == nil {
		reply, err = wire.Receive[answer](call)
	}
	if err == nil && reply.Failure != "" {
		err = errors.New(reply.Failure)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// Closed reports whether the stream has ended.
func (c *Client) Closed() bool { return c.session.IsClosed() }
