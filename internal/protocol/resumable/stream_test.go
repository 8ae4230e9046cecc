package resumable

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// pair connects two ends. Each connection of the dialling one goes through wrap.
func pair(
	t *testing.T, lease time.Duration, wrap func(net.Conn) (io.ReadWriteCloser, error),
) (dialled, accepted *Stream, address string) {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	other := make(chan *Stream)
	go func() {
		s, _ := Accept(t.Context(), l, [16]byte{})
		other <- s
	}()
	dialled, err = Dial(t.Context(), lease, nil, func(ctx context.Context) (io.ReadWriteCloser, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
		if err != nil {
			return nil, err
		}
		return wrap(conn)
	})
	if err != nil {
		t.Fatal(err)
	}
	accepted = <-other
	t.Cleanup(func() { dialled.fail(net.ErrClosed); accepted.fail(net.ErrClosed) })
	return dialled, accepted, l.Addr().String()
}

func plain(conn net.Conn) (io.ReadWriteCloser, error) { return conn, nil }

// brittle breaks in the middle of the write that uses up its allowance.
type brittle struct {
	net.Conn
	left int
}

func (b *brittle) Write(p []byte) (int, error) {
	b.left -= len(p)
	if b.left >= 0 {
		return b.Conn.Write(p)
	}
	n, _ := b.Conn.Write(p[:max(0, len(p)+b.left)])
	return n, errors.Join(errors.New("broken"), b.Close())
}

func TestNoByteIsLostOrRepeatedWhenConnectionsBreak(t *testing.T) {
	sizes, connections := rand.New(rand.NewPCG(1, 2)), atomic.Int32{}
	near, far, _ := pair(t, time.Minute, func(conn net.Conn) (io.ReadWriteCloser, error) {
		connections.Add(1)
		return &brittle{conn, 100 + sizes.IntN(2<<20)}, nil
	})
	const size = 3 * window
	source := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	go func() { _, _ = io.Copy(far, far) }()
	go func() { _, _ = io.Copy(near, source()) }()
	got, want := sha256.New(), sha256.New()
	_, _ = io.Copy(want, source())
	if _, err := io.CopyN(got, near, size); err != nil || !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		t.Errorf("the echo differs (%v)", err)
	}
	if connections.Load() < 5 {
		t.Errorf("only %d connections were used", connections.Load())
	}
}

// muted swallows what is written once its switch is on, as a dead route does.
type muted struct {
	net.Conn
	on *atomic.Bool
}

func (m muted) Write(p []byte) (int, error) {
	if m.on.Load() {
		return len(p), nil
	}
	return m.Conn.Write(p)
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	var mute atomic.Pointer[atomic.Bool]
	near, far, _ := pair(t, 6*time.Second, func(conn net.Conn) (io.ReadWriteCloser, error) {
		mute.Store(new(atomic.Bool))
		return muted{conn, mute.Load()}, nil
	})
	mute.Load().Store(true)
	_, _ = near.Write([]byte("x"))
	if _, err := far.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}

func TestBothEndsGiveUpAfterALeaseOfSilence(t *testing.T) {
	var mute atomic.Bool
	near, far, _ := pair(t, 200*time.Millisecond, func(conn net.Conn) (io.ReadWriteCloser, error) {
		return muted{conn, &mute}, nil
	})
	mute.Store(true)
	for _, s := range []*Stream{near, far} {
		if _, err := s.Read(make([]byte, 1)); !errors.Is(err, errSilent) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnEndThatHasGoneIsNotWaitedFor(t *testing.T) {
	var dials atomic.Int32
	near, far, _ := pair(t, time.Hour, func(conn net.Conn) (io.ReadWriteCloser, error) {
		if dials.Add(1) > 1 {
			return nil, errors.Join(ErrGone, conn.Close())
		}
		return conn, nil
	})
	far.detach()
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, ErrGone) {
		t.Errorf("got %v", err)
	}
}

func TestClosingDeliversWhatWasWrittenAndEndsTheOtherEnd(t *testing.T) {
	near, far, _ := pair(t, time.Hour, plain)
	_, _ = far.Write([]byte("last words"))
	_ = far.Close()
	if got, err := io.ReadAll(near); string(got) != "last words" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnotherCallerIsTurnedAway(t *testing.T) {
	near, far, address := pair(t, time.Hour, plain)
	if _, err := Dial(t.Context(), time.Hour, nil, func(context.Context) (io.ReadWriteCloser, error) {
		return net.Dial("tcp", address)
	}); err == nil {
		t.Fatal("a second caller took the stream over")
	}
	_, _ = near.Write([]byte("x"))
	if _, err := far.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}

func TestAnEndThatBreaksTheProtocolIsCutOff(t *testing.T) {
	frame := func(count uint64, size uint32, data int) []byte {
		return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, count), size),
			make([]byte, data)...)
	}
	for name, sent := range map[string][]byte{
		"confirms what was never sent": frame(1, 0, 0),
		"has too large a frame":        frame(0, maxChunk+1, 0),
		"overruns the window":          bytes.Repeat(frame(0, maxChunk, maxChunk), window/maxChunk+1),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStream(time.Hour)
			ours, theirs := net.Pipe()
			gone := s.attach(ours, 0)
			_, _ = theirs.Write(sent)
			<-gone
			if _, err := io.Copy(io.Discard, s); !errors.Is(err, errNonsense) {
				t.Errorf("got %v", err)
			}
		})
	}
}
