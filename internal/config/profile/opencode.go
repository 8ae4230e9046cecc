package profile

import (
	_ "embed"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tailscale/hujson"
)

const (
	opencodeDir   = "~/.config/opencode/"
	opencodeLogin = "~/.local/share/opencode/auth.json"

	opencodeDatabase = ".local/share/opencode/opencode.db"
)

// Database is a SQLite file in which an agent keeps both conversations and logins.
type Database struct {
	// Path is relative to a home.
	Path string
	// Logins are tables.
	Logins []string
}

// OpencodeDatabase has a login only if one was made inside, since the user's own is not copied.
func OpencodeDatabase() Database {
	return Database{
		Path: opencodeDatabase, Logins: []string{"account", "account_state", "control_account", "credential"},
	}
}

// opencodePlugin gives opencode berth's server, and calls the bridge as Claude Code's hooks do.
//
//go:embed opencode.js
var opencodePlugin string

func opencodeSettings() []string {
	return under(opencodeDir, "config.json opencode.json opencode.jsonc")
}

// opencodeProviders are those of opencode's that the profile has hosts for, by their id.
var opencodeProviders = map[string]struct{ variable, api string }{
	"opencode":    {"OPENCODE_API_KEY", "https://opencode.ai"},
	"opencode-go": {"", "https://opencode.ai"},
	"anthropic":   {"ANTHROPIC_API_KEY", "https://api.anthropic.com"},
	"openai":      {"OPENAI_API_KEY", "https://api.openai.com"},
	"google":      {"GOOGLE_GENERATIVE_AI_API_KEY", "https://generativelanguage.googleapis.com"},
	"openrouter":  {"OPENROUTER_API_KEY", "https://openrouter.ai"},
}

func opencodeKeys(s Setup) (keys []Key) {
	bases := map[string][]string{}
	var written []Key
	for _, file := range opencodeSettings() {
		var settings struct {
			Provider map[string]struct {
				Options struct{ BaseURL, APIKey string }
			}
		}
		// The agent reports a file that it cannot read.
		plain, _ := hujson.Standardize(append(s.text(file), '\n'))
		_ = json.Unmarshal(plain, &settings)
		for _, id := range slices.Sorted(maps.Keys(settings.Provider)) {
			options := settings.Provider[id].Options
			bases[id] = append(bases[id], options.BaseURL)
			if options.APIKey != "" && options.APIKey[0] != '{' { // not a reference to a variable or a file
				written = append(written, Key{Name: id, File: file, Value: options.APIKey})
			}
		}
	}
	var login map[string]struct{ Key string }
	_ = json.Unmarshal(s.text(opencodeLogin), &login)
	for _, id := range slices.Sorted(maps.Keys(login)) {
		written = append(written, Key{Name: id, File: opencodeLogin, Value: login[id].Key})
	}
	hostsOf := func(id string) []string { return origins(append(bases[id], opencodeProviders[id].api)...) }
	for _, key := range written {
		key.Hosts = hostsOf(key.Name)
		if key.Hosts == nil {
			// Its provider's host is not known, so its placeholder is to work nowhere.
			key.Hosts = []string{"https://unknown.invalid"}
		}
		keys = append(keys, key)
	}
	for _, id := range slices.Sorted(maps.Keys(opencodeProviders)) {
		keys = append(keys, s.variable(opencodeProviders[id].variable, hostsOf(id)))
	}
	return keys
}
