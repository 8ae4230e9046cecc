package address

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/network/ingress"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// Proxy answers a request from a server in a workspace. The request's host has to be the
// workspace's alone, and its visitor may be a stranger.
func (g *Gateway) Proxy(w http.ResponseWriter, r *http.Request, key store.Key, at api.Endpoint) {
	g.proxy.Serve(w, r, ingress.Route{Site: ingress.Hostname(r.Host), Public: true, Reach: g.reach(key, at)})
}

var errStopped = ingress.Refuse(http.StatusServiceUnavailable,
	"This workspace is stopped. Load the page again to start it.")

func (g *Gateway) reach(key store.Key, at api.Endpoint) func(context.Context, bool) (ingress.Server, error) {
	return func(ctx context.Context, mayStart bool) (none ingress.Server, _ error) {
		// While its server runs, a request does not wait for the workspace's other jobs.
		ws := g.m.Live(key)
		if ws != nil && ws.Busy() {
			if server, err := serverIn(ws, at); err == nil {
				return server, nil
			}
		}
		w, err := g.m.Locate(ctx, key)
		switch {
		case fault.Is(err, fault.NotFound), err == nil && w.State == api.Closed:
			return none, ingress.Refuse(http.StatusGone, "This workspace has been removed.")
		case err != nil:
			return none, err
		case ws == nil && !mayStart:
			return none, errStopped
		}
		ws, release, err := g.resume(ctx, w, mayStart)
		if err != nil {
			return none, err
		}
		server, err := serverIn(ws, at)
		if err != nil {
			release()
		}
		server.Release = release
		return server, err
	}
}

// resume goes on when the visitor gives up, since a service that is cut short is ended.
func (g *Gateway) resume(ctx context.Context, w record.Workspace, mayStart bool) (*live.Workspace, func(), error) {
	who, err := g.callerFor(ctx, w)
	if err != nil {
		return nil, nil, err
	}
	ctx = caller.With(g.life, who)
	use := g.useIfLive
	if mayStart {
		use = g.m.Use
	}
	ws, release, err := use(ctx, w.Key)
	if err == nil {
		ws.Contract.ResumeServices(ctx)
	}
	return ws, release, err
}

// useIfLive looks only once it has its turn, which may come after that of a stop.
func (g *Gateway) useIfLive(ctx context.Context, key store.Key) (*live.Workspace, func(), error) {
	s, err := g.m.Hold(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	ws := s.Live()
	if ws == nil {
		s.Leave()
		return nil, nil, errStopped
	}
	return ws, s.Yield(), nil
}

// callerFor stands in for a browser, which brings no environment. Rather than start a
// service without its secrets, it refuses.
func (g *Gateway) callerFor(ctx context.Context, w record.Workspace) (caller.Caller, error) {
	if last, known := g.m.Callers.Last(w.Key); known {
		return last, nil
	}
	who := caller.From(ctx)
	if who.Local {
		who.Env = slices.Concat(who.Env, w.Env)
	}
	missing := slices.DeleteFunc(slices.Clone(w.Secrets), func(name string) bool {
		_, offered := who.Secrets.Lookup(name)
		return offered || slices.Contains(w.Contract.SetupSecrets, name)
	})
	if len(missing) > 0 && len(w.Started) > 0 {
		return who, ingress.Refuse(http.StatusServiceUnavailable,
			"The services of %s need %s, which berth does not store.\nIn a shell that has them, run: berth ready %[1]s",
			w.Name, strings.Join(missing, ", "))
	}
	return who, nil
}

// serverIn fails for a service that does not run.
func serverIn(ws *live.Workspace, at api.Endpoint) (server ingress.Server, _ error) {
	w := ws.Record()
	at, err := complete(w, at)
	if err != nil {
		return server, ingress.Refuse(http.StatusNotFound, "This workspace has no such service or port.")
	}
	server.Port, server.Release = at.Port, func() {}
	for _, s := range ws.Contract.Services() {
		if s.Name != at.Service {
			continue
		}
		if s.State != api.ServiceRunning {
			return server, ingress.Refuse(http.StatusServiceUnavailable,
				"The service %s is not running (%s).\nTo start it and see its output, run: berth ready %s",
				s.Name, s.State, w.Name)
		}
		server.Port = s.Port // on a shared localhost it may not be the declared one
	}
	server.Transport = ws.Network.Transport(at.Service != "")
	return server, nil
}
