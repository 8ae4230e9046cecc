package wire

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"slices"

	"github.com/hashicorp/yamux"

	"github.com/berth/berth/fault"
)

// The byte that comes before a response.
const (
	statusOK byte = iota
	statusFailed
)

// Server is the guest's end of the stream. The zero value has no methods.
type Server struct {
	handlers map[string]func(context.Context, *line)
}

// line is a stream, which may serve one call after another.
type line struct {
	net.Conn
	// next, if the call that is under way may be followed by another, gets the
	// first byte of that or is closed.
	next chan byte
}

// Handle answers a method that has no bulk data. The handler's context ends
// when the caller gives up.
func (m Method[Request, Response]) Handle(s *Server, handler func(context.Context, Request) (Response, error)) {
	m.handle(s, func(ctx context.Context, request Request, stream *line) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream.await(cancel)
		response, err := handler(ctx, request)
		_ = respond(stream, response, err)
	})
}

// HandleStream answers a method that has bulk data. Unless the handler fails,
// the function that it returns is always called, after the response, with the
// stream; the stream is closed when that returns.
func (m Method[Request, Response]) HandleStream(
	s *Server, handler func(context.Context, Request) (Response, func(net.Conn), error),
) {
	m.handle(s, func(ctx context.Context, request Request, stream *line) {
		response, bulk, err := handler(ctx, request)
		_ = respond(stream, response, err)
		if err == nil {
			bulk(stream.Conn)
		}
	})
}

func (m Method[Request, Response]) handle(s *Server, serve func(context.Context, Request, *line)) {
	if s.handlers == nil {
		s.handlers = map[string]func(context.Context, *line){}
	}
	s.handlers[string(m)] = func(ctx context.Context, stream *line) {
		request, err := Receive[Request](stream)
		if err != nil {
			_ = respond(stream, None{}, err)
			return
		}
		serve(ctx, request, stream)
	}
}

// Only withdraws every method but those named.
func (s *Server) Only(methods ...string) {
	maps.DeleteFunc(s.handlers, func(name string, _ func(context.Context, *line)) bool {
		return !slices.Contains(methods, name)
	})
}

func respond[Response any](stream io.Writer, response Response, err error) error {
	reply := bytes.NewBuffer([]byte{statusOK})
	if err == nil {
		err = Send(reply, response)
	}
	if err != nil {
		reply = bytes.NewBuffer([]byte{statusFailed})
		if err := Send(reply, Fail(err)); err != nil {
			return err
		}
	}
	_, err = stream.Write(reply.Bytes())
	return err
}

// Serve answers calls until the stream ends, which also ends every handler's
// context.
func (s *Server) Serve(ctx context.Context, stream io.ReadWriteCloser) error {
	mux, err := yamux.Server(&coalescer{ReadWriteCloser: stream}, muxConfig())
	if err != nil {
		return err
	}
	defer mux.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		call, err := mux.AcceptStreamWithContext(ctx)
		if err != nil {
			return ctx.Err()
		}
		go s.attend(ctx, &line{Conn: call})
	}
}

// await reads on, and calls then when the caller has closed or called again.
func (l *line) await(then func()) {
	next := make(chan byte, 1)
	l.next = next
	go func() {
		defer close(next)
		defer then()
		var first [1]byte
		if _, err := io.ReadFull(l, first[:]); err == nil {
			next <- first[0]
		}
	}()
}

func (s *Server) attend(ctx context.Context, stream *line) {
	defer stream.Close()
	var size [1]byte
	_, err := io.ReadFull(stream, size[:])
	for open := err == nil; open; size[0], open = <-stream.next {
		stream.next = nil
		s.dispatch(ctx, stream, size[0])
		if stream.next == nil {
			return
		}
	}
}

func (s *Server) dispatch(ctx context.Context, stream *line, size byte) {
	name := make([]byte, size)
	if _, err := io.ReadFull(stream, name); err != nil {
		return
	}
	handler, ok := s.handlers[string(name)]
	if !ok {
		_ = respond(stream, None{}, fault.New(fault.Unsupported, "the guest has no method %q", name))
		return
	}
	handler(ctx, stream)
}
