package ingress

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// verdict is what becomes of a request, by who caused it.
type verdict int

const (
	refuse verdict = iota
	// ask shows a page on which the user can confirm it.
	ask
	// passIfRunning is for a link that the user followed to the front page.
	passIfRunning
	pass
)

// Admit is for a host whose name anyone can guess. It answers a request that a page from
// outside the site has caused, and reports whether the request may go on.
func Admit(w http.ResponseWriter, r *http.Request, site string, running bool) bool {
	switch v := judge(r, pagesOf(site)); {
	case v == pass, v == passIfRunning && running:
		return true
	case v == refuse:
		Fail(w, Refuse(http.StatusForbidden, "Only this workspace's own pages may send it requests."), false)
	default:
		askFirst(w, r)
	}
	return false
}

// judge goes by headers that a page cannot set.
func judge(r *http.Request, own pages) verdict {
	h := r.Header
	relation, from := h.Get("Sec-Fetch-Site"), cmp.Or(h.Get("Origin"), h.Get("Referer"))
	switch {
	case relation == "same-origin":
		return pass
	case h.Get("Sec-Purpose") != "": // a prefetch, which nobody has asked for yet
		return refuse
	case relation == "none", relation != "cross-site" && own.include(from):
		return pass
	case relation == "" && from == "" && !strings.HasPrefix(r.UserAgent(), "Mozilla/"):
		return pass // no browser
	case r.Method != http.MethodGet || !opensTab(h):
		return refuse
	case h.Get("Sec-Fetch-User") == "?1" && r.URL.RequestURI() == "/":
		return passIfRunning
	}
	return ask
}

// pages tells a workspace's own from any other.
type pages func(at *url.URL) bool

func pagesOf(site string) pages {
	return func(at *url.URL) bool { return within(Hostname(at.Host), site) }
}

func (own pages) include(page string) bool {
	at, err := url.Parse(page)
	return err == nil && own(at)
}

func within(host, domain string) bool { return host == domain || strings.HasSuffix(host, "."+domain) }

func opensTab(h http.Header) bool {
	if destination := h.Get("Sec-Fetch-Dest"); destination != "" {
		return destination == "document"
	}
	return strings.HasPrefix(h.Get("Accept"), "text/html")
}

// inBackground reports whether a page that is open already made a request. That must start
// nothing: a hot-reload client keeps calling, and would undo every stop.
func inBackground(r *http.Request) bool {
	if r.Header.Get("Sec-Fetch-Site") != "" {
		return r.Header.Get("Sec-Fetch-Mode") != "navigate"
	}
	return fromPagesSocket(r)
}

func fromPagesSocket(r *http.Request) bool {
	return r.Header.Get("Upgrade") != "" && r.Header.Get("Origin") != ""
}
