package record

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// secretParameter matches a parameter by the end of its name, or by all of it.
var secretParameter = sync.OnceValue(func() *regexp.Regexp {
	const ends = `token|secret|passw(or)?d|credentials?|signature|(api|access)[-_]?key(id)?`
	const names = `sig|pwd|jwt|auth(orization)?`
	return regexp.MustCompile(`(?i)^([^=]*(` + ends + `)|` + names + `)=`)
})

// WithoutCredentials returns a URI without its user information, and without the
// parameters of its query and fragment that hold a token or a signature. The name
// of an ssh account stays.
func WithoutCredentials(uri string) string {
	uri = withoutUser(uri)
	rest, fragment, hasFragment := strings.Cut(uri, "#")
	clean, query, hasQuery := strings.Cut(rest, "?")
	if hasQuery {
		clean += withoutSecretParameters("?", query)
	}
	if hasFragment {
		clean += withoutSecretParameters("#", fragment)
	}
	return clean
}

func withoutUser(uri string) string {
	scheme, rest, found := strings.Cut(uri, "//")
	if !found || strings.ContainsAny(scheme, "/?#") {
		return uri
	}
	authority := rest
	// In a URI that does not parse, a password may hold any character.
	if _, err := url.Parse(uri); err == nil {
		authority = rest[:strings.IndexAny(rest+"/", "/?#")]
	}
	at := strings.LastIndexByte(authority, '@')
	if at < 0 {
		return uri
	}
	if user, _, _ := strings.Cut(rest[:at], ":"); strings.Contains(scheme, "ssh") {
		return scheme + "//" + user + rest[at:]
	}
	return scheme + "//" + rest[at+1:]
}

func withoutSecretParameters(lead, parameters string) string {
	kept := slices.DeleteFunc(strings.Split(parameters, "&"), secretParameter().MatchString)
	if len(kept) == 0 {
		return ""
	}
	return lead + strings.Join(kept, "&")
}
