// Package ingress is the reverse proxy from a browser to a server in a workspace. It
// serves lasting URLs and previews alike, and keeps each workspace's pages to their own
// cookies. It authenticates nobody.
package ingress

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/fullduplex"
)

// Proxy is safe for concurrent use. Its zero value is ready.
type Proxy struct {
	cookies cookieSweeper
}

// Route says where a request goes.
type Route struct {
	// Site is the domain that the workspace has to itself, with all below it. Its
	// siblings' are beside it.
	Site string
	// Public means that the visitor may be a stranger, and the host's name a secret.
	Public bool
	// Reach gets the server ready. It starts a stopped workspace only if it may.
	Reach func(ctx context.Context, mayStart bool) (Server, error)
}

// Server is one in a workspace that is ready for a request.
type Server struct {
	Transport http.RoundTripper
	Port      int
	// Release is called when the exchange is over.
	Release func()
}

// Refusal is an answer of berth's own, which any visitor may read.
type Refusal struct {
	Status int
	Text   string
}

// Refuse returns a [*Refusal].
func Refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Text }

// Serve passes a request on, and a WebSocket for as long as it lasts.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, route Route) {
	if r.Method == http.MethodConnect {
		Fail(w, Refuse(http.StatusMethodNotAllowed, "This address is no proxy."), route.Public)
		return
	}
	cookies, answered := p.cookies.admit(w, r, route.Site)
	if answered {
		return
	}
	server, err := route.Reach(r.Context(), !inBackground(r))
	if err != nil {
		Fail(w, err, route.Public)
		return
	}
	defer server.Release()
	inside := net.JoinHostPort("localhost", strconv.Itoa(server.Port))
	reverse := httputil.ReverseProxy{
		Transport: server.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			address(request, inside)
			request.Out.Header["Cookie"] = cookies
		},
		ModifyResponse: func(response *http.Response) error {
			p.cookies.confine(response.Header, route.Site)
			relocate(response.Header, server.Port)
			if route.Public {
				keepHostSecret(response.Header)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			Fail(w, unanswered(server.Port, err), route.Public)
		},
	}
	fullduplex.Serve(&reverse, untyped{w}, r)
}

// address gives a request a name that the server answers to. Development servers accept
// names under localhost and refuse others, so under any other they see their own.
func address(request *httputil.ProxyRequest, inside string) {
	in, out := request.In, request.Out
	out.URL.Scheme, out.URL.Host, out.URL.RawQuery = "http", inside, in.URL.RawQuery
	if strings.HasSuffix(Hostname(in.Host), ".localhost") && in.TLS == nil {
		request.SetXForwarded()
		return
	}
	out.Host = inside
	for _, name := range []string{"Origin", "Referer"} {
		if from, err := url.Parse(in.Header.Get(name)); err == nil && strings.EqualFold(from.Host, in.Host) {
			from.Scheme, from.Host = "http", inside
			out.Header.Set(name, from.String())
		}
	}
}

// relocate keeps a redirect to the server's own port from leading to the visitor's localhost.
func relocate(h http.Header, port int) {
	to, err := url.Parse(h.Get("Location"))
	if err != nil || to.Scheme != "http" || to.Port() != strconv.Itoa(port) || strings.HasPrefix(to.Path, "//") {
		return
	}
	switch to.Hostname() {
	case "localhost", "127.0.0.1", "::1", "0.0.0.0":
		to.Scheme, to.Host, to.User = "", "", nil
		h.Set("Location", "/"+strings.TrimPrefix(to.String(), "/"))
	}
}

func keepHostSecret(h http.Header) {
	if h.Get("Referrer-Policy") != "no-referrer" {
		h.Set("Referrer-Policy", "same-origin")
	}
	h.Set("X-Robots-Tag", "noindex")
}

func unanswered(port int, err error) error {
	if fault.Is(err, fault.NotFound) {
		return Refuse(http.StatusBadGateway, "Nothing in this workspace listens on port %d.", port)
	}
	return Refuse(http.StatusBadGateway, "The server on port %d of this workspace gave no answer in HTTP.", port)
}

// Hostname returns a Host header's name, in its one spelling.
func Hostname(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// untyped keeps net/http from guessing a type that the server did not give.
type untyped struct{ http.ResponseWriter }

func (w untyped) WriteHeader(status int) {
	if _, typed := w.Header()["Content-Type"]; !typed {
		w.Header()["Content-Type"] = nil
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w untyped) Unwrap() http.ResponseWriter { return w.ResponseWriter }
