// Package managers reads the user's package-manager settings, and divides them
// into what a sandbox gets and the credentials that it does not.
//
// Only settings that [sources] lists are kept, so one that is unknown, or that
// names a path of the host, stays outside.
package managers

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/caller"
)

// maxFile bounds a settings file.
const maxFile = 1 << 20

// Tool names the settings of a package manager.
type Tool string

// The tools whose settings are read. Several of the JavaScript ones read NPM's too.
const (
	NPM     Tool = "npm"
	PNPM    Tool = "pnpm"
	Yarn1   Tool = "yarn 1"
	Yarn    Tool = "yarn"
	Bun     Tool = "bun"
	Pip     Tool = "pip"
	UV      Tool = "uv"
	Poetry  Tool = "poetry"
	Go      Tool = "go"
	Cargo   Tool = "cargo"
	Maven   Tool = "maven"
	Gradle  Tool = "gradle"
	Bundler Tool = "bundler"
)

// Settings are one user's.
type Settings struct {
	// Files belong in a sandbox's home, and Env in its environment.
	Files []File
	Env   []string
	// Registries are the addresses that Files and Env name.
	Registries []Registry
	// Credentials were left out of them.
	Credentials []Credential
	// Placeholders are what [Owner.Lend] has put in their place, by the name of a file.
	Placeholders map[string][]string
	// Unreadable are the files that could not be parsed, and so do not apply.
	Unreadable []string

	// goProxy is the user's GOPROXY, and referenced the variables that their files name.
	goProxy    string
	referenced []string
}

// File is a settings file without its credentials.
type File struct {
	// Name is relative to a home directory.
	Name string
	Text string
	// Modified is when the user last changed the original.
	Modified time.Time
	// OnlyWith, if set, is a file without which a project has no use for this one.
	OnlyWith string
}

// Registry is a place that the user's settings send a tool to.
type Registry struct {
	Tool Tool
	URL  string
	// Main is true if it takes the place of the tool's default.
	Main bool
}

// Read takes the settings from an environment and from the files of its home.
func Read(env caller.Environ) Settings {
	var s Settings
	for _, src := range sources() {
		s.readFile(src, env)
		s.readVariables(src, env)
	}
	s.addYarnDirect()
	return s
}

// Pinned returns what a workspace keeps of an environment: [caller.Pinned], and
// what [Read] needs. It holds no credentials, so it may be stored.
func Pinned(env caller.Environ) []string {
	var places []string
	for _, src := range sources() {
		for _, place := range src.places {
			if name, _, _ := strings.Cut(place, "/"); name[0] == '$' {
				places = append(places, name[1:])
			}
		}
	}
	pinned := caller.Pinned(env)
	located := env.Filter(func(name string) bool {
		_, has := caller.Environ(pinned).Lookup(name)
		return !has && slices.Contains(places, name)
	})
	s := Read(env)
	return slices.Concat(pinned, located, s.Env, s.referenced)
}

// Of returns the registries of some tools.
func (s Settings) Of(tools ...Tool) []Registry {
	return slices.DeleteFunc(slices.Clone(s.Registries), func(r Registry) bool {
		return !slices.Contains(tools, r.Tool)
	})
}

func (s *Settings) readVariables(src source, env caller.Environ) {
	if src.prefix == "" {
		return
	}
	var f *filter
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if len(name) <= len(src.prefix) || !strings.EqualFold(name[:len(src.prefix)], src.prefix) || value == "" {
			continue
		}
		if f == nil {
			f = newFilter(s, src, env)
		}
		f.where = "$" + WithoutLogins(name)
		if kept, ok := f.value([]string{name[len(src.prefix):]}, value, nil).(string); ok {
			s.Env = append(s.Env, WithoutLogins(name)+"="+kept) // Bundler's have a URL in their name
		}
	}
}

func (s *Settings) readFile(src source, env caller.Environ) {
	f, all := (*filter)(nil), table{}
	var modified time.Time
	for _, place := range src.places {
		path := locate(place, env)
		if path == "" {
			continue
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		settings, err := decodeFile(path, info.Size(), src.format)
		if err != nil {
			s.Unreadable = append(s.Unreadable, path) // the error may quote a credential
			continue
		}
		merge(all, settings)
		if f == nil {
			f = newFilter(s, src, env)
		}
		f.where = path
		if info.ModTime().After(modified) {
			modified = info.ModTime()
		}
	}
	if f == nil {
		return
	}
	kept, ok := f.value(nil, all, nil).(table)
	if !ok {
		return
	}
	for _, name := range src.inside {
		s.Files = append(s.Files, File{Name: name, Text: src.format.encode(kept), Modified: modified})
	}
}

func decodeFile(path string, size int64, f format) (table, error) {
	if size > maxFile {
		return nil, os.ErrInvalid
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	return f.decode(lines.Replace(strings.TrimPrefix(string(text), "\ufeff")))
}

// locate returns the path of a place, or "" if the variable that it starts with is
// unset. Any other place is in the home.
func locate(place string, env caller.Environ) string {
	if place[0] != '$' {
		place = "$HOME/" + place
	}
	variable, rest, _ := strings.Cut(place[1:], "/")
	dir := env.Get(variable)
	if !filepath.IsAbs(dir) {
		return ""
	}
	return filepath.Join(dir, rest)
}

// merge lets the settings of more outrank those of all.
func merge(all, more table) {
	for key, value := range more {
		had, wasTable := all[key].(table)
		if inner, isTable := value.(table); wasTable && isTable {
			merge(had, inner)
		} else {
			all[key] = value
		}
	}
}

// filter sorts the settings of one source.
type filter struct {
	*Settings
	tool               Tool
	env                caller.Environ
	keep, main, secret *regexp.Regexp
	// where is the file or variable that is being read.
	where string
}

func newFilter(s *Settings, src source, env caller.Environ) *filter {
	whole := func(patterns string) *regexp.Regexp {
		return regexp.MustCompile("^(?:" + strings.Join(strings.Fields(cmp.Or(patterns, "$^")), "|") + ")$")
	}
	return &filter{
		Settings: s, tool: src.tool, env: env, keep: whole(src.main + " " + src.keep), main: whole(src.main),
		secret: regexp.MustCompile(`(?:auth|token|password|passphrase|authident)$`),
	}
}

// spell joins keys with >, in the one spelling that the patterns of [source] have.
func spell(keys []string) string {
	return strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(strings.Join(keys, ">")))
}

// value returns what a sandbox gets of a setting, or nil. Parent is the table
// that the setting is in.
func (f *filter) value(keys []string, value any, parent table) any {
	switch v := value.(type) {
	case table:
		kept := table{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			inner := f.value(append(slices.Clip(keys), key), v[key], v)
			if inner != nil {
				kept[addressPattern().ReplaceAllStringFunc(key, f.strip)] = inner
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		if slices.Contains(v, "--token") { // the next word is one
			return nil
		}
		var kept []any
		for _, item := range v {
			if inner := f.value(keys, item, parent); inner != nil {
				kept = append(kept, inner)
			}
		}
		if kept == nil {
			return nil
		}
		return kept
	}
	key := spell(keys)
	text, isText := value.(string)
	switch {
	case !f.keep.MatchString(key):
		if isText && text != "" {
			f.leaveOut(keys, text, parent)
		}
		return nil
	case !isText:
		return value
	case spellsLogin().MatchString(WithoutLogins(text)):
		return nil
	}
	text = f.expand(text)
	if hidesLogin(text, f.main.MatchString(key)) {
		f.Credentials = append(f.Credentials, Credential{Tool: f.tool, Where: f.where, Secret: text})
		text = redactedURL
	}
	text = addressPattern().ReplaceAllStringFunc(text, func(address string) string {
		address = f.strip(address)
		f.Registries = append(f.Registries, Registry{Tool: f.tool, URL: address, Main: f.main.MatchString(key)})
		return address
	})
	if f.tool == Go && f.main.MatchString(key) {
		f.goProxy = text
	}
	return text
}

// expand puts in a variable that stands for a whole address, as npm, Yarn and
// Maven do. Any other may be a secret, and stays a reference.
func (f *filter) expand(text string) string {
	name, opened := strings.CutPrefix(text, "${")
	name, rest, closed := strings.Cut(name, "}")
	name = strings.TrimPrefix(name, "env.")
	value := f.env.Get(name)
	if opened && closed && (strings.HasPrefix(value, "https://") || strings.HasPrefix(value, "http://")) {
		plain := WithoutLogins(value)
		if hidesLogin(value, true) {
			plain = redactedURL
		}
		f.referenced = append(f.referenced, name+"="+plain)
		return value + rest
	}
	return text
}
