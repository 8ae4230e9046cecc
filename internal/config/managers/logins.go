package managers

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/internal/base/caller"
)

// Login is a token or a password of the user's, with the registry that the user's own
// settings give it to. A repository never chooses that registry.
type Login struct {
	Tool Tool
	// Name is unique, and the same as long as the settings are.
	Name  string
	Value string
	// Host is SCHEME://HOST, or HOST:PORT where the settings have no scheme.
	Host string
	// Path, if set, is all of the host that it is for.
	Path string
}

// String keeps the value out of whatever prints a login.
func (l Login) String() string { return l.Name }

// Authority is its host, with the port if one was written.
func (l Login) Authority() string {
	return strings.TrimPrefix(strings.TrimPrefix(l.Host, "https://"), "http://")
}

// Owner is a user whose logins are lent.
type Owner struct {
	// Pinned says which settings apply, and Env has the variables that hold logins.
	Pinned, Env caller.Environ
	// Checkouts are the user's own, whose Python indexes may have a login in .netrc.
	Checkouts []string
}

// Lend is [Read] with a placeholder wherever the settings have a login. Bind returns
// it, or "" to leave the login out.
func (o Owner) Lend(bind func(Login) string) Settings {
	l := &lender{Owner: o, Settings: Read(o.Pinned), bind: bind, names: map[string]int{}}
	l.Placeholders = map[string][]string{}
	for _, src := range sources() {
		l.tool, l.addresses = src.tool, map[string]string{}
		l.lendFile(src)
		l.lendVariables(src)
	}
	l.lendNetrc()
	return l.Settings
}

// Logins lists what [Owner.Lend] would bind.
func (o Owner) Logins() (logins []Login) {
	o.Lend(func(login Login) string {
		logins = append(logins, login)
		return "placeholder"
	})
	return logins
}

type lender struct {
	Owner
	Settings
	bind func(Login) string
	// names counts the logins that have had each, and given has their placeholders.
	names map[string]int
	given []string

	// tool is that of the source that is being read, and addresses has its URLs with
	// a placeholder for their login, by the URL without it.
	tool      Tool
	addresses map[string]string
	// goPrivate has the patterns of GOPRIVATE and GONOPROXY.
	goPrivate []string
}

// placeholder binds a value to the host of an address. One that starts with // is
// encrypted, unless the user has a registry there that is not.
func (l *lender) placeholder(address, path, value string) string {
	u, err := url.Parse(strings.TrimPrefix(address, "sparse+"))
	if err != nil || u.Hostname() == "" || strings.Contains(u.Host, "*") || value == "" {
		return ""
	}
	host := strings.ToLower(u.Host)
	login := Login{Tool: l.tool, Value: value, Host: host, Path: path}
	login.Name = fmt.Sprintf("%s login for %s", l.tool, host)
	isPlain := func(r Registry) bool { return strings.HasPrefix(r.URL, "http://") && hostOf(r.URL) == host }
	switch {
	case u.Scheme == "http" || u.Scheme == "" && slices.ContainsFunc(l.Registries, isPlain):
		login.Host = "http://" + host
	case u.Scheme == "https":
		login.Host = "https://" + host
	case u.Scheme != "":
		return ""
	}
	l.names[login.Name]++
	if n := l.names[login.Name]; n > 1 {
		login.Name += fmt.Sprintf(" (%d)", n)
	}
	placeholder := l.bind(login)
	if placeholder != "" {
		l.given = append(l.given, placeholder)
	}
	return placeholder
}

// pair is placeholder for a user and a password. A token may be in either place.
func (l *lender) pair(address, path, user, password string) (_, _ string, ok bool) {
	tokenFirst := password == "" || password == "x-oauth-basic"
	if tokenFirst || looksLikeToken(user) {
		user = l.placeholder(address, path, user)
		if tokenFirst || user == "" {
			return user, password, user != ""
		}
	}
	password = l.placeholder(address, path, password)
	return user, password, password != ""
}

var referencePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{(?:env\.)?(\w+)(?:\?|:?-([^}]*))?\}`)
})

// text returns a setting with the variables that it refers to, or "" if one is empty.
func (l *lender) text(setting any) string {
	text, _ := setting.(string)
	if name, isVariable := strings.CutPrefix(text, "$"); isVariable && l.tool == Bun && !strings.Contains(name, "{") {
		return l.Owner.Env.Get(name)
	}
	missing := false
	text = referencePattern().ReplaceAllStringFunc(text, func(reference string) string {
		match := referencePattern().FindStringSubmatch(reference)
		value := cmp.Or(l.Owner.Env.Get(match[1]), match[2])
		missing = missing || value == ""
		return value
	})
	if missing {
		return ""
	}
	return text
}

// readAll returns a source's files as the user wrote them, and when the last was changed.
func readAll(places []string, f format, env caller.Environ) (all table, modified time.Time) {
	all = table{}
	for _, place := range places {
		path := locate(place, env)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if settings, err := decodeFile(path, info.Size(), f); err == nil {
			merge(all, settings)
		}
		if info.ModTime().After(modified) {
			modified = info.ModTime()
		}
	}
	return all, modified
}

func (l *lender) lendFile(src source) {
	if len(src.inside) == 0 {
		return
	}
	all, modified := readAll(src.places, src.format, l.Pinned)
	before, kept := len(l.given), table{}
	if len(all) > 0 {
		filtered, _ := newFilter(&Settings{}, src, l.Pinned).value(nil, all, nil).(table)
		maps.Copy(kept, filtered)
	}
	rewrite(all, func(text string) string {
		l.lendAddresses(l.text(text))
		return text
	})
	rewrite(kept, l.withLogins)
	l.lendSettings(all, kept)
	if len(l.given) == before {
		return
	}
	text, placeholders := src.format.encode(kept), l.given[before:]
	if src.tool == Yarn {
		text += yarnDirect
	}
	for _, name := range src.inside {
		l.setFile(File{Name: name, Text: text, Modified: modified}, placeholders)
	}
}

// setFile replaces a file with one that may have placeholders, as they are or encoded.
func (l *lender) setFile(f File, placeholders []string) {
	for _, placeholder := range placeholders {
		if strings.Contains(f.Text, placeholder) {
			l.Placeholders[f.Name] = append(l.Placeholders[f.Name], placeholder)
		}
	}
	l.Files = append(slices.DeleteFunc(l.Files, func(old File) bool { return old.Name == f.Name }), f)
}

// lendVariables gives a variable its login again, if it still has the URL that was pinned.
func (l *lender) lendVariables(src source) {
	inFile := l.addresses
	l.addresses = map[string]string{}
	for i, entry := range l.Settings.Env {
		name, value, _ := strings.Cut(entry, "=")
		if src.prefix != "" && strings.HasPrefix(strings.ToUpper(name), strings.ToUpper(src.prefix)) {
			l.lendAddresses(l.Owner.Env.Get(name))
			l.Settings.Env[i] = name + "=" + l.withLogins(value)
		}
	}
	if src.tool == Go {
		if l.Pinned.Get("GOPROXY") == "" {
			l.addresses = inFile
		}
		l.goProxy = l.withLogins(l.goProxy)
	}
}

// lendAddresses binds the logins that are in the URLs of a text, if those are registries.
func (l *lender) lendAddresses(text string) {
	for _, address := range addressPattern().FindAllString(text, -1) {
		plain, _ := split(address)
		u, err := url.Parse(address)
		isRegistry := slices.ContainsFunc(l.Of(l.tool), func(r Registry) bool { return r.URL == plain })
		if err != nil || u.User == nil || !isRegistry || l.addresses[plain] != "" {
			continue
		}
		password, hasPassword := u.User.Password()
		user, password, ok := l.pair(plain, "", u.User.Username(), password)
		if !ok {
			continue
		}
		login := url.User(user)
		if hasPassword {
			login = url.UserPassword(user, password)
		}
		l.addresses[plain] = strings.Replace(plain, "://", "://"+login.String()+"@", 1)
	}
}

func (l *lender) withLogins(text string) string {
	return addressPattern().ReplaceAllStringFunc(text, func(plain string) string {
		return cmp.Or(l.addresses[plain], plain)
	})
}

// rewrite replaces each text in a setting, in a fixed order.
func rewrite(setting any, replace func(string) string) any {
	switch v := setting.(type) {
	case string:
		return replace(v)
	case table:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = rewrite(v[key], replace)
		}
	case []any:
		for i := range v {
			v[i] = rewrite(v[i], replace)
		}
	}
	return setting
}

// at returns the setting at a path, or nil.
func at(setting any, keys ...string) any {
	for _, key := range keys {
		t, _ := setting.(table)
		setting = t[key]
	}
	return setting
}

// keysAt returns those of the table at a path, in order.
func keysAt(setting any, keys ...string) []string {
	t, _ := at(setting, keys...).(table)
	return slices.Sorted(maps.Keys(t))
}

// listAt returns the list at a path, of which XML writes one item as that item.
func listAt(setting any, keys ...string) []any {
	switch v := at(setting, keys...).(type) {
	case nil:
		return nil
	case []any:
		return v
	default:
		return []any{v}
	}
}

// section returns the table at a path, and makes it if need be.
func section(t table, keys ...string) table {
	for _, key := range keys {
		inner, isTable := t[key].(table)
		if !isTable {
			inner = table{}
			t[key] = inner
		}
		t = inner
	}
	return t
}
