package httpapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/access"
)

// mcpQuery is what berth mcp takes as arguments.
type mcpQuery struct {
	Repo      string `json:"repo"`
	Workspace string `json:"workspace"`
	Session   string `json:"session"`
	ReadOnly  bool   `json:"read_only"`
	Insist    bool   `json:"insist"`
}

func (s *Server) mcpRoutes() {
	handler := mcp.Handler(s.mcpBackend)
	s.mux.HandleFunc(httpwire.Prefix+"/mcp", func(w http.ResponseWriter, r *http.Request) {
		r.Host = "localhost" // the door has judged the real one, and the SDK knows only this
		handler.ServeHTTP(w, r)
	})
}

// mcpBackend makes MCP one more client of this API, acting for the request's
// token, so that roles, registered repositories and forwarding hold for it too.
func (s *Server) mcpBackend(r *http.Request) (mcp.Backend, error) {
	who := callerOf(r.Context())
	if !who.Role.Covers(agent) {
		return mcp.Backend{}, tooWeak(who, "MCP", agent)
	}
	var q mcpQuery
	if err := httpwire.DecodeParams(r.URL.Query(), &q); err != nil {
		return mcp.Backend{}, err
	}
	if q.Repo == "" {
		return mcp.Backend{}, fault.New(fault.Invalid, "the URL names no repository").
			WithHint("add ?repo=NAME, and &workspace=NAME to bind the tools to one workspace")
	}
	c, err := client.New(client.Options{Server: "http://localhost", Local: true, Transport: inside{s, who, r.Header}})
	if err != nil {
		return mcp.Backend{}, err
	}
	backend, err := (&mcp.Remote{
		Client: c, Template: api.CreateRequest{Dir: q.Repo, Name: q.Workspace},
		Session: api.SessionRequest{ID: cmp.Or(q.Session, fmt.Sprintf("mcp-%.8x", sha256.Sum256([]byte(who.Name)))), ReadOnly: q.ReadOnly, Insist: q.Insist},
	}).Backend(r.Context())
	if !who.Role.Covers(operator) {
		backend.Approver = nil
	}
	return backend, err
}

// inside carries a client's requests to the routes without leaving the process.
type inside struct {
	server *Server
	caller access.Identity
	// outer are the headers of the request that this one is made for.
	outer http.Header
}

func (t inside) RoundTrip(r *http.Request) (*http.Response, error) {
	// Only the cancellation passes inwards: a value such as the progress sink
	// belongs to the client's side.
	ctx, cancel := context.WithCancel(context.WithValue(t.server.life, callerKey{}, t.caller))
	stop := context.AfterFunc(r.Context(), cancel)
	r = r.Clone(ctx)
	r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	// The environment must be the outer caller's, never this process's own.
	r.Header[httpwire.EnvHeader], r.Header["Authorization"] = t.outer[httpwire.EnvHeader], t.outer["Authorization"]

	body, pipe := io.Pipe()
	w := &pipedAnswer{PipeWriter: pipe, header: http.Header{}, started: make(chan struct{}), response: http.Response{Body: body}}
	t.server.running.Go(func() {
		defer cancel()
		defer stop()
		defer pipe.Close()
		defer w.WriteHeader(http.StatusInternalServerError)
		t.server.mux.ServeHTTP(w, r)
	})
	<-w.started
	return &w.response, nil
}

// pipedAnswer turns what a handler writes into a response, as it writes it.
type pipedAnswer struct {
	*io.PipeWriter
	header   http.Header
	once     sync.Once
	started  chan struct{}
	response http.Response
}

func (w *pipedAnswer) Header() http.Header { return w.header }

func (w *pipedAnswer) WriteHeader(status int) {
	w.once.Do(func() {
		w.response.StatusCode, w.response.Header = status, w.header.Clone()
		close(w.started)
	})
}

func (w *pipedAnswer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.PipeWriter.Write(p)
}

func (w *pipedAnswer) Flush() { w.WriteHeader(http.StatusOK) }
