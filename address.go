package berth

import (
	"context"
	"net/http"

	"github.com/berth/berth/api"
)

// ServeURLs serves the workspaces' lasting URLs on this machine's localhost until the
// runtime is closed, to the processes of this user only. From then on, descriptions have
// them. It is safe to repeat.
func (rt *Runtime) ServeURLs(ctx context.Context) error { return rt.gateway.Listen(ctx) }

// URL returns the lasting URL of a service or a port, and calls [Runtime.ServeURLs]. It
// starts nothing, but a request for the URL does.
func (w *Workspace) URL(ctx context.Context, req api.URLRequest) (api.URL, error) {
	return w.rt.gateway.URL(ctx, w.key, req)
}

// Proxy returns a reverse proxy to a service or a port, which passes WebSockets. A request
// starts the workspace if it is stopped, and waits for the service.
//
// It admits every request, so authenticate first. Serve it at a host name that nothing
// else has: the pages are the sandbox's, and can do all that their origin can.
func (w *Workspace) Proxy(to api.Endpoint) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { w.rt.gateway.Proxy(rw, r, w.key, to) })
}
