package ingress

import (
	"crypto/sha256"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxRemembered bounds each of the sweeper's tables, which is emptied when full.
	maxRemembered = 1 << 16
	// maxSweep bounds the bytes of one sweep's headers, well below what browsers take.
	maxSweep = 64 << 10
	// sweepWait is how long a browser may take to follow a sweep's redirect.
	sweepWait = 30 * time.Second
)

// cookieSweeper keeps from a workspace the cookies that a sibling has set for the domain
// above them both. A server's can be stopped on their way out. A script's cannot, and a
// request does not say which domain a cookie has. So the first request with a cookie is
// sent back to itself, with headers that delete that name from the shared domain. What
// comes again is the site's own.
type cookieSweeper struct {
	mu sync.Mutex
	// own has the cookies, by site, name and value, that are known to be their site's.
	own map[digest]bool
	// swept has the redirects that are under way, by site and URL.
	swept map[digest]sweep
}

type digest [sha256.Size]byte

func digestOf(parts ...string) digest { return sha256.Sum256([]byte(strings.Join(parts, "\x00"))) }

type sweep struct {
	at      time.Time
	cookies []digest
}

// admit returns the Cookie header to pass on, unless it has answered the request.
func (c *cookieSweeper) admit(w http.ResponseWriter, r *http.Request, site string) (header []string, answered bool) {
	header = r.Header["Cookie"]
	_, shared, _ := strings.Cut(site, ".")
	browser := r.Header.Get("Sec-Fetch-Site") != "" || fromPagesSocket(r)
	if len(header) == 0 || !browser || !strings.Contains(shared, ".") {
		return header, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	request := digestOf(r.Host, r.URL.RequestURI())
	earlier := c.swept[request]
	delete(c.swept, request)
	var own, unknown []string
	for cookie := range strings.SplitSeq(strings.Join(header, ";"), ";") {
		cookie = strings.TrimSpace(cookie)
		id := digestOf(site, cookie)
		if c.own[id] || time.Since(earlier.at) < sweepWait && slices.Contains(earlier.cookies, id) {
			put(&c.own, id, true)
			own = append(own, cookie)
		} else {
			unknown = append(unknown, cookie)
		}
	}
	// Browsers follow no redirect for these, so they go without what is unknown.
	follows := r.Header.Get("Upgrade") == "" && r.Header.Get("Service-Worker") == ""
	deletions, covered := deletionsFor(r, shared, unknown)
	if follows && covered > 0 {
		next := sweep{at: time.Now()}
		for _, cookie := range unknown[:covered] {
			next.cookies = append(next.cookies, digestOf(site, cookie))
		}
		put(&c.swept, request, next)
		sendBack(w, r, deletions)
		return nil, true
	}
	if len(own) == 0 {
		return nil, false
	}
	return []string{strings.Join(own, "; ")}, false
}

func put[V any](table *map[digest]V, key digest, value V) {
	if *table == nil || len(*table) >= maxRemembered {
		*table = map[digest]V{}
	}
	(*table)[key] = value
}

// deletionsFor returns the Set-Cookie values that delete from a domain the first few of
// a request's cookies, whatever their paths, and how many that is.
func deletionsFor(r *http.Request, domain string, cookies []string) (deletions []string, covered int) {
	plain := ""
	if r.TLS != nil || r.Header.Get("Sec-Fetch-Site") == "cross-site" {
		plain = "; Secure; SameSite=None"
	}
	size := 0
	add := func(name string) bool {
		for _, path := range matchingPaths(r.URL.EscapedPath()) {
			deletion := name + "=-; Max-Age=0; Domain=" + domain + "; Path=" + path
			if size += 2 * len(deletion); size > maxSweep {
				return false
			}
			deletions = append(deletions, deletion+plain, deletion+"; Secure; SameSite=None; Partitioned")
		}
		return true
	}
	// A cookie with no name is sent as its bare value, which can look like any other.
	if len(cookies) == 0 || !add("") {
		return nil, 0
	}
	for _, cookie := range cookies {
		if name, _, _ := strings.Cut(cookie, "="); !add(name) {
			break
		}
		covered++
	}
	return deletions, covered
}

// matchingPaths lists the paths whose cookies a request for one gets: RFC 6265, 5.1.4.
func matchingPaths(path string) (paths []string) {
	for i := 1; i <= len(path); i++ {
		if i == len(path) || path[i] == '/' || path[i-1] == '/' {
			paths = append(paths, path[:i])
		}
	}
	return paths
}

func sendBack(w http.ResponseWriter, r *http.Request, deletions []string) {
	h := w.Header()
	h["Set-Cookie"] = deletions
	h.Set("Cache-Control", "no-store")
	h.Set("Location", "//"+r.Host+r.URL.RequestURI())
	// The redirect says nothing. Whether the answer may be read is still up to the server.
	if origin := r.Header.Get("Origin"); origin != "" {
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Allow-Credentials", "true")
	}
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// confine keeps a response from setting or clearing cookies beyond its site.
func (c *cookieSweeper) confine(h http.Header, site string) {
	for i, line := range h["Set-Cookie"] {
		parts := strings.Split(line, ";")
		attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
			name, value, _ := strings.Cut(strings.ToLower(attribute), "=")
			return strings.TrimSpace(name) == "domain" && !within(strings.TrimSpace(value), site)
		})
		h["Set-Cookie"][i] = strings.Join(parts[:1+len(attributes)], ";")
		c.mu.Lock()
		put(&c.own, digestOf(site, strings.TrimSpace(parts[0])), true)
		c.mu.Unlock()
	}
	// This header clears the cookies of the whole shared domain.
	for i, line := range h["Clear-Site-Data"] {
		h["Clear-Site-Data"][i] = strings.NewReplacer(`"cookies"`, `""`, `"*"`, `"cache", "storage"`).Replace(line)
	}
}
