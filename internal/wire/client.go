package wire

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/berth/berth/fault"
)

// Client is the owner's end of the stream.
type Client struct {
	mux *yamux.Session
}

// NewClient takes over a stream to a guest.
func NewClient(stream io.ReadWriteCloser) (*Client, error) {
	mux, err := yamux.Client(stream, muxConfig())
	if err != nil {
		return nil, err
	}
	return &Client{mux: mux}, nil
}

// Close ends the stream, and with it the guest.
func (c *Client) Close() error { return c.mux.Close() }

// Done is closed when the stream has ended.
func (c *Client) Done() <-chan struct{} { return c.mux.CloseChan() }

// Call makes a call that has no bulk data.
func (m Method[Request, Response]) Call(ctx context.Context, c *Client, request Request) (Response, error) {
	response, stream, err := m.Open(ctx, c, request)
	if err == nil {
		_ = stream.Close()
	}
	return response, err
}

// Open makes a call and returns its stream for the bulk data that follows the
// response. The context bounds the wait for the response only. The caller must
// close the stream, which ends its own direction: reading goes on to EOF.
func (m Method[Request, Response]) Open(ctx context.Context, c *Client, request Request) (Response, net.Conn, error) {
	var (
		response Response
		hello    bytes.Buffer
	)
	if err := ctx.Err(); err != nil {
		return response, nil, err
	}
	hello.WriteByte(byte(len(m)))
	hello.WriteString(string(m))
	if err := Send(&hello, request); err != nil {
		return response, nil, err
	}
	stream, err := c.mux.OpenStream()
	if err != nil {
		return response, nil, lost(err)
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.SetDeadline(time.Unix(1, 0)) })
	response, err = exchange[Response](stream, hello.Bytes())
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = stream.Close()
		return response, nil, err
	}
	return response, stream, nil
}

func exchange[Response any](stream io.ReadWriter, hello []byte) (response Response, err error) {
	if _, err := stream.Write(hello); err != nil {
		return response, lost(err)
	}
	var status [1]byte
	if _, err := io.ReadFull(stream, status[:]); err != nil {
		return response, lost(err)
	}
	if status[0] != statusOK {
		failure, err := Receive[Failure](stream)
		if err != nil || failure.Code == "" {
			return response, lost(io.ErrUnexpectedEOF)
		}
		return response, failure.Err()
	}
	if response, err = Receive[Response](stream); err != nil {
		return response, lost(err)
	}
	return response, nil
}

func lost(err error) error {
	return fault.New(fault.OutcomeUnknown, "the workspace's sandbox ended during the call: %w", err).
		WithHint("the next command starts it again")
}
