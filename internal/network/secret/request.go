package secret

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
)

// authentication are the headers in which a placeholder becomes the value. A server
// treats them as secret, whereas it may store or show any other.
var authentication = []string{
	"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token", "X-Access-Token",
	"Private-Token", "Job-Token", "Deploy-Token", "X-Jfrog-Art-Api", "X-Nuget-Apikey", "X-Vault-Token",
}

// scope is the requests that may carry a value. It does not change once it is in use.
type scope struct {
	hosts    []config.SecretHost
	path     string
	readOnly bool
	headers  []string
}

func (s *scope) covers(host string, port uint16) bool {
	return slices.ContainsFunc(s.hosts, func(h config.SecretHost) bool { return h.Matches(host, port) })
}

// objection completes "the secret ..." for a request to one of the hosts that may not carry it.
func (s *scope) objection(to Destination, r *http.Request) string {
	plain := func(h config.SecretHost) bool { return h.Plain && h.Matches(to.Host, to.Port) }
	switch {
	case !to.Encrypted && !slices.ContainsFunc(s.hosts, plain):
		return "is not sent unencrypted: use https, or bind it to the host with http:// in front"
	case r.Method == http.MethodTrace:
		return "is not sent with TRACE, which asks for an echo"
	case s.path != "" && !beneath(s.path, r):
		return "is only for URLs beneath " + s.path
	case s.readOnly && !reads(r):
		return "is for reading only"
	}
	return ""
}

// ambiguous reports whether a server might find another path in a decoded one than it seems to be.
func ambiguous(urlPath string) bool {
	return strings.ContainsAny(urlPath, "\\;%\x00") || strings.Contains(urlPath+"/", "/../")
}

func beneath(root string, r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path+"/", root+"/") && !ambiguous(r.URL.Path[len(root):])
}

// reads reports whether a request changes nothing. A fetch by git and an audit by
// npm do not, although they are posted.
func reads(r *http.Request) bool {
	for _, name := range []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "Upgrade"} {
		if len(r.Header.Values(name)) > 0 {
			return false
		}
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil || query.Has("_method") || ambiguous(r.URL.Path) || asksForLogin(r.URL.Path, query) {
		return false
	}
	if r.Method != http.MethodPost {
		return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, r.Method)
	}
	ends := func(end string) bool { return strings.HasSuffix(r.URL.EscapedPath(), end) }
	if r.URL.RawQuery != "" || len(r.Header.Values("Content-Type")) != 1 {
		return false
	}
	switch kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); kind {
	case "application/x-git-upload-pack-request":
		return ends("/git-upload-pack")
	case "application/json":
		const audit = "/-/npm/v1/security/"
		return ends(audit+"advisories/bulk") || ends(audit+"audits/quick") || ends(audit+"audits")
	}
	return false
}

// loginPaths are where registries answer a GET with a credential: Artifactory's keys
// and npm settings, Conan's tokens, and the keys of RubyGems.
var loginPaths = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)/api/security/|/api/npm/auth$|/api/npm/[^/]+/auth/[^/]+$|` +
		`/v[12]/users/authenticate$|/api/v1/api_key(\.\w+)?$`)
})

// asksForLogin reports whether a request trades a login for another, which could publish.
// That includes a container registry's token for more than pulling.
func asksForLogin(urlPath string, query url.Values) bool {
	writes := func(scope string) bool { return strings.Contains(scope, ":") && !strings.HasSuffix(scope, ":pull") }
	return loginPaths().MatchString(path.Clean(urlPath)) || query.Has("offline_token") ||
		slices.ContainsFunc(strings.Fields(strings.Join(query["scope"], " ")), writes)
}

// Destination is where the proxy is about to send a request.
type Destination struct {
	// Host is in lower case.
	Host      string
	Port      uint16
	Encrypted bool
}

// Exchange is what one request has used, and what its response must not show.
type Exchange struct {
	// Used names the secrets that were put in.
	Used []string
	// Mask covers every secret of the host, since a server may echo an earlier request.
	Mask *Mask
}

// candidate is a slot as it was when a request came.
type candidate struct {
	slot
	name   string
	scope  *scope
	vault  *Vault
	origin *slot
}

// Apply puts values in the place of the placeholders in a request's authentication
// headers, if they are bound to its destination. Other placeholders stay as they
// are. It fails with denied for a request that is beyond a secret's limits; the
// request must then not be sent.
func (v *Vault) Apply(to Destination, r *http.Request) (Exchange, error) {
	var bound []candidate
	v.each(func(owner *Vault, e *entry, s *slot) {
		if e.scope.covers(to.Host, to.Port) {
			now := *s
			now.values = slices.Clone(s.values)
			bound = append(bound, candidate{now, e.name, e.scope, owner, s})
		}
	})
	x := Exchange{Mask: &Mask{}}
	for _, c := range bound {
		for _, value := range c.values {
			x.Mask.addValue(value, c.placeholder)
		}
		for _, placeholder := range append([]string{c.placeholder}, c.inherited...) {
			used, err := c.apply(placeholder, to, r, x.Mask)
			if err != nil {
				return Exchange{}, err
			}
			if used {
				x.Used = append(x.Used, c.name)
			}
		}
	}
	return x, nil
}

func (c candidate) apply(placeholder string, to Destination, r *http.Request, mask *Mask) (used bool, err error) {
	var value string
	for name, lines := range r.Header {
		if !slices.Contains(authentication, name) && !slices.Contains(c.scope.headers, name) {
			continue
		}
		for i, line := range lines {
			text, encode := decodeCredentials(line, placeholder)
			if !strings.Contains(text, placeholder) {
				continue
			}
			if objection := c.scope.objection(to, r); objection != "" {
				return false, fault.New(fault.Denied, "the secret %s %s", c.name, objection)
			}
			if !used {
				value, err = c.value(r.Context(), mask)
				if err != nil {
					return false, err
				}
			}
			used, lines[i] = true, encode(strings.Replace(text, placeholder, value, 1))
			_, credentials, _ := strings.Cut(lines[i], " ")
			if len(value) < shortestMasked {
				mask.add(lines[i], "")
			}
			if text != line {
				mask.add(credentials, "")
			}
		}
	}
	return used, nil
}

func (c candidate) value(ctx context.Context, mask *Mask) (string, error) {
	if c.current == nil {
		return c.values[0], nil
	}
	value, err := c.current(ctx)
	if err != nil {
		return "", fmt.Errorf("the secret %s cannot be had: %w", c.name, err)
	}
	c.vault.renewed(c.origin, value)
	mask.addValue(value, c.placeholder)
	return value, nil
}

// decodeCredentials returns the text of a header in which to look for a placeholder, and the way back.
func decodeCredentials(line, placeholder string) (text string, encode func(string) string) {
	scheme, encoded, _ := strings.Cut(line, " ")
	if strings.EqualFold(scheme, "Basic") && !strings.Contains(line, placeholder) {
		decoded, err := base64.RawStdEncoding.DecodeString(strings.Trim(encoded, " ="))
		if err == nil {
			return string(decoded), func(text string) string {
				return scheme + " " + base64.StdEncoding.EncodeToString([]byte(text))
			}
		}
	}
	return line, func(text string) string { return text }
}
