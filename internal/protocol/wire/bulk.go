package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/berth/berth/fault"
)

// Bulk data travels in chunks, each with a kind and a length. A bare stream
// would not do: its EOF looks the same whether the sender finished, failed or
// died.
const (
	chunkData byte = iota
	chunkEnd
	chunkStderr
	chunkExit
	chunkDetached

	chunkHeader = 5
	maxChunk    = 64 << 10
)

// Writer sends bulk data to a [Reader]. It is safe for concurrent use.
type Writer struct {
	mu     sync.Mutex
	stream io.Writer
	frame  []byte
	err    error
}

// NewWriter sends on a call's stream.
func NewWriter(stream io.Writer) *Writer { return &Writer{stream: stream} }

func (w *Writer) Write(p []byte) (int, error) { return w.write(chunkData, p) }

func (w *Writer) write(kind byte, p []byte) (n int, err error) {
	for n < len(p) {
		next := min(len(p), n+maxChunk)
		if err := w.chunk(kind, p[n:next]); err != nil {
			return n, err
		}
		n = next
	}
	return n, nil
}

// End tells the reader that the data is complete or, given an error, why not.
func (w *Writer) End(cause error) error {
	if cause == nil {
		return w.chunk(chunkEnd, nil)
	}
	return sendChunk(w, chunkEnd, failureOf(cause))
}

func sendChunk[T any](w *Writer, kind byte, message T) error {
	var body bytes.Buffer
	if err := Send(&body, message); err != nil {
		return err
	}
	return w.chunk(kind, body.Bytes())
}

func (w *Writer) chunk(kind byte, body []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	w.frame = binary.BigEndian.AppendUint32(append(w.frame[:0], kind), uint32(len(body)))
	w.frame = append(w.frame, body...)
	// A failure sticks, because part of the chunk may have left.
	_, err := w.stream.Write(w.frame)
	w.err = err
	if err == nil && kind == chunkEnd {
		w.err = io.ErrClosedPipe
	}
	return err
}

// Reader receives what a [Writer] sent. It returns EOF only when the data is
// complete: otherwise the sender's error, or outcome_unknown.
type Reader struct {
	stream io.Reader
	header [chunkHeader]byte
	filled int
	left   int
	err    error
}

// NewReader receives from a call's stream.
func NewReader(stream io.Reader) *Reader { return &Reader{stream: stream} }

func (r *Reader) Read(p []byte) (int, error) {
	kind, err := r.next()
	if err != nil {
		return 0, err
	}
	if kind != chunkData {
		return 0, r.fail(errors.New("unexpected kind of chunk"))
	}
	return r.body(p)
}

// next returns the kind of the chunk that has bytes left to read.
func (r *Reader) next() (byte, error) {
	for r.err == nil && r.left == 0 {
		n, err := io.ReadFull(r.stream, r.header[r.filled:])
		r.filled = (r.filled + n) % chunkHeader
		if err != nil {
			return 0, r.fail(err)
		}
		r.left = int(binary.BigEndian.Uint32(r.header[1:]))
		if r.header[0] == chunkEnd {
			r.err = r.end()
		}
	}
	return r.header[0], r.err
}

func (r *Reader) end() error {
	if r.left == 0 {
		return io.EOF
	}
	failed, err := receiveChunk[failure](r)
	if err != nil {
		return err
	}
	return failed.err()
}

func receiveChunk[T any](r *Reader) (T, error) {
	message, err := Receive[T](io.LimitReader(r.stream, int64(r.left)))
	r.left = 0
	if err != nil {
		return message, r.fail(err)
	}
	return message, nil
}

func (r *Reader) body(p []byte) (int, error) {
	n, err := r.stream.Read(p[:min(len(p), r.left)])
	r.left -= n
	if err != nil {
		return n, r.fail(err)
	}
	return n, nil
}

// fail makes an error stick, unless it is a deadline, which may be moved.
func (r *Reader) fail(err error) error {
	if os.IsTimeout(err) {
		return os.ErrDeadlineExceeded
	}
	r.err = lost(err)
	return r.err
}

// abandon ends both directions of a stream. What is still on its way is read
// and dropped, so that the sender never waits for room.
func abandon(stream net.Conn) {
	_ = stream.Close()
	go func() {
		_ = stream.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, stream)
	}()
}

func lost(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // so that nobody takes it for the end of the data
	}
	return fault.New(fault.OutcomeUnknown, "the workspace's sandbox ended during the call: %w", err).
		WithHint("the next command starts it again")
}
