package wire

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"reflect"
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
	handlers map[string]handler
	// messages has the types that each method sends.
	messages map[string][]reflect.Type
}

// handler serves a call whose name has been read from its stream.
type handler func(context.Context, net.Conn)

// Handle answers a method that has no bulk data. The handler's context ends
// when the caller gives up.
func (m Method[Request, Response]) Handle(s *Server, serve func(context.Context, Request) (Response, error)) {
	m.handle(s, func(ctx context.Context, request Request, stream net.Conn) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			AwaitClose(stream)
			cancel()
		}()
		response, err := serve(ctx, request)
		_ = respond(stream, response, err)
	})
}

// HandleStream answers a method that has bulk data. Unless serve fails, the
// function that it returns is always called, after the response, with the
// stream; the stream is closed when that returns.
func (m Method[Request, Response]) HandleStream(
	s *Server, serve func(context.Context, Request) (Response, func(net.Conn), error),
) {
	m.handle(s, func(ctx context.Context, request Request, stream net.Conn) {
		response, bulk, err := serve(ctx, request)
		_ = respond(stream, response, err)
		if err == nil {
			bulk(stream)
		}
	})
}

// Content writes the data of a download. Writing fails once the host has stopped listening.
type Content func(io.Writer) error

// HandleDownload answers [Method.Download]. Unless open fails, its content is always called.
func (m Method[Request, Response]) HandleDownload(s *Server, open func(Request) (Response, Content, error)) {
	m.handle(s, func(_ context.Context, request Request, stream net.Conn) {
		response, content, err := open(request)
		_ = respond(stream, response, err)
		if err != nil {
			return
		}
		go func() {
			AwaitClose(stream)
			_ = stream.Close()
		}()
		w := NewWriter(stream)
		_ = w.End(content(w))
	})
}

// HandleUpload answers [Upload] with what read makes of the data.
func HandleUpload[Request, Result any](
	s *Server, m Method[Request, None], read func(Request, io.Reader) (Result, error),
) {
	m.handle(s, func(_ context.Context, request Request, stream net.Conn) {
		_ = respond(stream, None{}, nil)
		result, err := read(request, NewReader(stream))
		_ = respond(stream, result, err)
		abandon(stream)
	})
	s.messages[string(m)] = append(s.messages[string(m)], reflect.TypeFor[Result]())
}

// AwaitClose returns when the other end closes a stream on which it has nothing more to send.
func AwaitClose(stream io.Reader) { _, _ = stream.Read(make([]byte, 1)) }

func (m Method[Request, Response]) handle(s *Server, serve func(context.Context, Request, net.Conn)) {
	if s.handlers == nil {
		s.handlers, s.messages = map[string]handler{}, map[string][]reflect.Type{}
	}
	s.messages[string(m)] = []reflect.Type{reflect.TypeFor[Request](), reflect.TypeFor[Response]()}
	s.handlers[string(m)] = func(ctx context.Context, stream net.Conn) {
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
	maps.DeleteFunc(s.handlers, func(name string, _ handler) bool { return !slices.Contains(methods, name) })
}

func respond[Response any](stream io.Writer, response Response, err error) error {
	reply := bytes.NewBuffer([]byte{statusOK})
	if err == nil {
		err = Send(reply, response)
	}
	if err != nil {
		reply = bytes.NewBuffer([]byte{statusFailed})
		if err := Send(reply, failureOf(err)); err != nil {
			return err
		}
	}
	_, err = stream.Write(reply.Bytes())
	return err
}

// Serve answers calls until the stream ends, which also ends every handler's
// context.
func (s *Server) Serve(ctx context.Context, stream io.ReadWriteCloser) error {
	mux, err := yamux.Server(stream, muxConfig())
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
		go s.dispatch(ctx, call)
	}
}

// dispatch serves a call, which starts with the length of its method's name and the name.
func (s *Server) dispatch(ctx context.Context, stream net.Conn) {
	defer stream.Close()
	var size [1]byte
	_, err := io.ReadFull(stream, size[:])
	name := make([]byte, size[0])
	if err == nil {
		_, err = io.ReadFull(stream, name)
	}
	switch serve := s.handlers[string(name)]; {
	case err != nil:
	case serve == nil:
		_ = respond(stream, None{}, fault.New(fault.Unsupported, "the guest has no method %q", name))
	default:
		serve(ctx, stream)
	}
}
