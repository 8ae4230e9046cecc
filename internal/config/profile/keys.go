package profile

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/berth/berth/internal/base/caller"
)

const (
	claudeSettings = "~/.claude/settings.json"
	codexSettings  = "~/.codex/config.toml"
	codexLogin     = "~/.codex/auth.json"

	// subscriptionToken starts a token of a Claude subscription. Anthropic's terms let no
	// other program stand between Claude Code and its service with one.
	subscriptionToken = "sk-ant-oat"
)

// Setup is what the user has told an agent. Nothing of it comes from a repository,
// which must not choose where a key goes.
type Setup struct {
	// Env has the variables that the agent gets.
	Env caller.Environ
	// Task are those of Env that came with the workspace. Any token that can make one may
	// have chosen them, so they say where only their own keys go.
	Task []string
	Argv []string
	// Files are the profile's, by their name in it.
	Files map[string][]byte
	// Layers are the user's own files among those that [Profile.Layers] names.
	Layers [][]byte
}

// Key is an API key that an agent is to get as a placeholder.
type Key struct {
	// Name is a variable's, or a setting's if File is set.
	Name, File string
	Value      string
	// Hosts are the vendor's API and the user's base URLs, as SCHEME://HOST.
	Hosts []string
}

// String keeps the value out of whatever prints a key.
func (k Key) String() string {
	if k.File == "" {
		return k.Name
	}
	return k.Name + " in " + k.File
}

// Keys returns the API keys of a built-in profile. A subscription's login is not one.
func (p Profile) Keys(s Setup) []Key {
	users := s
	users.Env = slices.Clone(s.Env)
	for _, entry := range s.Task {
		if i := slices.Index(users.Env, entry); i >= 0 {
			users.Env = slices.Delete(users.Env, i, i+1)
		}
	}
	tasks := func(k Key) bool { return k.File == "" && s.Env.Get(k.Name) != users.Env.Get(k.Name) }
	keys := slices.DeleteFunc(p.keys(users), tasks)
	for _, key := range p.keys(s) {
		if tasks(key) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (p Profile) keys(s Setup) []Key {
	var keys []Key
	switch p.Name {
	case Claude:
		keys = claudeKeys(s)
	case Codex:
		keys = codexKeys(s)
	case Opencode:
		keys = opencodeKeys(s)
	case Gemini:
		hosts := origins("https://generativelanguage.googleapis.com", s.Env.Get("GOOGLE_GEMINI_BASE_URL"))
		vertex := origins("https://aiplatform.googleapis.com", s.Env.Get("GOOGLE_VERTEX_BASE_URL"))
		if region := s.Env.Get("GOOGLE_CLOUD_LOCATION"); region != "" {
			vertex = append(vertex, origins("https://"+region+"-aiplatform.googleapis.com")...)
		}
		keys = []Key{s.variable("GEMINI_API_KEY", hosts), s.variable("GOOGLE_API_KEY", slices.Concat(hosts, vertex))}
	}
	return slices.DeleteFunc(keys, func(k Key) bool {
		value := strings.TrimSpace(k.Value)
		return value == "" || len(k.Hosts) == 0 || strings.HasPrefix(value, subscriptionToken)
	})
}

// KeyFiles returns those of the profile's files that [Profile.Keys] reads.
func (p Profile) KeyFiles() []string {
	known := append(opencodeSettings(), claudeSettings, codexSettings, codexLogin, opencodeLogin)
	return slices.DeleteFunc(slices.Concat(p.Settings, p.Login), func(file string) bool {
		return !slices.Contains(known, file)
	})
}

// Layers returns the further files of settings that a command line names, as it names them
// or by their place in a home.
func (p Profile) Layers(argv []string) (files []string) {
	switch {
	case p.Name == Claude:
		return slices.DeleteFunc(optionValues(argv, "--settings"), func(value string) bool {
			return strings.HasPrefix(strings.TrimSpace(value), "{")
		})
	case p.Name == Codex && slices.Contains(p.Settings, codexSettings):
		for _, name := range optionValues(argv, "-p", "--profile") {
			files = append(files, "~/.codex/"+filepath.Base(name)+".config.toml")
		}
	}
	return files
}

// UsesLogin is false if a variable outranks the login file.
func (p Profile) UsesLogin(s Setup) bool {
	outranking := map[string][]string{
		Claude: {"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}, Codex: {"CODEX_API_KEY"},
	}
	return !slices.ContainsFunc(outranking[p.Name], func(name string) bool { return s.Env.Get(name) != "" })
}

func (s Setup) variable(name string, hosts []string) Key {
	return Key{Name: name, Value: s.Env.Get(name), Hosts: hosts}
}

// text returns a file without its byte order mark.
func (s Setup) text(file string) []byte {
	return []byte(strings.TrimPrefix(string(s.Files[file]), "\ufeff"))
}

func (s Setup) layers() (texts []string) {
	for _, layer := range s.Layers {
		texts = append(texts, strings.TrimPrefix(string(layer), "\ufeff"))
	}
	return texts
}

// origins leaves out what is not the URL of one host.
func origins(addresses ...string) (found []string) {
	for _, address := range addresses {
		u, err := url.Parse(strings.TrimSpace(address))
		if err != nil || u.Hostname() == "" || strings.Contains(u.Host, "*") {
			continue
		}
		origin := u.Scheme + "://" + strings.ToLower(u.Host)
		if (u.Scheme == "https" || u.Scheme == "http") && !slices.Contains(found, origin) {
			found = append(found, origin)
		}
	}
	return found
}

// optionValues returns what a command line gives to some options. Its other words are
// prompts, which may quote an issue or a repository's file.
func optionValues(argv []string, options ...string) (values []string) {
	for i, word := range argv {
		if word == "--" {
			break
		}
		for _, option := range options {
			rest, is := strings.CutPrefix(word, option)
			switch short := len(option) == 2; {
			case is && rest == "" && i+1 < len(argv):
				values = append(values, argv[i+1])
			case is && (short || strings.HasPrefix(rest, "=")):
				values = append(values, strings.TrimPrefix(rest, "="))
			}
		}
	}
	return values
}

// codexAddresses finds the base URLs among the settings on Codex's command line.
func codexAddresses(argv []string) (found []string) {
	pattern := regexp.MustCompile(`base_url["']?\s*=\s*["']?(https?://[^\s"',}]+)`)
	for _, setting := range optionValues(argv, "-c", "--config") {
		name, _, _ := strings.Cut(setting, "=")
		if name = strings.TrimSpace(name); name != "openai_base_url" && !strings.HasPrefix(name, "model_providers") {
			continue
		}
		for _, match := range pattern.FindAllStringSubmatch(setting, -1) {
			found = append(found, match[1])
		}
	}
	return found
}

func claudeKeys(s Setup) (keys []Key) {
	const base = "ANTHROPIC_BASE_URL"
	var settings struct{ Env map[string]string }
	_ = json.Unmarshal(s.text(claudeSettings), &settings) // the agent reports a file that it cannot read
	addresses := []string{"https://api.anthropic.com", s.Env.Get(base), settings.Env[base]}
	for _, text := range append(optionValues(s.Argv, "--settings"), s.layers()...) {
		var given struct{ Env map[string]string }
		plain, _ := hujson.Standardize([]byte(text + "\n")) // a path is no JSON
		_ = json.Unmarshal(plain, &given)
		addresses = append(addresses, given.Env[base])
	}
	hosts := origins(addresses...)
	for _, name := range []string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
		keys = append(keys, s.variable(name, hosts),
			Key{Name: name, File: claudeSettings, Value: settings.Env[name], Hosts: hosts})
	}
	return keys
}

// codexConfig is what Codex's settings say of its keys.
type codexConfig struct {
	BaseURL   string                   `toml:"openai_base_url"`
	Providers map[string]codexProvider `toml:"model_providers"`
}

type codexProvider struct {
	BaseURL   string `toml:"base_url"`
	Variable  string `toml:"env_key"`
	Token     string `toml:"experimental_bearer_token"`
	UsesLogin bool   `toml:"requires_openai_auth"`
}

func codexKeys(s Setup) (keys []Key) {
	const usual = "OPENAI_API_KEY"
	var settings codexConfig
	var login struct {
		Key string `json:"OPENAI_API_KEY"`
	}
	// The agent reports a file that it cannot read.
	_ = toml.Unmarshal(s.text(codexSettings), &settings)
	_ = json.Unmarshal(s.text(codexLogin), &login)

	given := codexAddresses(s.Argv)
	own := append([]string{"https://api.openai.com", s.Env.Get("OPENAI_BASE_URL")}, given...)
	byVariable := map[string][]string{usual: nil, "CODEX_API_KEY": nil}
	byProvider := map[string][]string{}
	for _, text := range append([]string{string(s.text(codexSettings))}, s.layers()...) {
		var layer codexConfig
		_ = toml.Unmarshal([]byte(text), &layer)
		own = append(own, layer.BaseURL)
		for _, name := range slices.Sorted(maps.Keys(layer.Providers)) {
			p, under := layer.Providers[name], settings.Providers[name]
			address, variable := cmp.Or(p.BaseURL, under.BaseURL), cmp.Or(p.Variable, under.Variable)
			if p.UsesLogin || under.UsesLogin {
				own = append(own, address)
			}
			byVariable[variable] = append(byVariable[variable], address)
			byProvider[name] = append(byProvider[name], address)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Providers)) {
		token := settings.Providers[name].Token
		keys = append(keys, Key{Name: name, File: codexSettings, Value: token, Hosts: origins(byProvider[name]...)})
	}
	for _, name := range slices.Sorted(maps.Keys(byVariable)) {
		more := given
		if name == usual || name == "CODEX_API_KEY" {
			more = own
		}
		keys = append(keys, s.variable(name, origins(slices.Concat(more, byVariable[name])...)))
	}
	return append(keys, Key{Name: usual, File: codexLogin, Value: login.Key, Hosts: origins(own...)})
}
