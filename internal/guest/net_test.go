package guest_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

func TestAHalfCloseCrossesTheGuestBothWays(t *testing.T) {
	c, _ := startGuest(t)
	dir, err := os.MkdirTemp("", "s") //nolint:usetesting // a socket's path has to be short
	succeed(t, err)
	defer os.RemoveAll(dir)
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(dir, "s")} {
		listener, err := c.Listen(t.Context(), network, address)
		succeed(t, err)
		address = listener.Addr().String()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				request, _ := io.ReadAll(conn)
				_, _ = conn.Write(append(request, " answered"...))
				_ = conn.Close()
			}
		}()
		conn, err := c.Dial(t.Context(), network, address)
		succeed(t, err)
		_, err = io.WriteString(conn, "asked")
		succeed(t, errors.Join(err, conn.(*wire.Conn).CloseWrite()))
		// The server closed without a half-close, which the guest passes on as EOF.
		if answer, err := io.ReadAll(conn); err != nil || string(answer) != "asked answered" {
			t.Errorf("%s: got %q, %v", network, answer, err)
		}
		_, err = c.Listen(t.Context(), network, address)
		refuse(t, err, fault.Busy)

		succeed(t, errors.Join(conn.Close(), listener.Close()))
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("%s: Accept after Close gave %v", network, err)
		}
		_, err = c.Dial(t.Context(), network, address)
		refuse(t, err, fault.NotFound)
	}
}

func TestWritingToAPeerThatHasGoneFails(t *testing.T) {
	c, _ := startGuest(t)
	listener, err := c.Listen(t.Context(), "tcp", "127.0.0.1:0")
	succeed(t, err)
	client, err := net.Dial("tcp", listener.Addr().String())
	succeed(t, err)
	conn, err := listener.Accept()
	succeed(t, errors.Join(err, client.Close()))
	_, _ = io.ReadAll(conn)
	if _, err := io.Copy(conn, io.LimitReader(endless{}, 4<<30)); err == nil {
		t.Error("every write succeeded")
	}
}

func TestHTTPIsServedThroughTheGuest(t *testing.T) {
	c, _ := startGuest(t)
	listener, err := c.Listen(t.Context(), "tcp", "127.0.0.1:0")
	succeed(t, err)
	server := &http.Server{
		ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.URL.Path)
		}),
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	client := http.Client{Transport: &http.Transport{DialContext: c.Dial}}
	for _, path := range []string{"/one", "/two", "/three"} {
		response, err := client.Get("http://" + listener.Addr().String() + path)
		succeed(t, err)
		body, err := io.ReadAll(response.Body)
		succeed(t, errors.Join(err, response.Body.Close()))
		if string(body) != path {
			t.Errorf("got %q for %s", body, path)
		}
	}
}
