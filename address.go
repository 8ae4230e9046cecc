package berth

import (
	"context"
	"net/http"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

// ServeURLs serves the workspaces' lasting URLs on this machine's localhost until the
// runtime is closed, to the processes of this user only. From then on, descriptions have
// them. It is safe to repeat.
func (rt *Runtime) ServeURLs(ctx context.Context) error { return rt.gateway.Listen(ctx) }

// URL returns the lasting URL of a service or a port, and calls [Runtime.ServeURLs]. With
// [Options.Previews] it makes a preview instead. It does not start the workspace, but a
// request for the URL does.
func (w *Workspace) URL(ctx context.Context, req api.URLRequest) (api.URL, error) {
	return w.rt.gateway.URL(ctx, w.key, req)
}

// Previews lists those that have not expired or been revoked, without their URLs.
func (w *Workspace) Previews(ctx context.Context) (api.PreviewList, error) {
	return w.rt.gateway.Previews(ctx, w.key)
}

// RevokePreviews ends previews on every replica, and returns them. Their open connections
// end within a few seconds.
func (w *Workspace) RevokePreviews(ctx context.Context, req api.RevokePreviewsRequest) (api.PreviewList, error) {
	return w.rt.gateway.Revoke(ctx, w.key, req)
}

// PreviewHandler answers the requests for previews, of every tenant. Elsewhere may be nil.
// It gets each valid request first, and reports whether it had the workspace's owner answer.
func (rt *Runtime) PreviewHandler(elsewhere func(http.ResponseWriter, *http.Request, store.Key) bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { rt.gateway.ServePreview(w, r, elsewhere) })
}

// Proxy returns a reverse proxy to a service or a port, which passes WebSockets. A request
// starts the workspace if it is stopped, and waits for the service.
//
// It admits every request, so authenticate first. Serve it at a host name that nothing
// else has: the pages are the sandbox's, and can do all that their origin can.
func (w *Workspace) Proxy(to api.Endpoint) http.Handler {
	return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { w.rt.gateway.Proxy(rw, r, w.key, to) })
}
