package builtin

import (
	"encoding/binary"
	"io"
)

// lockstep shows the SFTP library a request only once the one before has been answered.
// It would serve writes in parallel, whereas clients count on their order, as in appending.
// The pipe still holds the requests that follow, so a distant client does not wait for each.
type lockstep struct {
	io.ReadWriteCloser
	in, out packet
	// answered holds a token while no request is being served.
	answered chan struct{}
}

func newLockstep(stream io.ReadWriteCloser) *lockstep {
	l := &lockstep{ReadWriteCloser: stream, answered: make(chan struct{}, 1)}
	l.answered <- struct{}{}
	return l
}

func (l *lockstep) Read(p []byte) (int, error) {
	if l.in.seen == 0 {
		<-l.answered
	}
	n, err := l.ReadWriteCloser.Read(p[:min(len(p), l.in.wanted())])
	l.in.pass(p[:n])
	return n, err
}

func (l *lockstep) Write(p []byte) (int, error) {
	n, err := l.ReadWriteCloser.Write(p)
	for len(p) > 0 {
		part := min(len(p), l.out.wanted())
		if l.out.pass(p[:part]) {
			l.answered <- struct{}{}
		}
		p = p[part:]
	}
	return n, err
}

// packet follows a stream of packets that each start with their length.
type packet struct {
	length [4]byte
	seen   int
}

// wanted is how many bytes the length or the rest has yet to get.
func (p *packet) wanted() int {
	if p.seen < len(p.length) {
		return len(p.length) - p.seen
	}
	return len(p.length) + int(binary.BigEndian.Uint32(p.length[:])) - p.seen
}

// pass takes at most the wanted bytes, and reports whether they end the packet.
func (p *packet) pass(data []byte) (ended bool) {
	if p.seen < len(p.length) {
		copy(p.length[p.seen:], data)
	}
	p.seen += len(data)
	if p.wanted() > 0 {
		return false
	}
	p.seen = 0
	return true
}
