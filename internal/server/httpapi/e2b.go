package httpapi

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/e2b"
)

// e2bHost holds E2B's SDKs to the rules of the rest of the API.
type e2bHost struct{ *Server }

func (s *Server) newE2B() *e2b.Server {
	domain := ""
	if s.Remote.Previews != nil {
		domain = s.Remote.Previews.Host
	}
	return e2b.New(e2b.Options{
		Host: e2bHost{s}, Runtime: s.Runtime, Store: s.Store, Settings: s.Remote.Settings,
		Repositories: s.Remote.Repositories, Fleet: s.Remote.Fleet, Env: s.Remote.Env, Domain: domain,
	})
}

func (s *Server) serveE2B(w http.ResponseWriter, r *http.Request) {
	trace.SpanFromContext(r.Context()).SetAttributes(attribute.String("url.path", e2b.WithoutKey(r.URL.Path)))
	origin := r.Header.Get("Origin")
	if err := s.Remote.checkSite(r.Host, origin); err != nil {
		e2b.Refuse(w, r, err)
	} else if origin == "" || !allowOrigin(w, r) {
		s.e2b.ServeHTTP(w, r)
	}
}

func (h e2bHost) CheckRate(who access.Identity) error { return h.checkRate(who) }

func (h e2bHost) Bind(ctx context.Context, w http.ResponseWriter, who access.Identity) (context.Context, func()) {
	return h.whileValid(ctx, w, who)
}

func (h e2bHost) Observe(ctx context.Context, o e2b.Outcome) {
	if o.Forwarded {
		o.Err = errForwarded
	}
	h.report(ctx, o.Operation, o.Caller, o.Workspace, o.Err, o.Took)
}
