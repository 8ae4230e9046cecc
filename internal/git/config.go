package git

import (
	"context"
	"strconv"
	"strings"
)

// Config is git's effective configuration. Keys are as git prints them: the
// section and the name in lower case. The last value of a key wins.
type Config map[string]string

// Config reads the whole configuration with one process.
func (r Runner) Config(ctx context.Context) (Config, error) {
	return r.config(ctx)
}

func (r Runner) config(ctx context.Context, source ...string) (Config, error) {
	entries, err := r.Fields(ctx, append([]string{"config", "-z", "--list"}, source...)...)
	return Entries(entries).Config(), err
}

// Entries are the items of git config -z --list, in order.
type Entries []string

// Config gives each key its last value.
func (e Entries) Config() Config {
	config := Config{}
	for _, entry := range e {
		key, value := splitEntry(entry)
		if key != "core.hookspath" || value != "/dev/null" { // that is the runner's own
			config[key] = value
		}
	}
	return config
}

// splitEntry reads an entry of git config -z --list. A bare key means true.
func splitEntry(entry string) (key, value string) {
	if key, value, ok := strings.Cut(entry, "\n"); ok {
		return key, value
	}
	return entry, "true"
}

// Bool reads a key as git reads a boolean.
func (c Config) Bool(key string) bool {
	switch value := strings.ToLower(c[key]); value {
	case "true", "yes", "on":
		return true
	default:
		n, _ := strconv.Atoi(value)
		return n != 0
	}
}

// subsections maps each NAME to the value of section.NAME.key.
func (c Config) subsections(section, key string) map[string]string {
	found := map[string]string{}
	for full, value := range c {
		if rest, ok := strings.CutPrefix(full, section+"."); ok {
			if name, ok := strings.CutSuffix(rest, "."+key); ok {
				found[name] = value
			}
		}
	}
	return found
}
