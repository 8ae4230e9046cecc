package guest

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// A pump forwards a command's outputs, as nearly in the order of their writing as the
// kernel can tell.
type pump struct {
	mu      sync.Mutex
	outputs []*output
	order   *arrivals
	buffer  []byte
}

type output struct {
	from syscall.RawConn
	to   io.Writer
}

func startPump(s *stdio, stdout, stderr io.Writer) *pump {
	p := &pump{order: s.order, buffer: make([]byte, 4<<10)}
	for i, from := range []*os.File{s.out, s.err} {
		if raw, err := from.SyscallConn(); err == nil { // which fails only for nil
			p.outputs = append(p.outputs, &output{from: raw, to: []io.Writer{stdout, stderr}[i]})
		}
	}
	for _, o := range p.outputs {
		go p.watch(o)
	}
	return p
}

func (p *pump) watch(o *output) {
	// Each round lets go of the file, so that closing it is not put off by
	// a command that never stops writing.
	for open := true; open; {
		err := o.from.Read(func(uintptr) bool {
			var n int
			n, open = p.pass(o)
			return n > 0 || !open
		})
		open = open && err == nil
	}
}

// pass forwards what an output has, without waiting for more. If the other was written
// to first, that goes first.
func (p *pump) pass(o *output) (n int, open bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var turns []*output
	for _, i := range p.order.take() {
		turns = append(turns, p.outputs[i])
	}
	if !slices.Contains(turns, o) {
		turns = append(turns, o)
	}
	for _, next := range turns {
		if read, more := p.forward(next); next == o {
			n, open = read, more
		}
	}
	return n, open
}

// forward passes on what a pipe of the usual size holds.
func (p *pump) forward(o *output) (n int, open bool) {
	const pipeSize = 64 << 10
	var err error
	if o.from.Control(func(fd uintptr) { n, err = unix.Read(int(fd), p.buffer) }) != nil || n <= 0 {
		return 0, errors.Is(err, syscall.EAGAIN)
	}
	if _, err := o.to.Write(p.buffer[:n]); err != nil {
		return 0, false
	}
	if n == len(p.buffer) && n < pipeSize {
		p.buffer = make([]byte, pipeSize)
		more, open := p.forward(o)
		return n + more, open
	}
	return n, true
}

// flush forwards all that has been written so far. It does not wait for EOF,
// which a process that outlives the command can put off for ever.
func (p *pump) flush() {
	const largestPipe = 1 << 20
	for _, o := range p.outputs {
		for left := largestPipe; left > 0; {
			n, _ := p.pass(o)
			if n == 0 {
				break
			}
			left -= n
		}
	}
}
