package httpapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/server/e2b"
)

// InDomain reports whether a host is a domain or below it. Either may have a port.
func InDomain(host, domain string) bool {
	name := func(host string) string {
		return "." + strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	}
	return strings.HasSuffix(name(host), name(domain))
}

// servePreview answers every request for a host in the previews' domain, and reports
// whether this was one.
func (s *Server) servePreview(w http.ResponseWriter, r *http.Request) bool {
	if s.Remote == nil || s.Remote.Previews == nil || !InDomain(r.Host, s.Remote.Previews.Host) {
		return false
	}
	if e2b.ClaimsHost(r.Host) {
		s.e2b.ServePort(w, r)
		return true
	}
	r = r.WithContext(caller.With(r.Context(), caller.Caller{Env: s.Remote.Env}))
	s.Runtime.PreviewHandler(s.Remote.Fleet.Pass).ServeHTTP(w, r)
	return true
}

// checkPreviews refuses a remote caller a URL that only the server's own machine could open.
func (p *Remote) checkPreviews() error {
	if p.Previews != nil {
		return nil
	}
	return fault.New(fault.Unsupported, "this server has no domain for previews").
		WithHint("its operator can name one with berth serve --preview-url")
}
