// Package e2b serves the protocols of E2B's SDKs from the library. It is written from
// their public OpenAPI and protobuf descriptions.
//
// The SDKs speak to two services, which share one address here. The control API makes
// and ends sandboxes, and takes a berth token. The sandbox's own API has its commands and
// files, in Connect's JSON framing, and takes an access token that stands for that token.
//
// A sandbox is a workspace with an [entry] in the store, so any replica can serve it.
package e2b

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/router"
	"github.com/berth/berth/store"
)

const (
	keyHeader     = "X-Api-Key"
	sandboxHeader = "E2b-Sandbox-Id"
	accessHeader  = "X-Access-Token"

	maxBody = 16 << 20
	// bodyWait is how long a client may take to send a request that is not a stream.
	bodyWait = time.Minute
)

// Host is the server that the adapter is a part of.
type Host interface {
	// CheckRate fails when a token makes more requests than the server allows.
	CheckRate(who access.Identity) error
	// Bind returns a context that also ends when the token does, and soon after that the
	// connection. The caller must call stop.
	Bind(ctx context.Context, w http.ResponseWriter, who access.Identity) (_ context.Context, stop func())
	// Observe counts and logs a request that has ended.
	Observe(ctx context.Context, outcome Outcome)
}

// Outcome is how a request has ended.
type Outcome struct {
	Operation string
	Caller    access.Identity
	Workspace string
	// Forwarded is true when another replica has answered.
	Forwarded bool
	Err       error
	Took      time.Duration
}

// Options configure a [Server].
type Options struct {
	Host    Host
	Runtime *berth.Runtime
	// Store is the runtime's.
	Store        store.Store
	Settings     *config.Watcher
	Repositories access.Repositories
	Fleet        router.Fleet
	// Env is what operations run with.
	Env caller.Environ
	// Domain is that of the ports' hosts, with its port if it has one. Empty means none.
	Domain string
}

// Server is the handler of both APIs.
type Server struct {
	Options
	mux      *http.ServeMux
	registry registry
	signers  signers
	watchers watchers
}

// New returns a server. The caller must close it.
func New(o Options) *Server {
	s := &Server{Options: o, mux: http.NewServeMux(), registry: registry{o.Store}}
	s.signers.registry = s.registry
	s.routes()
	return s
}

// Close ends what outlasts requests.
func (s *Server) Close() { s.watchers.close() }

// Claims reports whether a request is from one of the SDKs, or for a URL that one made.
func Claims(r *http.Request) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/v2"), "/"), "/")
	switch first {
	case "sandboxes", "snapshots", "files", "process.Process", "filesystem.Filesystem":
		return true
	case "v1", "healthz", "readyz": // where a gateway's own key may come along
		return r.Header.Get(sandboxHeader) != ""
	}
	return r.Header.Get(keyHeader) != "" || r.Header.Get(sandboxHeader) != ""
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if forOtherPort(r) {
		s.serve(w, r, route{name: "port", inside: true, role: ops.Agent, streamed: true, run: passToPort})
		return
	}
	s.mux.ServeHTTP(w, r)
}

// route is one operation.
type route struct {
	name string
	// inside is true for the sandbox's own API.
	inside bool
	role   ops.Role
	// streamed is true if the handler reads the body itself.
	streamed bool
	// signable is true if a signed URL will do for the access token.
	signable bool
	// anywhere is true if a sandbox's record is enough, which any replica can read.
	anywhere bool
	run      func(context.Context, *call) error
}

// call is one request on its way through the server.
type call struct {
	*Server
	route route
	w     http.ResponseWriter
	r     *http.Request
	body  []byte

	who access.Identity
	// digest is that of the caller's token.
	digest string
	tenant *berth.Runtime
	// box is the sandbox that the request is about, once that is known.
	box *sandbox
	// answering is true once a part of the answer has been written.
	answering bool
}

// errForwarded ends a call that another replica has answered.
var errForwarded = errors.New("answered by another replica")

func (s *Server) handle(pattern string, to route) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, to) })
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, to route) {
	c := &call{Server: s, route: to, w: w, r: r}
	began := time.Now()
	err := c.perform(r.Context())
	outcome := Outcome{Operation: "e2b." + to.name, Caller: c.who, Took: time.Since(began)}
	if c.box != nil {
		outcome.Workspace = c.box.Workspace
	}
	if outcome.Forwarded = errors.Is(err, errForwarded); !outcome.Forwarded {
		outcome.Err = err
	}
	s.Host.Observe(r.Context(), outcome)
	if outcome.Err != nil {
		c.fail(err)
	}
}

func (c *call) perform(ctx context.Context) error {
	err := c.authenticate(ctx)
	if err != nil {
		return err
	}
	if err := c.Host.CheckRate(c.who); err != nil {
		return throttled{err}
	}
	ctx, stop := c.Host.Bind(ctx, c.w, c.who)
	defer stop()
	if !c.who.Role.Covers(c.route.role) {
		return fault.New(fault.Denied, "this needs the %s role, and the token %s has the %s role; nothing was done",
			c.route.role, c.who.Name, c.who.Role).WithHint("ask the server's operator")
	}
	ctx = caller.With(ctx, caller.Caller{Env: c.Env, Token: c.who.Name})
	c.tenant = c.Runtime.Tenant(c.who.Tenant)
	err = c.readBody()
	if err == nil {
		err = c.locate(ctx)
	}
	if err == nil {
		err = c.route.run(ctx, c)
	}
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case fault.Is(err, fault.Busy) && c.box != nil && !c.route.streamed && !c.answering:
		// Another replica may have taken the lease since this one looked.
		if c.forward(c.box.Workspace) {
			err = errForwarded
		}
	case c.route.inside && c.box != nil && !errors.Is(err, errForwarded):
		// Whatever fails as a sandbox is killed or paused, that is the reason.
		if gone, ok := errors.AsType[notRunning](c.box.recheck(ctx)); ok {
			err = gone
		}
	}
	return err
}

func (c *call) readBody() (err error) {
	if c.route.streamed {
		return nil
	}
	conn := http.NewResponseController(c.w)
	_ = conn.SetReadDeadline(time.Now().Add(bodyWait))
	c.body, err = io.ReadAll(io.LimitReader(c.r.Body, maxBody+1))
	switch {
	case err != nil:
		return fault.New(fault.Invalid, "the request broke off: %w", err)
	case len(c.body) > maxBody:
		return tooLarge()
	}
	_ = conn.SetReadDeadline(time.Time{})
	return nil
}

func tooLarge() error {
	return fault.New(fault.Invalid, "the request is larger than %d MiB; nothing was done", maxBody>>20).
		WithHint("send it in parts")
}

// locate opens the sandbox that the request names, if it names one, or has its owner answer.
func (c *call) locate(ctx context.Context) (err error) {
	if id := c.r.PathValue("sandbox"); id != "" {
		c.box, err = c.registry.sandbox(ctx, c.who.Tenant, id)
	}
	if err != nil || c.box == nil {
		return err
	}
	if !c.route.anywhere && c.forward(c.box.Workspace) {
		return errForwarded
	}
	if err := c.box.open(ctx, c.tenant); err != nil {
		return err
	}
	if !c.route.inside {
		return nil
	}
	if !c.box.AutoResume {
		err = c.box.running()
	}
	if err == nil && !forOtherPort(c.r) {
		err = c.checkUser()
	}
	if err != nil || c.box.info.Live || c.route.anywhere {
		return err
	}
	// Unlike the library's, even a read starts the sandbox: its last checkpoint has no caches.
	return c.box.wake(ctx)
}

// forward has the replica that owns a workspace answer, and reports whether it did.
func (c *call) forward(workspace string) bool {
	if c.Fleet.Address == "" {
		return false
	}
	request := *c.r
	if !c.route.streamed {
		request.Body = io.NopCloser(bytes.NewReader(c.body))
	}
	return c.Fleet.Forward(c.w, &request, store.Key{Tenant: c.who.Tenant, ID: workspace})
}
