// Package ui serves the page of berth ui: the files in page/, and the few
// operations of the HTTP API that it needs.
//
// A browser sends a cookie to every port of 127.0.0.1, and a workspace's dev
// server is on one of them. So there is no cookie: each request carries the
// token itself, and only the page knows it. It is never in a URL: see [links].
package ui

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

//go:embed page
var page embed.FS

// policy lets the page run its own files and nothing else. Trusted Types makes
// the browser refuse every way of turning a string into markup. Its one policy
// gives the address of one worker.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types colours"

// Options say where the page is served, and to whom.
type Options struct {
	// Port is one of 127.0.0.1, or zero for a free one.
	Port uint16
	// Dir is where the page offers to start tasks.
	Dir string
	// Remote says that the client's server may be on another machine.
	Remote bool
	// Link is given a URL that lets one browser in, and a new one whenever that has been used.
	Link func(url string) error
	// Admits says whether a link may be used over a connection.
	Admits func(net.Conn) bool
}

// Serve serves the page until the context ends.
func Serve(ctx context.Context, c *client.Client, o Options) error {
	l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(o.Port)))
	if err != nil {
		return fault.New(fault.Invalid, "the page cannot be served: %w", err).
			WithHint("choose another --port, or leave it out for a free one")
	}
	defer l.Close()
	entry := &links{token: rand.Text(), admits: o.Admits, publish: func(key string) error {
		return o.Link("http://" + l.Addr().String() + "/?key=" + key)
	}}
	running := newJobs(ctx)
	defer running.close()

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, page, "page/index.html")
	})
	mux.Handle("GET /page/", http.FileServerFS(page))
	handle(mux, "POST /enter", entry.redeem)
	private := http.NewServeMux()
	calls := operations{Client: c, dir: o.Dir, remote: o.Remote}
	calls.addTo(private)
	calls.addActions(private, running)
	mux.Handle("/api/", withToken(entry.token, private))

	web := &http.Server{
		Handler: guarded(mux), ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	if err := entry.renew(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { web.Close() })()
	if err := web.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// guarded keeps other sites out, and sets the headers that make the browser do the same.
func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		if foreign(r) {
			httpwire.Fail(w, fault.New(fault.Denied, "only the page itself may ask for this"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// foreign reports whether a request is for another host, such as a workspace's
// NAME.localhost, or comes from a page of another origin.
func foreign(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if !httpwire.Loopback(r.Host) || (origin != "" || isSocket(r)) && origin != "http://"+r.Host {
		return true
	}
	// A link from anywhere may lead to the page itself, which holds nothing.
	site := r.Header.Get("Sec-Fetch-Site")
	return r.URL.Path != "/" && site != "" && site != "same-origin" && site != "none"
}

func withToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !same(tokenOf(r), token) {
			httpwire.Fail(w, errLocked)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// tokenOf takes the token from a header, which no form, link or image can set.
func tokenOf(r *http.Request) string {
	if isSocket(r) {
		_, token, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ",")
		return strings.TrimSpace(token)
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// isSocket reports whether a request asks for a WebSocket. A browser lets any page
// open one, with no header but the protocols: "berth", and then the token.
func isSocket(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }
