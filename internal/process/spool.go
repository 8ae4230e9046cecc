package process

import (
	"context"
	"slices"
	"sync"

	"github.com/berth/berth/api"
)

// What is kept of a process's output. The start says what it was doing, and the
// end how that went.
const (
	spoolHead = 64 << 10
	spoolTail = 1 << 20
)

// A spool keeps the head and the tail of a stream of any length.
type spool struct {
	mu   sync.Mutex
	head []byte
	// tail is a ring once it is full: byte n of the stream is at
	// (n - spoolHead) % spoolTail.
	tail   []byte
	total  int64
	closed bool
	// grown, if anyone waits, is closed at the next write.
	grown chan struct{}
}

func (s *spool) write(data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(data) > 0 {
		var n int
		switch {
		case len(s.head) < spoolHead:
			n = min(len(data), spoolHead-len(s.head))
			s.head = append(s.head, data[:n]...)
		case len(s.tail) < spoolTail:
			n = min(len(data), spoolTail-len(s.tail))
			s.tail = append(s.tail, data[:n]...)
		default:
			n = copy(s.tail[(s.total-spoolHead)%spoolTail:], data)
		}
		s.total, data = s.total+int64(n), data[n:]
	}
	s.wake()
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.wake()
}

func (s *spool) wake() {
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
}

func (s *spool) size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total
}

func (s *spool) held() int { return int(min(s.size(), spoolHead+spoolTail)) }

func (s *spool) read(cursor int64, limit int) api.Output {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := api.Output{Data: []byte{}, Next: min(max(cursor, 0), s.total), Total: s.total}
	take := func(from []byte) {
		from = from[:min(len(from), limit-len(out.Data))]
		out.Data = append(slices.Grow(out.Data, len(from)), from...)
		out.Next += int64(len(from))
	}
	limit = max(limit, 0)
	tailStart := s.total - int64(len(s.tail))
	if out.Next < int64(len(s.head)) {
		take(s.head[out.Next:])
	} else if out.Next < tailStart {
		out.Dropped, out.Next = tailStart-out.Next, tailStart
	}
	for out.Next >= tailStart && out.Next < s.total && len(out.Data) < limit {
		from := s.tail[(out.Next-spoolHead)%spoolTail:]
		take(from[:min(int64(len(from)), s.total-out.Next)])
	}
	out.End = s.closed && out.Next == s.total
	return out
}

func (s *spool) await(ctx context.Context, cursor int64) {
	for ctx.Err() == nil {
		s.mu.Lock()
		if s.closed || s.total > cursor {
			s.mu.Unlock()
			return
		}
		if s.grown == nil {
			s.grown = make(chan struct{})
		}
		grown := s.grown
		s.mu.Unlock()
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
}
