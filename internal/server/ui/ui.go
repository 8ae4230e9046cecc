// Package ui serves the page of berth ui: the files in page/, and the few
// operations of the HTTP API that it needs.
//
// A browser sends a cookie to every port of 127.0.0.1, and a workspace's dev
// server is on one of them. So there is no cookie: each request carries the
// token itself, and only the page knows it.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"errors"
	"io/fs"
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
// the browser refuse every way of turning a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types 'none'"

// Serve serves the page on a port of 127.0.0.1, or on a free one for zero,
// until the context ends. It calls listening with the page's URL, which holds
// the token.
func Serve(ctx context.Context, c *client.Client, port uint16, listening func(url string) error) error {
	l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(int(port)))
	if err != nil {
		return fault.New(fault.Invalid, "the page cannot be served: %w", err).
			WithHint("choose another --port, or leave it out for a free one")
	}
	defer l.Close()
	token := rand.Text()
	web := &http.Server{
		Handler: handler(c, token), ReadHeaderTimeout: 10 * time.Second,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	if err := listening("http://" + l.Addr().String() + "/?token=" + token); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { web.Close() })()
	if err := web.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func handler(c *client.Client, token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		index, _ := fs.ReadFile(page, "page/index.html") // it is embedded
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		// It fails only when the browser has gone.
		_, _ = strings.NewReplacer("TOKEN", token).WriteString(w, string(index))
	})
	mux.HandleFunc("GET /page/{token}/{file...}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, page, "page/"+r.PathValue("file"))
	})
	operations{c}.addTo(mux)

	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		switch {
		case subtle.ConstantTimeCompare([]byte(tokenOf(r)), []byte(token)) != 1:
			http.Error(w, "Open the whole URL that berth ui printed. Its token is new each time.",
				http.StatusUnauthorized)
		case !httpwire.Loopback(r.Host) || origins.Check(r) != nil ||
			isSocket(r) && r.Header.Get("Origin") != "http://"+r.Host:
			http.Error(w, "Only the page itself may ask for this.", http.StatusForbidden)
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

// tokenOf finds the token where each kind of request can carry it. An operation
// takes it from a header alone, which no form, link or image can set.
func tokenOf(r *http.Request) string {
	if r.URL.Path == "/" {
		return r.URL.Query().Get("token")
	}
	if rest, ok := strings.CutPrefix(r.URL.Path, "/page/"); ok {
		token, _, _ := strings.Cut(rest, "/")
		return token
	}
	if isSocket(r) {
		_, token, _ := strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), ",")
		return strings.TrimSpace(token)
	}
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

// isSocket reports whether a request asks for a WebSocket. A browser lets any page
// open one, with no header but the protocols: "berth", and then the token.
func isSocket(r *http.Request) bool { return r.Header.Get("Upgrade") != "" }
