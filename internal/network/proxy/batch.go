package proxy

import (
	"bufio"
	"net"
	"sync"
	"time"
)

// batchSize is how much is gathered for one read or write.
const batchSize = 256 << 10

// batchedConn sends what is written at once, but together with whatever was written while
// the last send was under way. TLS writes 16 KiB at a time, and the stream to the guest
// costs more for each write than for each byte.
type batchedConn struct {
	net.Conn
	// done is closed when all has been sent, and the connection is closed.
	done chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	pending []byte
	// err ends writing.
	err error
}

func newBatchedConn(conn net.Conn) *batchedConn {
	c := &batchedConn{Conn: conn, done: make(chan struct{})}
	c.changed.L = &c.mu
	go c.send()
	return c
}

func (c *batchedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) >= batchSize && c.err == nil {
		c.changed.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	c.pending = append(c.pending, p...)
	c.changed.Broadcast()
	return len(p), nil
}

func (c *batchedConn) send() {
	defer close(c.done)
	defer c.Conn.Close()
	for batch := c.take(nil); len(batch) > 0; batch = c.take(batch) {
		if _, err := c.Conn.Write(batch); err != nil {
			c.end(err)
			return
		}
	}
}

// take trades a buffer for what is pending, which is nothing only at the end.
func (c *batchedConn) take(spent []byte) (batch []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.pending) == 0 && c.err == nil {
		c.changed.Wait()
	}
	batch, c.pending = c.pending, spent[:0]
	c.changed.Broadcast()
	return batch
}

func (c *batchedConn) end(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	c.changed.Broadcast()
}

// Close does not wait for what is pending.
func (c *batchedConn) Close() error {
	c.end(net.ErrClosed)
	return nil
}

// SetWriteDeadline does nothing: TLS sets one as it closes, which would drop what is pending.
func (c *batchedConn) SetWriteDeadline(time.Time) error { return nil }

func (c *batchedConn) SetDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// readAhead takes many of a server's TLS records in one system call.
type readAhead struct {
	net.Conn
	in *bufio.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.in.Read(p) }
