// Package resumable is a byte stream that outlasts the connections that carry it.
//
// Each end keeps what it has written until the other has read it. When a
// connection breaks or falls silent the dialling end makes another, each says
// how much it has received, and they go on from there. An end that has heard
// nothing for a whole lease gives up.
package resumable

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// window is the most that may be written and not yet read. It bounds the
	// memory of both ends, whatever the other sends.
	window   = 4 << 20
	maxChunk = 32 << 10
	// A frame is a count of the bytes that its sender has read, the length of
	// its data, and the data. The length goodbye ends the stream.
	headerSize = 12
	goodbye    = 1<<32 - 1
	// closeWait is how long Close gives the other end to hear the goodbye.
	closeWait = 2 * time.Second
)

// errSilent ends a stream whose other end has not been heard for a whole lease.
var errSilent = errors.New("the other end has been silent for longer than its lease")

var errNonsense = errors.New("the other end does not keep to the protocol")

// Stream is one end. It is safe for concurrent use.
type Stream struct {
	lease time.Duration
	done  chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	// out has what was written from offset confirmed on, and in what was
	// received from offset consumed on.
	out, in             bytes.Buffer
	confirmed, consumed uint64
	// carrier is nil between connections.
	carrier *carrier
	heard   time.Time
	closing bool
	err     error
}

// carrier is one connection's part in a stream. The stream's mutex guards it.
type carrier struct {
	conn io.ReadWriteCloser
	// sent is the offset to send from, and told the last count that was sent.
	sent, told uint64
	// beat asks for a frame even if it has nothing to say.
	beat bool
	gone chan struct{}
}

func newStream(lease time.Duration) *Stream {
	s := &Stream{lease: lease, done: make(chan struct{}), heard: time.Now()}
	s.changed = sync.NewCond(&s.mu)
	go s.watch()
	return s
}

func (s *Stream) watch() {
	tick := time.NewTicker(s.lease / 8)
	defer tick.Stop()
	for {
		select {
		case <-s.done:
			return
		case <-tick.C:
		}
		s.mu.Lock()
		switch silence := time.Since(s.heard); {
		case silence > s.lease:
			s.end(errSilent)
		case silence > s.lease/2:
			s.drop(s.carrier)
		case s.carrier != nil:
			s.carrier.beat = true
			s.changed.Broadcast()
		}
		s.mu.Unlock()
	}
}

// Read fails with io.EOF once the other end has closed the stream.
func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.in.Len() == 0 && s.err == nil && !s.closing {
		s.changed.Wait()
	}
	if s.closing {
		return 0, net.ErrClosed
	} else if s.in.Len() == 0 {
		return 0, s.err
	}
	n, err := s.in.Read(p)
	s.consumed += uint64(n)
	if s.carrier != nil && s.owesCount(s.carrier) {
		s.changed.Broadcast()
	}
	return n, err
}

func (s *Stream) owesCount(c *carrier) bool { return s.consumed-c.told >= window/4 }

// Write waits while the other end is a window behind, connected or not.
func (s *Stream) Write(p []byte) (n int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for n < len(p) {
		switch room := window - s.out.Len(); {
		case s.closing || s.err != nil:
			return n, net.ErrClosed
		case room == 0:
			s.changed.Wait()
		default:
			taken, _ := s.out.Write(p[n:min(len(p), n+room)])
			n += taken
			s.changed.Broadcast()
		}
	}
	return n, nil
}

// Close ends both ends. One that cannot be reached ends when the lease is over.
func (s *Stream) Close() error {
	s.mu.Lock()
	s.closing = true
	s.changed.Broadcast()
	c := s.carrier
	s.mu.Unlock()
	if c != nil {
		select {
		case <-c.gone:
		case <-time.After(closeWait):
		}
	}
	s.fail(net.ErrClosed)
	return nil
}

func (s *Stream) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(err)
}

// end and drop need the mutex.
func (s *Stream) end(err error) {
	if s.err == nil {
		s.err = err
		close(s.done)
	}
	s.drop(s.carrier)
	s.changed.Broadcast()
}

func (s *Stream) drop(c *carrier) {
	if c == nil || c != s.carrier {
		return
	}
	s.carrier = nil
	close(c.gone)
	go c.conn.Close()
	s.changed.Broadcast()
}

// detach drops the connection, and returns how much has been received by then.
func (s *Stream) detach() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(s.carrier)
	return s.consumed + uint64(s.in.Len())
}

// attach goes on over a connection whose other end has received so much. The
// channel is closed when the connection has been dropped.
func (s *Stream) attach(conn io.ReadWriteCloser, received uint64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &carrier{conn: conn, sent: received, beat: true, gone: make(chan struct{})}
	s.carrier, s.heard = c, time.Now()
	if s.err != nil || received < s.confirmed || received-s.confirmed > uint64(s.out.Len()) {
		s.end(errNonsense)
		return c.gone
	}
	go s.send(c)
	go s.receive(c)
	return c.gone
}

func (s *Stream) lose(c *carrier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(c)
}

func (s *Stream) send(c *carrier) {
	frame := make([]byte, 0, headerSize+maxChunk)
	for last := false; !last; {
		frame, last = s.nextFrame(c, frame[:0])
		if len(frame) == 0 {
			return
		}
		if _, err := c.conn.Write(frame); err != nil {
			s.lose(c)
			return
		}
	}
}

// nextFrame waits for something to send. The frame is empty if c was dropped.
func (s *Stream) nextFrame(c *carrier, frame []byte) (_ []byte, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.carrier == c; s.changed.Wait() {
		unsent := s.out.Bytes()[c.sent-s.confirmed:]
		if len(unsent) == 0 && !c.beat && !s.closing && !s.owesCount(c) {
			continue
		}
		frame, c.told, c.beat = binary.BigEndian.AppendUint64(frame, s.consumed), s.consumed, false
		if len(unsent) == 0 && s.closing {
			return binary.BigEndian.AppendUint32(frame, goodbye), true
		}
		data := unsent[:min(len(unsent), maxChunk)]
		c.sent += uint64(len(data))
		return append(binary.BigEndian.AppendUint32(frame, uint32(len(data))), data...), false
	}
	return nil, true
}

func (s *Stream) receive(c *carrier) {
	defer s.lose(c)
	from := bufio.NewReaderSize(c.conn, headerSize+maxChunk)
	for {
		header, err := from.Peek(headerSize)
		if err != nil {
			return
		}
		count, size := binary.BigEndian.Uint64(header), binary.BigEndian.Uint32(header[8:])
		if size == goodbye {
			s.fail(io.EOF)
			return
		} else if size > maxChunk {
			s.fail(errNonsense)
			return
		}
		frame, err := from.Peek(headerSize + int(size))
		if err != nil || !s.take(c, count, frame[headerSize:]) {
			return
		}
		_, _ = from.Discard(len(frame))
	}
}

// take reports whether c still carries the stream.
func (s *Stream) take(c *carrier, count uint64, data []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.carrier != c {
		return false
	}
	if count < s.confirmed || count > c.sent || s.in.Len()+len(data) > window {
		s.end(errNonsense)
		return false
	}
	s.out.Next(int(count - s.confirmed))
	s.in.Write(data)
	s.confirmed, s.heard = count, time.Now()
	// A burst must not leave an idle stream holding a window of memory.
	for _, b := range []*bytes.Buffer{&s.out, &s.in} {
		if len(data) == 0 && b.Len() == 0 {
			*b = bytes.Buffer{}
		}
	}
	s.changed.Broadcast()
	return true
}
