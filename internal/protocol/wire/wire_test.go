package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/fault"
)

const (
	echo  Method[string, string] = "echo"
	flood Method[None, None]     = "flood"
)

func connect(t *testing.T, s *Server) *Client {
	t.Helper()
	ours, theirs := net.Pipe()
	go func() { _ = s.Serve(t.Context(), theirs) }()
	c, err := NewClient(ours)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestConcurrentCallsKeepTheirBytesAndLeaveNoStream(t *testing.T) {
	var s Server
	echo.Handle(&s, func(_ context.Context, text string) (string, error) { return text, nil })
	c := connect(t, &s)
	var calls sync.WaitGroup
	for i := range 600 {
		calls.Go(func() {
			want := string([]byte{0xff, byte(i), byte(i >> 8)})
			if got, err := echo.Call(t.Context(), c, want); got != want || err != nil {
				t.Errorf("got %q, %v for %q", got, err, want)
			}
		})
	}
	calls.Wait()
	awaitNoStreams(t, c)
}

func TestMessagesOfAnySizeComeBackWhole(t *testing.T) {
	var s Server
	echo.Handle(&s, func(ctx context.Context, text string) (string, error) { return text, ctx.Err() })
	c := connect(t, &s)
	for _, size := range []int{0, 1, 12, 3 << 20, 5, 200 << 10, 7} {
		want := string(make([]byte, size))
		if got, err := echo.Call(t.Context(), c, want); got != want || err != nil {
			t.Fatalf("%d bytes came back as %d, with %v", size, len(got), err)
		}
	}
	awaitNoStreams(t, c)
}

func awaitNoStreams(t *testing.T, c *Client) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); c.mux.NumStreams() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d streams are left", c.mux.NumStreams())
		}
	}
}

func TestAnErrorKeepsItsCodeHintAndErrno(t *testing.T) {
	var s Server
	echo.Handle(&s, func(context.Context, string) (string, error) {
		return "", fault.New(fault.Denied, "no: %w", syscall.EROFS).WithHint("ask")
	})
	c := connect(t, &s)
	_, err := echo.Call(t.Context(), c, "")
	if f := fault.From(err); f.Code != fault.Denied || f.Hint != "ask" || !errors.Is(err, syscall.EROFS) {
		t.Errorf("got %+v", f)
	}
	if _, err := flood.Call(t.Context(), c, None{}); !fault.Is(err, fault.Unsupported) {
		t.Errorf("an unknown method gave %v", err)
	}
}

func TestGivingUpCancelsTheHandler(t *testing.T) {
	var s Server
	ctx, cancel := context.WithCancel(t.Context())
	cancelled := make(chan struct{})
	echo.Handle(&s, func(ctx context.Context, _ string) (string, error) {
		cancel()
		<-ctx.Done()
		close(cancelled)
		return string(make([]byte, 4<<20)), nil
	})
	c := connect(t, &s)
	if _, err := echo.Call(ctx, c, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-cancelled
	awaitNoStreams(t, c)
}

func TestClosingADownloadStopsItsSender(t *testing.T) {
	var s Server
	flood.HandleDownload(&s, func(None) (None, Content, error) {
		return None{}, func(w io.Writer) (err error) {
			for err == nil {
				_, err = w.Write(make([]byte, 4096))
			}
			return err
		}, nil
	})
	c := connect(t, &s)
	_, data, err := flood.Download(t.Context(), c, None{})
	if err != nil {
		t.Fatal(err)
	}
	_ = data.Close()
	awaitNoStreams(t, c)
}

func TestAFrameTakesMemoryOnlyAsItsBytesArrive(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, frame := range []string{"\xff\xff\xff\xff", "\x01\xff\xff\xffshort"} {
		if _, err := Receive[string](bytes.NewReader([]byte(frame))); err == nil || errors.Is(err, io.EOF) {
			t.Errorf("%q gave %v", frame, err)
		}
	}
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("took %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func FuzzReaderEndsCleanlyOnlyAtAnEndChunk(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02hi\x01\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x00\x00\x00\x02hi"))
	f.Add([]byte("\x00\x00\x00\x00\x09hi"))
	f.Add([]byte("\x01\x00\x00\x00\x04\x00\x00\x00\x00"))
	f.Add([]byte("\x07\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if _, err := io.ReadAll(NewReader(bytes.NewReader(stream))); err == nil &&
			!bytes.Contains(stream, []byte("\x01\x00\x00\x00\x00")) {
			t.Errorf("%q passed for complete", stream)
		}
	})
}
