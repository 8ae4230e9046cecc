// Package forge reads and opens pull requests through the user's gh or glab, so
// berth holds no token. Without them it knows the page that opens one.
package forge

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

// Kind is the software that a server runs; empty when its name does not tell.
type Kind string

// The kinds that berth has links for.
const (
	GitHub    Kind = "GitHub"
	GitLab    Kind = "GitLab"
	bitbucket Kind = "Bitbucket"
	forgejo   Kind = "Forgejo"
)

// Project is a repository on a server. That of a remote on disk is zero.
type Project struct {
	Kind Kind
	// Path is OWNER/NAME, with any subgroups between them.
	Path         string
	scheme, host string
}

// At returns the project at the first of a remote's addresses that names a server.
// It drops their credentials.
func At(addresses ...string) (p Project) {
	for _, address := range addresses {
		next := parse(address)
		if next.onWeb() {
			return next
		}
		p = cmp.Or(p, next)
	}
	return p
}

func parse(address string) Project {
	p := Project{scheme: "https"}
	if u, err := url.Parse(address); err == nil && strings.Contains(address, "://") {
		p.host, p.Path = u.Hostname(), u.Path
		if strings.HasPrefix(u.Scheme, "http") {
			p.scheme, p.host = u.Scheme, u.Host
		}
	} else if host, path, ok := strings.Cut(address, ":"); ok && !strings.Contains(host, "/") &&
		!strings.HasPrefix(path, "//") {
		p.host, p.Path = host[strings.LastIndexByte(host, '@')+1:], path
	}
	p.host, p.Path = strings.ToLower(p.host), strings.TrimSuffix(strings.Trim(p.Path, "/"), ".git")
	if p.host == "" || !strings.Contains(p.Path, "/") {
		return Project{}
	}
	// These are the services' own names for SSH on port 443, and the usual aliases for a second key.
	for _, service := range []string{"github.com", "gitlab.com", "bitbucket.org"} {
		if p.host == "ssh."+service || p.host == "altssh."+service || strings.HasPrefix(p.host, service+"-") {
			p.host = service
		}
	}
	switch {
	case strings.Contains(p.host, "github"), strings.HasSuffix(p.host, ".ghe.com"):
		p.Kind = GitHub
	case strings.Contains(p.host, "gitlab"):
		p.Kind = GitLab
	case p.host == "bitbucket.org":
		p.Kind = bitbucket
	case p.host == "codeberg.org", strings.Contains(p.host, "gitea"), strings.Contains(p.host, "forgejo"):
		p.Kind = forgejo
	}
	return p
}

// onWeb is false for a host that is only an alias in the user's SSH configuration.
func (p Project) onWeb() bool { return strings.ContainsAny(p.host, ".:") }

// SameServer reports whether one project can be a fork of the other.
func (p Project) SameServer(other Project) bool { return p.host == other.host }

func (p Project) owner() string {
	owner, _, _ := strings.Cut(p.Path, "/")
	return owner
}

// page returns the address of one of the project's pages, or "" if it has none.
func (p Project) page(path string, query url.Values) string {
	if !p.onWeb() {
		return ""
	}
	return (&url.URL{Scheme: p.scheme, Host: p.host, Path: "/" + p.Path + path, RawQuery: query.Encode()}).String()
}

// URL returns the address of a pull request.
func (p Project) URL(number int) string {
	if p.Kind == GitLab {
		return p.page("/-/merge_requests/"+strconv.Itoa(number), nil)
	}
	return p.page("/pull/"+strconv.Itoa(number), nil)
}

// Proposal is a pull request that is to be opened.
type Proposal struct {
	// Into is the project that gets it, and From the one that has Branch.
	Into, From Project
	Branch     string
	// Base is the project's default branch if empty.
	Base        string
	Title, Body string
	Draft       bool
}

func (p Proposal) fromFork() bool { return !strings.EqualFold(p.From.Path, p.Into.Path) }

// head is the branch as GitHub names it.
func (p Proposal) head() string {
	if p.fromFork() {
		return p.From.owner() + ":" + p.Branch
	}
	return p.Branch
}

// Link returns the page that opens the pull request. On a server of an unknown
// kind that is the project's own page.
func (p Proposal) Link() string {
	branches := func(source, target string) url.Values {
		query := url.Values{source: {p.Branch}}
		if p.Base != "" {
			query.Set(target, p.Base)
		}
		return query
	}
	switch p.Into.Kind {
	case GitLab:
		return p.From.page("/-/merge_requests/new",
			branches("merge_request[source_branch]", "merge_request[target_branch]"))
	case bitbucket:
		return p.From.page("/pull-requests/new", branches("source", "dest"))
	case GitHub, forgejo:
		span := p.head()
		if p.Base != "" {
			span = p.Base + "..." + span
		}
		return p.Into.page("/compare/"+span, url.Values{"expand": {"1"}})
	}
	return p.From.page("", nil)
}

// isPath reports whether a server's answer can be a project's path.
func isPath(path string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_./"
	return filepath.IsLocal(path) && filepath.Clean(path) == path && strings.Trim(strings.ToLower(path), allowed) == ""
}
