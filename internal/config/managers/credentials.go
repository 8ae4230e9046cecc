package managers

import (
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Credential is a login that the user's settings have for a registry.
type Credential struct {
	Tool Tool
	// Host is the registry's, with its port if one was written. It is empty where the
	// settings do not say, as for the tool's default registry.
	Host string
	// Where is the file or the variable that has it.
	Where string
	// Key is the setting, such as _authToken, and is empty for a login inside a URL.
	Key string
	// User may be empty. Secret is as it was written, so it may name a variable.
	User, Secret string
}

// String keeps the secret out of whatever prints a credential.
func (c Credential) String() string { return "a credential in " + c.Where }

var addressPattern = sync.OnceValue(func() *regexp.Regexp {
	// A password may hold a comma or a bar, which otherwise separate addresses.
	return regexp.MustCompile(`(?i)[a-z][a-z0-9]*://(?:[^\s/]*@)?[^\s,|"']*`)
})

// Addresses returns the URLs in a text, without their credentials.
func Addresses(text string) (found []string) {
	for _, address := range addressPattern().FindAllString(text, -1) {
		found = append(found, withoutLogin(address))
	}
	return found
}

// WithoutLogins returns a text whose URLs have lost their credentials.
func WithoutLogins(text string) string {
	return addressPattern().ReplaceAllStringFunc(text, withoutLogin)
}

func withoutLogin(address string) string {
	plain, _ := split(address)
	return plain
}

// redactedURL leads nowhere. It stands in for an address that cannot be told from its login.
const redactedURL = "https://redacted.invalid/"

// hidesLogin reports whether something of a login would be left once the URLs in a value
// have lost theirs, as when it has no scheme or its password is not escaped.
func hidesLogin(value string, isAddress bool) bool {
	if !strings.Contains(value, "@") {
		return false
	}
	rest := WithoutLogins(value)
	return (isAddress || strings.Contains(value, ":")) &&
		regexp.MustCompile(`[^/]@|://[^/:\s\[]*:\d*[^\d/\s,|]`).MatchString(rest)
}

// spellsLogin finds one inside the value of another setting, as in a Cargo alias or a line
// that was indented by mistake.
var spellsLogin = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)--(token|password)\b|(token|password|_auth)["']?\s*=`)
})

// split divides a URL. It goes by the text, because tools take logins that
// [url.Parse] refuses.
func split(address string) (plain string, found []Credential) {
	scheme, rest, _ := strings.Cut(address, "://")
	rest, query, _ := strings.Cut(rest, "?")
	login := ""
	// An @ that starts a segment is a scope's.
	if at := strings.LastIndex(strings.ReplaceAll(rest, "/@", "//"), "@"); at >= 0 {
		login, rest = rest[:at], rest[at+1:]
	}
	segments := strings.Split(rest, "/")
	add := func(user, secret string) {
		found = append(found, Credential{Host: segments[0], User: user, Secret: secret})
	}
	if user, password, both := strings.Cut(login, ":"); both {
		add(user, password)
	} else if login != "" {
		add("", login)
	}
	if query != "" {
		add("", query)
	}
	// Azure Artifacts names its projects and feeds by UUID.
	named := slices.Contains(segments, "_packaging")
	for i, segment := range segments[1:] {
		announced := i > 0 && segment != "" && slices.Contains(tokenLabels, segments[i])
		if announced || looksLikeToken(segment) && (!named || !isUUID(segment)) {
			add("", segment)
			// Without the setting, the tool would ask its public registry for a private name.
			segments[i+1] = "redacted"
		}
	}
	return scheme + "://" + strings.Join(segments, "/"), found
}

// strip returns a URL without its credentials, and records those.
func (f *filter) strip(address string) string {
	plain, found := split(address)
	for _, c := range found {
		c.Tool, c.Where = f.tool, f.where
		f.Credentials = append(f.Credentials, c)
	}
	return plain
}

// leaveOut records a setting that is not kept, if it is a credential.
func (f *filter) leaveOut(keys []string, value string, parent table) {
	key := keys[len(keys)-1]
	c := Credential{Tool: f.tool, Where: f.where, Key: key[strings.LastIndex(key, ":")+1:], Secret: value}
	switch {
	case f.tool == Bundler && strings.Contains(key, "__") && !bundlerFamily().MatchString(key):
		// Bundler's key is the host itself.
		c.Host = strings.NewReplacer("___", "-", "__", ".").Replace(strings.TrimPrefix(key, "BUNDLE_"))
		c.Host = hostOf("//" + c.Host[strings.LastIndex(c.Host, "//")+1:])
	case f.tool != Go && f.secret.MatchString(spell(keys)): // others' variables start with GO too
		c.Host = hostAround(keys, parent)
		c.User, _ = parent["username"].(string)
	default:
		return
	}
	f.Credentials = append(f.Credentials, c)
}

var bundlerFamily = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(BUNDLE_)?(BUILD|GEM|LOCAL|MIRROR|GITHUB__HTTPS)(__|$)`)
})

// hostAround finds a credential's host in its keys, or else in the URL beside it.
func hostAround(keys []string, parent table) string {
	for _, key := range keys {
		if _, address, found := strings.Cut(key, "//"); found {
			return hostOf("//" + address)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(parent)) {
		address, _ := parent[key].(string)
		beside := slices.Contains([]string{"url", "index", "registry", "npmregistryserver"}, spell([]string{key}))
		if found := Addresses(address); beside && len(found) > 0 {
			return hostOf(found[0])
		}
	}
	return ""
}

func hostOf(address string) string {
	u, err := url.Parse(strings.Replace(address, "///", "//", 1))
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Host)
}
