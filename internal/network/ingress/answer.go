package ingress

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"strings"

	"github.com/berth/berth/fault"
)

// Fail answers with an error. The public is not told the words of one that is no
// [*Refusal], since they may name paths and hosts.
func Fail(w http.ResponseWriter, err error, public bool) {
	refusal, own := errors.AsType[*Refusal](err)
	if !own {
		failure := fault.From(err)
		refusal = &Refusal{http.StatusServiceUnavailable, strings.TrimSpace(failure.Message + "\n" + failure.Hint)}
		if public {
			refusal.Text = fmt.Sprintf("This workspace cannot be reached just now (%s).", failure.Code)
		}
	}
	markOwn(w.Header())
	http.Error(w, "berth: "+refusal.Text, refusal.Status)
}

// markOwn keeps a page of berth's from being stored, framed or run.
func markOwn(h http.Header) {
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
}

// askFirst answers with a link to the same URL, which only the user can follow.
func askFirst(w http.ResponseWriter, r *http.Request) {
	markOwn(w.Header())
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintf(w, `<!doctype html>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>Open this workspace?</title>
<body style="font: 16px/1.5 system-ui; max-width: 40em; margin: 15vh auto; padding: 1em; overflow-wrap: anywhere">
<h1>Open this workspace?</h1>
<p>Another page sent you here. Going on starts the workspace if it is stopped, and asks its server for:
<p><code>%s</code>
<p><a href="">Open it</a>
`, html.EscapeString(r.Host+r.URL.RequestURI()))
}
