package httpapi

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/router"
	"github.com/berth/berth/store"
)

// Remote is the policy of a server that other people reach.
type Remote struct {
	Repositories access.Repositories
	// Settings have the templates of E2B's SDKs.
	Settings *config.Watcher
	// Host reports whether a name other than loopback's is this server's.
	Host func(name string) bool
	// Origins are the web pages that may call, such as https://ci.example.com.
	Origins []string
	// Previews is the runtime's [berth.Options.Previews]. The API answers at no host in its domain.
	Previews *url.URL
	// Rate is each token's requests a second, with bursts of twice as many.
	Rate int
	// Env is what operations run with: where git and the toolchains are.
	Env caller.Environ
	// Fleet has no Address for a server that is alone.
	Fleet router.Fleet
	// Tracing is nil if there are no traces.
	Tracing trace.TracerProvider
}

const (
	readyPath = "/readyz"
	readyWait = 2 * time.Second
)

// authenticate decides whether a request gets in, and answers it if not.
func (s *Server) authenticate(w http.ResponseWriter, r *http.Request) (who access.Identity, admitted bool) {
	// Probes come by address and without a token. They learn nothing but this.
	switch r.URL.Path {
	case httpwire.HealthPath:
		httpwire.Reply(w, none{})
		return who, false
	case readyPath:
		s.serveReady(w, r)
		return who, false
	}
	origin := r.Header.Get("Origin")
	err := s.Remote.checkSite(r.Host, origin)
	if err == nil && origin != "" && allowOrigin(w, r) {
		return who, false
	}
	if err == nil {
		who, err = s.identify(r.Context(), r)
	}
	status := 0
	if err != nil {
		status = fault.From(err).Code.HTTPStatus()
	} else if err = s.checkRate(who); err != nil {
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "1")
	}
	if err == nil {
		return who, true
	}
	refusal := fault.From(err)
	s.metrics.record("refused", string(refusal.Code), 0)
	s.Logger.Warn("refused", "from", r.RemoteAddr, "token", who.Name, "code", refusal.Code, "error", refusal.Message,
		about(r.Context()))
	if refusal.Code == fault.Internal { // the store's words are not for a stranger
		refusal = fault.New(fault.Busy, "the server cannot check tokens just now; nothing was done").
			WithHint("repeat the request")
		status = http.StatusServiceUnavailable
	}
	httpwire.FailWith(w, status, refusal)
	return who, false
}

// identify looks up a request's bearer token.
func (s *Server) identify(ctx context.Context, r *http.Request) (access.Identity, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		secret = ""
	}
	return access.Tokens{Store: s.Store}.Authenticate(ctx, strings.TrimSpace(secret))
}

// checkSite keeps web pages out: one that has pointed its own name at this
// address shows in Host, and any other in Origin.
func (p *Remote) checkSite(host, origin string) error {
	if name := (&url.URL{Host: host}).Hostname(); !httpwire.Loopback(host) && !p.Host(name) {
		return fault.New(fault.Denied, "this server is not called %.100q", name).
			WithHint("if it should be, start it with --host")
	}
	if origin != "" && !slices.Contains(p.Origins, origin) {
		return fault.New(fault.Denied, "pages from %.100q may not call this server", origin).
			WithHint("if they should, start it with --origin")
	}
	return nil
}

// allowOrigin lets a permitted page read the answer. It reports whether the
// request was only the browser asking.
func allowOrigin(w http.ResponseWriter, r *http.Request) bool {
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	h.Set("Access-Control-Expose-Headers", "*")
	if r.Method != http.MethodOptions {
		return false
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE")
	h.Set("Access-Control-Allow-Headers", "Authorization, *")
	w.WriteHeader(http.StatusNoContent)
	return true
}

func (s *Server) checkRate(who access.Identity) error {
	limiter, known := s.rates.Load(who)
	if !known {
		limiter, _ = s.rates.LoadOrStore(who, rate.NewLimiter(rate.Limit(s.Remote.Rate), 2*s.Remote.Rate))
	}
	if limiter.(*rate.Limiter).Allow() {
		return nil
	}
	return fault.New(fault.Limit, "the token %s is over its %d requests a second; nothing was done",
		who.Name, s.Remote.Rate).WithHint("wait a moment, or raise berth serve's --rate")
}

func (s *Server) serveReady(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyWait)
	defer cancel()
	if _, _, err := s.Store.List(ctx, store.Query{Tenant: DefaultTenant, Limit: 1}); err != nil {
		httpwire.FailWith(w, http.StatusServiceUnavailable, fault.New(fault.Busy, "the store does not answer"))
		return
	}
	httpwire.Reply(w, none{})
}
