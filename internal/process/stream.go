package process

import (
	"context"
	"io"
	"sync"

	"github.com/berth/berth/fault"
)

// pipeSize is how much a [Pipe] holds, as the kernel's do.
const pipeSize = 64 << 10

// Reader returns a reader of the kept output, from its start. Where some is no
// longer kept, one Read fails with limit, and the next goes on after the gap.
func (p *Process) Reader() io.Reader { return &keptReader{p: p} }

type keptReader struct {
	p      *Process
	mu     sync.Mutex
	cursor int64
	unread []byte
}

func (r *keptReader) Read(to []byte) (int, error) {
	if len(to) == 0 {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.unread) == 0 {
		r.p.Await(context.Background(), r.cursor)
		page := r.p.spool.read(r.cursor, readSize)
		r.cursor = page.next
		for _, run := range page.runs {
			r.unread = append(r.unread, run.data...)
		}
		if page.dropped > 0 {
			return 0, fault.New(fault.Limit, "%d bytes of output were not read in time, and are gone", page.dropped).
				WithHint("read on, or make the process lossless")
		}
	}
	if len(r.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(to, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Pipe is for [Spec.Stdout] or [Spec.Stderr]. Unlike [io.Pipe] it has a buffer, so
// that a line which nobody reads does not stall the command.
type Pipe struct {
	mu      sync.Mutex
	changed sync.Cond
	buffer  []byte
	// end is what a Read gives once the buffer is empty.
	end error
}

// NewPipe returns an open pipe.
func NewPipe() *Pipe {
	p := &Pipe{}
	p.changed.L = &p.mu
	return p
}

// Write waits while the pipe is full.
func (p *Pipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.buffer) >= pipeSize && p.end == nil {
		p.changed.Wait()
	}
	if p.end != nil {
		return 0, io.ErrClosedPipe
	}
	p.buffer = append(p.buffer, data...)
	p.changed.Broadcast()
	return len(data), nil
}

func (p *Pipe) Read(to []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.buffer) == 0 && p.end == nil {
		p.changed.Wait()
	}
	if len(p.buffer) == 0 {
		return 0, p.end
	}
	n := copy(to, p.buffer)
	p.buffer = p.buffer[n:]
	p.changed.Broadcast()
	return n, nil
}

// CloseAfter ends the pipe once a process has delivered all that it will. If a
// stop had to leave output behind, the reader ends with an error.
func (p *Pipe) CloseAfter(process *Process) {
	<-process.Exited()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = io.EOF
	if closed(process.abandoned) {
		p.end = fault.New(fault.Limit, "%s was stopped while its output was not being read", process.handle)
	}
	p.changed.Broadcast()
}
