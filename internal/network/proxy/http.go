package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/berth/berth/fault"
)

func (f *forwarder) serveHTTP(ctx context.Context, c *client) {
	request, err := http.ReadRequest(c.in)
	if err != nil {
		reply(c, http.StatusBadRequest, "this is berth's proxy, which speaks HTTP and SOCKS5")
		return
	}
	tunnel, address := request.Method == http.MethodConnect, request.URL.Host
	if !tunnel {
		address = net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80"))
	}
	t, ok := parseTarget(address)
	if !ok || !tunnel && request.URL.Scheme != "http" {
		reply(c, http.StatusBadRequest, "this is berth's proxy: ask for an http:// URL, or CONNECT to a host and port")
		return
	}
	if !tunnel {
		// What an upstream proxy answers has to be masked too: its error pages can quote its password.
		via, _ := f.opts.Upstream().route(t, true) // an error comes again below
		if via != nil || f.secrets.Vault.Covers(t.name(), t.port) {
			f.serveOne(ctx, c, t)
			return
		}
	}
	carry, err := f.tunnel(ctx, t)
	if err != nil {
		reply(c, statusOf(err), err.Error())
		return
	}
	c.admit()
	if tunnel {
		_, _ = io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n")
	} else {
		one := onlyRequest(request, c.in)
		defer one.Close()
		c.source = one
	}
	carry(c)
}

func statusOf(err error) int {
	if _, blocked := errors.AsType[*Blocked](err); blocked || fault.Is(err, fault.Denied) {
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

// onlyRequest returns a request as its server should get it. A client's next
// request may be for another host, so the server is told to close, and
// whatever else the client sends is dropped.
func onlyRequest(request *http.Request, rest io.Reader) io.ReadCloser {
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Upgrade"} {
		request.Header.Del(name)
	}
	if request.UserAgent() == "" {
		request.Header.Set("User-Agent", "") // or Go would add its own
	}
	request.Close = true
	r, w := io.Pipe()
	go func() {
		err := request.Write(w)
		if err == nil {
			_, err = io.Copy(io.Discard, rest)
		}
		w.CloseWithError(err)
	}()
	return r
}

func reply(w io.Writer, status int, message string) {
	body := "berth: " + message + "\n"
	fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close\r\n"+
		"Content-Length: %d\r\n\r\n%s",
		status, http.StatusText(status), len(body), body)
}
