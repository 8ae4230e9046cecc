// Package httpapi serves the library over HTTP, for the daemon and for berth
// serve. It has no logic of its own: routes.go gives each row of package ops
// the library's method that handles it.
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/e2b"
	"github.com/berth/berth/internal/server/router"
	"github.com/berth/berth/store"
)

// DefaultTenant is the daemon's, and that of a token made without naming one.
const DefaultTenant = "default"

const (
	// patience is how long a release or a takeover waits for older work.
	patience   = 15 * time.Second
	sweepEvery = 5 * time.Minute
)

// Options configure a [Server].
type Options struct {
	Runtime *berth.Runtime
	// Store is the runtime's.
	Store  store.Store
	Logger *slog.Logger
	// Remote is set for a server that other people reach. Without it every
	// caller is the operator and brings its own environment, so whoever
	// listens must have authenticated them.
	Remote *Remote
}

// Server is the API's handler.
type Server struct {
	Options
	mux        *http.ServeMux
	api        http.Handler
	operations []operation
	router     *router.Router[*berth.Execution]
	sessions   router.Sessions
	keys       *router.Once
	tokens     access.Watcher
	e2b        *e2b.Server // nil without Remote
	metrics    metrics
	rates      sync.Map // by access.Identity, a *rate.Limiter

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// New returns a server with all routes. The caller must close it.
func New(o Options) *Server {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	s := &Server{Options: o, mux: http.NewServeMux(), keys: &router.Once{Store: o.Store}}
	s.life, s.end = context.WithCancel(context.Background())
	s.router = router.New[*berth.Execution](router.Options{Store: s.Store, Patience: patience, Teardown: s.tearDown})
	s.tokens.Tokens.Store = s.Store
	s.routes()
	s.tenantRoutes()
	if s.Remote != nil {
		s.e2b = s.newE2B()
	}
	s.mux.Handle(httpwire.Prefix+"/mcp", s.mcpHandler())
	s.mux.HandleFunc("GET "+documentPath, func(w http.ResponseWriter, _ *http.Request) {
		httpwire.Reply(w, s.document())
	})
	s.mux.HandleFunc("GET "+metricsPath, s.serveMetrics)
	s.api = s.observed(s.serveAPI)
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		httpwire.FailWith(w, http.StatusNotFound,
			fault.New(fault.Unsupported, "this server has no operation %s %q", r.Method, r.URL.Path).
				WithHint("it may be an older berth; %s lists what it has", documentPath))
	})
	s.running.Go(s.sweep)
	return s
}

type callerKey struct{}

func callerOf(ctx context.Context) access.Identity {
	caller, _ := ctx.Value(callerKey{}).(access.Identity) // the zero role covers nothing
	return caller
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.running.Add(1)
	defer s.running.Done()
	if s.servePreview(w, r) {
		return
	}
	s.api.ServeHTTP(w, r)
}

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if s.e2b != nil && e2b.Claims(r) {
		s.serveE2B(w, r)
		return
	}
	caller, admitted := access.Identity{Name: "local", Tenant: DefaultTenant, Role: ops.Operator}, true
	if s.Remote != nil {
		caller, admitted = s.authenticate(w, r)
	}
	if !admitted {
		return
	}
	ctx := context.WithValue(r.Context(), callerKey{}, caller)
	if s.Remote != nil {
		var stop func()
		ctx, stop = s.whileValid(ctx, w, caller)
		defer stop()
	}
	s.mux.ServeHTTP(w, r.WithContext(ctx))
}

func (s *Server) sweep() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(sweepEvery):
		}
		err := errors.Join(s.router.Sweep(s.life), s.keys.Sweep(s.life, time.Now().Add(-router.OnceFor)))
		if s.e2b != nil {
			err = errors.Join(err, s.e2b.Sweep(s.life, time.Now()))
		}
		if err != nil {
			s.Logger.Warn("background work failed", "work", "sweep sessions and idempotency keys", "error", err)
		}
	}
}

// Close waits for the requests under way, WebSockets included, and then ends
// what outlasts requests, such as sessions. Call it once their contexts have
// ended and no more can arrive.
func (s *Server) Close() error {
	s.end()
	s.running.Wait()
	if s.e2b != nil {
		s.e2b.Close()
	}
	return errors.Join(s.router.Close(), s.sessions.Close())
}
