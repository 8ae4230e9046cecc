package process

import (
	"cmp"
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/protocol/relay"
)

// A collector takes a process's output to its spool and to the starter's
// writers. Only the goroutine that follows the process uses it.
type collector struct {
	p       *Process
	streams []*stream
	total   int64
}

func (c *collector) add(pass io.Writer, name api.OutputStream) {
	s := &stream{collector: c, pass: pass, name: name, redactor: newRedactor(c.p.spec.Secrets)}
	c.streams = append(c.streams, s)
}

func (c *collector) flush() {
	for _, s := range c.streams {
		s.keep(s.redactor.flush())
	}
}

// admit cuts data down to the output limit, and kills the process at it.
func (c *collector) admit(data []byte) []byte {
	limit, before := c.p.spec.OutputLimit, c.total
	c.total += int64(len(data))
	if limit <= 0 || c.total <= limit {
		return data
	}
	if before <= limit {
		_ = c.p.stop(context.Background(), api.StopKill, api.EndOutputLimit)
	}
	return clip.Head(data, int(max(0, limit-before)))
}

type stream struct {
	*collector
	pass     io.Writer
	name     api.OutputStream
	redactor *redactor
	buffer   []byte
}

func (s *stream) Write(data []byte) (int, error) {
	if admitted := s.admit(data); len(admitted) > 0 {
		if !s.p.spec.Unkept {
			s.keep(s.redactor.next(admitted))
		}
		if s.pass != nil && !s.p.lingers() && !closed(s.p.abandoned) {
			s.passOn(admitted)
		}
	}
	return len(data), nil
}

func (s *stream) keep(data []byte) {
	if s.p.spool.write(s.name, data) {
		s.p.supervisor.trim()
	}
}

// passOn waits for the starter's writer, but on another goroutine, so that a
// stop can leave one behind that is stuck.
func (s *stream) passOn(data []byte) {
	s.buffer = append(s.buffer[:0], data...)
	written := make(chan error, 1)
	go func(w io.Writer, data []byte) {
		_, err := w.Write(data)
		written <- err
	}(s.pass, s.buffer)
	select {
	case err := <-written:
		if err == nil {
			return
		} else if closed(s.p.abandoned) {
			break
		}
		s.p.mu.Lock()
		s.p.lostOutput = cmp.Or(s.p.lostOutput, relay.OutputLost(err))
		s.p.mu.Unlock()
		if s.name == api.Stdout && !s.p.spec.Survives {
			_ = s.p.CloseStdout(context.Background())
		}
	case <-s.p.abandoned:
	}
	s.pass = nil
}
