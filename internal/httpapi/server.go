// Package httpapi serves the library over HTTP, for the daemon and for berth
// serve. It has no logic of its own: a route names a method of the library and
// the least role that may call it. routes.go lists them.
package httpapi

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/httpwire"
)

// Options configure a [Server].
type Options struct {
	Runtime *berth.Runtime
	Logger  *slog.Logger
}

// Server is the API's handler. It takes every caller for the operator of the
// runtime's tenant, so whoever listens must have authenticated them.
type Server struct {
	runtime    *berth.Runtime
	log        *slog.Logger
	mux        *http.ServeMux
	operations []operation
	closers    []func() error
	running    sync.WaitGroup
}

// New returns a server with all routes.
func New(o Options) *Server {
	s := &Server{runtime: o.Runtime, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), mux: http.NewServeMux()}
	s.routes()
	s.mux.HandleFunc("GET "+documentPath, func(w http.ResponseWriter, _ *http.Request) { httpwire.Reply(w, s.document()) })
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		httpwire.FailWith(w, http.StatusNotFound, fault.New(fault.Unsupported, "this server has no operation %s %q", r.Method, r.URL.Path).
			WithHint("it may be an older berth; %s lists what it has", documentPath))
	})
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.running.Add(1)
	defer s.running.Done()
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	s.mux.ServeHTTP(w, r)
}

// Close waits for the requests under way, WebSockets included, and then ends
// what outlasts requests, such as sessions. Call it once their contexts have
// ended and no more can arrive.
func (s *Server) Close() (err error) {
	s.running.Wait()
	for _, closer := range s.closers {
		err = errors.Join(err, closer())
	}
	return err
}
