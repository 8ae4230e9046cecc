package wire

import (
	"encoding/binary"
	"io"
)

// The parts of a frame's header, from yamux's spec.md.
const (
	muxHeader = 12
	muxData   = 0 // a type
	muxWindow = 1 // a type
	muxOpens  = 1 // the flag SYN
)

// coalescer sends a small call or answer in one write. yamux makes up to three,
// and each would wake the other end. It writes from one goroutine, a header
// and then its body.
type coalescer struct {
	io.ReadWriteCloser
	held    []byte
	bodyDue bool
}

func (c *coalescer) Write(p []byte) (int, error) {
	header := !c.bodyDue && len(p) == muxHeader
	c.bodyDue = header && p[1] == muxData && binary.BigEndian.Uint32(p[8:]) > 0
	// A stream is opened only to be written to at once.
	opens := header && p[1] == muxWindow && p[3]&muxOpens != 0
	c.held = append(c.held, p...)
	if c.bodyDue || opens {
		return len(p), nil
	}
	_, err := c.ReadWriteCloser.Write(c.held)
	c.held = c.held[:0]
	return len(p), err
}
