package guest

import (
	"net"
	"sync"

	"github.com/berth/berth/internal/protocol/wire"
)

// maxBacklog is how much a command can print while it has no owner. Then it waits.
const maxBacklog = 4 << 20

// A link carries a command's chunks to its owner, and keeps them while it has none. Each
// write is a whole chunk, so each goes to exactly one owner.
type link struct {
	mu       sync.Mutex
	attached sync.Cond
	// stream is nil between owners.
	stream  net.Conn
	backlog []byte
	// unclaimed says that a new owner has come and not attached yet, and givenUp that none will.
	unclaimed, givenUp bool
}

func newLink() *link {
	l := &link{}
	l.attached.L = &l.mu
	return l
}

func (l *link) Write(chunk []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.stream == nil && !l.givenUp && len(l.backlog) >= maxBacklog {
		l.attached.Wait()
	}
	switch {
	case l.givenUp:
		return 0, net.ErrClosed
	case l.stream == nil:
		l.backlog = append(l.backlog, chunk...)
		return len(chunk), nil
	}
	return l.stream.Write(chunk)
}

func (l *link) detach() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stream != nil && wire.Detached(l.stream) == nil {
		l.stream = nil
	}
}

// attach reports false if the command has an owner, or has been given up.
func (l *link) attach(stream net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stream != nil || l.givenUp {
		return false
	}
	if len(l.backlog) > 0 {
		_, _ = stream.Write(l.backlog) // after a failure, the next write fails too
	}
	l.stream, l.backlog, l.unclaimed = stream, nil, false
	l.attached.Broadcast()
	return true
}

// offer is for the coming of a new owner.
func (l *link) offer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unclaimed = l.stream == nil
}

// giveUp reports false if the present owner has had the command, even if it has detached since.
func (l *link) giveUp() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unclaimed {
		l.givenUp, l.backlog = true, nil
		l.attached.Broadcast()
	}
	return l.givenUp
}

// leadsTo reports whether a stream is the owner's. A nil one asks whether there is none.
func (l *link) leadsTo(stream net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stream == stream
}
