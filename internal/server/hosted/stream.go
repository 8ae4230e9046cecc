package hosted

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/berth/berth/internal/protocol/sessionwire"
)

const maxPiece = 256 << 10

var buffers = sync.Pool{New: func() any { return new([maxPiece]byte) }}

// stream is something that the client reads in pieces. Nothing is read ahead, so
// its writer waits for the client as it would for a reader of its own process.
type stream struct {
	from io.Reader
	// idle has a token unless a read is under way, or its outcome is still in done.
	idle chan struct{}
	done chan outcome
	// late is an error that came with data. It belongs to whoever has the token.
	late error
}

type outcome struct {
	data []byte
	err  error
}

func newStream(from io.Reader) *stream {
	s := &stream{from: from, idle: make(chan struct{}, 1), done: make(chan outcome, 1)}
	s.idle <- struct{}{}
	return s
}

// next loses nothing if the context ends first: the next call gets what was read.
func (s *stream) next(ctx context.Context) (sessionwire.Piece, error) {
	for {
		select {
		case <-s.idle:
			go func() { s.done <- s.read() }()
		case got := <-s.done:
			s.idle <- struct{}{}
			if errors.Is(got.err, io.EOF) {
				return sessionwire.Piece{Data: got.data, End: true}, nil
			}
			return sessionwire.Piece{Data: got.data}, got.err
		case <-ctx.Done():
			return sessionwire.Piece{}, ctx.Err()
		}
	}
}

func (s *stream) read() outcome {
	if err := s.late; err != nil {
		s.late = nil
		return outcome{err: err}
	}
	buffer := buffers.Get().(*[maxPiece]byte)
	defer buffers.Put(buffer)
	n, err := s.from.Read(buffer[:])
	if n > 0 && !errors.Is(err, io.EOF) {
		s.late, err = err, nil
	}
	return outcome{bytes.Clone(buffer[:n]), err}
}
