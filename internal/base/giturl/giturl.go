// Package giturl compares the URLs of git repositories. It accepts only spellings that
// git, curl, ssh and a server all read alike, so that text which looks as if it lay
// under a prefix cannot lead elsewhere.
package giturl

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// URL is a repository's address, or a prefix of such addresses.
type URL struct {
	// server has the scheme, user, host and port, each in one spelling.
	server string
	path   []string
}

const maxLength = 2000

var grammar = sync.OnceValue(func() (g struct{ full, short, segment *regexp.Regexp }) {
	const user, host = `(?:(\w[\w.-]*)@)?`, `([A-Za-z0-9][\w.-]*|\[[0-9A-Fa-f:]+\])`
	g.full = regexp.MustCompile(`^(https|http|ssh)://` + user + host + `(?::([1-9][0-9]{0,4}))?(?:/(.*))?$`)
	g.short = regexp.MustCompile(`^` + user + host + `:(/?)([^/].*)?$`)
	g.segment = regexp.MustCompile(`^\.?[\w~+](?:[\w~+.-]|%20)*$`)
	return g
})

// Parse takes https, http, ssh and file URLs, and [USER@]HOST:PATH.
func Parse(text string) (URL, error) {
	if len(text) > maxLength {
		return URL{}, errors.New("it is too long")
	}
	server, path, err := split(text)
	if err != nil {
		return URL{}, err
	}
	u := URL{server: server}
	if path = strings.TrimSuffix(path, "/"); path == "" {
		return u, nil
	}
	u.path = strings.Split(path, "/")
	for _, segment := range u.path {
		if !grammar().segment.MatchString(segment) {
			return URL{}, errors.New(
				"its path may have only letters, digits, %20 and . _ - + ~, and no part that is just dots")
		}
	}
	return u, nil
}

func split(text string) (server, path string, _ error) {
	if path, ok := strings.CutPrefix(text, "file:///"); ok {
		return "file://", path, nil
	}
	if m := grammar().full.FindStringSubmatch(text); m != nil {
		scheme, user, host, port := m[1], m[2], strings.ToLower(m[3]), m[4]
		if user != "" && scheme != "ssh" {
			return "", "", errors.New("it holds credentials, which berth never stores")
		}
		if port == map[string]string{"https": "443", "http": "80", "ssh": "22"}[scheme] {
			port = ""
		}
		return scheme + "://" + user + "@" + host + ":" + port, m[5], nil
	}
	if m := grammar().short.FindStringSubmatch(text); m != nil && !strings.Contains(text, "://") {
		return m[1] + "@" + strings.ToLower(m[2]) + ":" + m[3], m[4], nil
	}
	return "", "", errors.New("it is not an https, http, ssh or file URL without a password, nor USER@HOST:PATH")
}

// Name is the last part of the path, without .git.
func (u URL) Name() string {
	if len(u.path) == 0 {
		return ""
	}
	return strings.TrimSuffix(u.path[len(u.path)-1], ".git")
}

// Key is the same for the usual spellings of one repository.
func (u URL) Key() string {
	return strings.TrimSuffix(u.server+" "+strings.Join(u.path, "/"), ".git")
}

// Under reports whether u is the prefix itself, or lies beneath it. Only whole parts
// of a path match.
func (u URL) Under(prefix URL) bool {
	n := len(prefix.path)
	return u.Key() == prefix.Key() ||
		u.server == prefix.server && len(u.path) > n && slices.Equal(u.path[:n], prefix.path)
}
