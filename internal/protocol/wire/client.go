package wire

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/berth/berth/fault"
)

// Client is the host's end of the stream.
type Client struct{ mux *yamux.Session }

// NewClient takes over a stream to a guest.
func NewClient(stream io.ReadWriteCloser) (*Client, error) {
	mux, err := yamux.Client(stream, muxConfig())
	if err != nil {
		return nil, err
	}
	return &Client{mux}, nil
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
// close the stream, which ends its own direction: reading goes on to EOF, for at
// most five minutes. [Method.Download] and [Upload] suit most bulk data better.
func (m Method[Request, Response]) Open(ctx context.Context, c *Client, request Request) (Response, net.Conn, error) {
	var response Response
	if err := ctx.Err(); err != nil {
		return response, nil, err
	}
	hello := bytes.NewBuffer(append([]byte{byte(len(m))}, m...))
	if err := Send(hello, request); err != nil {
		return response, nil, err
	}
	stream, err := c.mux.Open()
	if err != nil {
		return response, nil, lost(err)
	}
	stop := interruptOn(ctx, stream)
	_, err = stream.Write(hello.Bytes())
	if err != nil {
		err = lost(err)
	} else {
		response, err = answer[Response](stream)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		abandon(stream)
		return response, nil, err
	}
	return response, stream, nil
}

// Download makes a call that the guest answers with [Method.HandleDownload]. The
// context bounds the reading too. The caller may close the reader early.
func (m Method[Request, Response]) Download(
	ctx context.Context, c *Client, request Request,
) (Response, io.ReadCloser, error) {
	response, stream, err := m.Open(ctx, c, request)
	if err != nil {
		return response, nil, err
	}
	return response, &download{ctx: ctx, data: NewReader(stream), stream: stream, stop: interruptOn(ctx, stream)}, nil
}

type download struct {
	ctx    context.Context
	data   *Reader
	stream net.Conn
	stop   func() bool
}

func (d *download) Read(p []byte) (int, error) {
	if err := d.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := d.data.Read(p)
	if err != nil {
		err = cmp.Or(d.ctx.Err(), err)
	}
	return n, err
}

func (d *download) Close() error {
	d.stop()
	abandon(d.stream)
	return nil
}

// Upload makes a call that the guest answers with [HandleUpload]. If content fails,
// the guest's reader fails too.
func Upload[Result, Request any](
	ctx context.Context, c *Client, m Method[Request, None], request Request, content io.Reader,
) (Result, error) {
	var result Result
	_, stream, err := m.Open(ctx, c, request)
	if err != nil {
		return result, err
	}
	defer abandon(stream)
	defer interruptOn(ctx, stream)()
	sent := make(chan struct{})
	w := NewWriter(stream)
	go func() {
		_, err := io.Copy(w, content)
		_ = w.End(err)
		close(sent)
	}()
	result, err = answer[Result](stream)
	_ = stream.Close()
	<-sent // content is the caller's again
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	return result, err
}

// interruptOn cancels the call, and fails its waiting reads and writes, when
// the context ends.
func interruptOn(ctx context.Context, stream net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		_ = stream.SetDeadline(time.Unix(1, 0))
		_ = stream.Close()
	})
}

func answer[Response any](stream io.Reader) (response Response, err error) {
	var status [1]byte
	if _, err := io.ReadFull(stream, status[:]); err != nil {
		return response, lost(err)
	}
	if status[0] != statusOK {
		failed, err := Receive[failure](stream)
		if err != nil {
			return response, lost(io.ErrUnexpectedEOF)
		}
		return response, failed.err()
	}
	response, err = receive[Response](stream, checkLists[Response])
	if err != nil && !fault.Is(err, fault.Limit) {
		return response, lost(err)
	}
	return response, err
}
