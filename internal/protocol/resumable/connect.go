package resumable

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// ErrGone is how a [Dialer] says that the other end will never answer again.
var ErrGone = errors.New("the other end has gone")

// A Dialer makes a connection. The context bounds the making only.
type Dialer func(context.Context) (io.ReadWriteCloser, error)

// hello opens each connection. The answer is the other end's Received.
type hello struct {
	// Secret is set by the first connection, and demanded of the later ones.
	Secret [16]byte
	// Ticket is what [Accept] demands of the first.
	Ticket   [16]byte
	Lease    time.Duration
	Received uint64
}

// Dial starts a stream to an end that is waiting in [Accept]. The context bounds
// the first connection, which is tried a few times.
func Dial(ctx context.Context, lease time.Duration, ticket []byte, dial Dialer) (*Stream, error) {
	h := hello{Lease: lease}
	copy(h.Ticket[:], ticket)
	_, _ = rand.Read(h.Secret[:]) // it never fails
	conn, received, err := greetFirst(ctx, dial, h)
	if err != nil {
		return nil, err
	}
	s := newStream(lease)
	go s.redial(dial, h, s.attach(conn, received))
	return s, nil
}

// greetFirst keeps the first failure, which the later ones may only follow from.
func greetFirst(ctx context.Context, dial Dialer, h hello) (_ io.ReadWriteCloser, received uint64, first error) {
	for _, pause := range []time.Duration{0, 100 * time.Millisecond, 400 * time.Millisecond, time.Second} {
		select {
		case <-ctx.Done():
			return nil, 0, ctx.Err()
		case <-time.After(pause):
		}
		conn, received, err := greet(ctx, dial, h)
		if err == nil {
			return conn, received, nil
		} else if errors.Is(err, ErrGone) {
			return nil, 0, errors.Join(first, err)
		}
		first = cmp.Or(first, err)
	}
	return nil, 0, first
}

func greet(ctx context.Context, dial Dialer, h hello) (_ io.ReadWriteCloser, received uint64, _ error) {
	conn, err := dial(ctx)
	if err != nil {
		return nil, 0, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = binary.Write(conn, binary.BigEndian, h)
	if err == nil {
		err = binary.Read(conn, binary.BigEndian, &received)
	}
	if !stop() {
		return nil, 0, ctx.Err()
	} else if err != nil {
		_ = conn.Close()
		return nil, 0, err
	}
	return conn, received, nil
}

func (s *Stream) redial(dial Dialer, h hello, gone <-chan struct{}) {
	for pause := time.Duration(0); ; pause = min(2*pause+20*time.Millisecond, s.lease/16) {
		<-gone
		select {
		case <-s.done:
		case <-time.After(pause):
		}
		s.mu.Lock()
		over := s.err != nil || s.closing
		s.mu.Unlock()
		if over {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), s.lease/3)
		h.Received = s.detach()
		conn, received, err := greet(ctx, dial, h)
		cancel()
		if errors.Is(err, ErrGone) {
			s.fail(err)
		} else if err == nil {
			gone, pause = s.attach(conn, received), 0
		}
	}
}

// Accept waits for a [Dial] with a ticket, and from then on takes the connections of
// that caller only. It closes the listener when the stream or the wait has ended.
func Accept(ctx context.Context, l net.Listener, ticket [16]byte) (*Stream, error) {
	var (
		mu     sync.Mutex
		s      *Stream
		secret [16]byte
		first  = make(chan *Stream, 1)
	)
	admit := func(conn net.Conn) bool {
		var h hello
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		if binary.Read(conn, binary.BigEndian, &h) != nil || h.Lease < time.Millisecond {
			return false
		}
		mu.Lock()
		defer mu.Unlock()
		if subtle.ConstantTimeCompare(ticket[:], h.Ticket[:]) != 1 {
			return false
		}
		if s == nil {
			s, secret = newStream(h.Lease), h.Secret
			first <- s
		}
		if subtle.ConstantTimeCompare(secret[:], h.Secret[:]) != 1 ||
			binary.Write(conn, binary.BigEndian, s.detach()) != nil {
			return false
		}
		_ = conn.SetDeadline(time.Time{})
		s.attach(conn, h.Received)
		return true
	}
	go func() {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(50 * time.Millisecond) // out of descriptors, perhaps not for long
				continue
			}
			go func() {
				if !admit(conn) {
					_ = conn.Close()
				}
			}()
		}
	}()
	select {
	case s := <-first:
		go func() {
			<-s.done
			_ = l.Close()
		}()
		return s, nil
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), l.Close())
	}
}

// Listen is [Accept] on a unix socket, which replaces that of an earlier stream.
func Listen(ctx context.Context, path string, ticket [16]byte) (*Stream, error) {
	_ = os.Remove(path) // if that matters, listening fails
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false) // by then the path may be the next stream's
	return Accept(ctx, l, ticket)
}
