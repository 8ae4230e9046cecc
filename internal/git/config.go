package git

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/berth/berth/internal/base/caller"
)

// Config is git's effective configuration. Keys are as git prints them: the
// section and the name in lower case. The last value of a key wins.
type Config map[string]string

// Config reads the whole configuration with one process, or the source that
// options of git config name.
func (r Runner) Config(ctx context.Context, source ...string) (Config, error) {
	entries, err := r.entries(ctx, source...)
	return entries.Config(), err
}

func (r Runner) entries(ctx context.Context, source ...string) (Entries, error) {
	return r.WithStdin(nil).Fields(ctx, append([]string{"config", "-z", "--list"}, source...)...)
}

// Entries are the items of git config -z --list, in order.
type Entries []string

// All yields each key with its value. A bare key means true.
func (e Entries) All(yield func(key, value string) bool) {
	for _, entry := range e {
		key, value, ok := strings.Cut(entry, "\n")
		if !ok {
			value = "true"
		}
		if !yield(key, value) {
			return
		}
	}
}

// Encode returns a configuration file that has the entries.
func (e Entries) Encode() (file []byte) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	header := ""
	for key, value := range e.All {
		section, subsection, name := SplitKey(key)
		if strings.Count(key, ".") > 1 {
			section += ` "` + escape(subsection) + `"`
		}
		if section != header {
			file, header = fmt.Appendf(file, "[%s]\n", section), section
		}
		file = fmt.Appendf(file, "\t%s = \"%s\"\n", name, escape(value))
	}
	return file
}

// SplitKey takes a key of the configuration apart.
func SplitKey(key string) (section, subsection, name string) {
	first, last := strings.IndexByte(key, '.'), strings.LastIndexByte(key, '.')
	if first < 0 {
		return key, "", ""
	}
	return key[:first], key[min(first+1, last):last], key[last+1:]
}

// Config gives each key its last value.
func (e Entries) Config() Config {
	config := Config{}
	for key, value := range e.All {
		runnersOwn := key == "core.hookspath" && value == "/dev/null" || key == "core.fsmonitor" && value == "false"
		if !runnersOwn {
			config[key] = value
		}
	}
	return config
}

// UserFile returns the file that a key such as core.excludesfile names, or else
// git's default: the one with a given name in the user's configuration directory.
func (c Config) UserFile(ctx context.Context, key, name string) string {
	value, set := c[key]
	if !set {
		return userFile(ctx, name)
	}
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return filepath.Join(caller.Env(ctx).Get("HOME"), rest)
	}
	return value
}

// userFile is empty for a caller that has no configuration directory.
func userFile(ctx context.Context, name string) string {
	env := caller.Env(ctx)
	home, dir := env.Get("HOME"), env.Get("XDG_CONFIG_HOME")
	if home == "" && dir == "" {
		return ""
	}
	return filepath.Join(cmp.Or(dir, filepath.Join(home, ".config")), "git", name)
}

// Bool reads a key as git reads a boolean.
func (c Config) Bool(key string) bool {
	value := strings.ToLower(c[key])
	n, _ := strconv.Atoi(value)
	return value == "true" || value == "yes" || value == "on" || n != 0
}

// subsections maps each NAME to the value of section.NAME.key.
func (c Config) subsections(section, key string) map[string]string {
	found := map[string]string{}
	for full, value := range c {
		rest, inSection := strings.CutPrefix(full, section+".")
		if name, ok := strings.CutSuffix(rest, "."+key); inSection && ok {
			found[name] = value
		}
	}
	return found
}

// configCache is the configuration that has been read during one operation.
type configCache struct {
	mu sync.Mutex
	// entries are by common directory, and nil once the operation is over.
	entries map[string]Entries
}

type configCacheKey struct{}

// CacheConfig has [Repo.ConfigAt] read each repository's configuration once, until
// forget is called. It suits a short operation that asks several times.
func CacheConfig(ctx context.Context) (_ context.Context, forget func()) {
	cache := &configCache{entries: map[string]Entries{}}
	return context.WithValue(ctx, configCacheKey{}, cache), func() {
		cache.mu.Lock()
		defer cache.mu.Unlock()
		cache.entries = nil
	}
}

// ConfigAt lists the configuration of one of the repository's git directories,
// as git config -z --list does.
func (r Repo) ConfigAt(ctx context.Context, gitDir string) (Entries, error) {
	cache, ok := ctx.Value(configCacheKey{}).(*configCache)
	if !ok {
		cache = &configCache{}
	}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if entries, ok := cache.entries[r.CommonDir]; ok {
		return entries, nil
	}
	entries, err := at(gitDir).entries(ctx)
	if err == nil && cache.entries != nil && !slices.ContainsFunc(entries, variesByWorktree) {
		cache.entries[r.CommonDir] = entries
	}
	return entries, err
}

func variesByWorktree(entry string) bool {
	return strings.HasPrefix(entry, "includeif.") || strings.HasPrefix(entry, "extensions.worktreeconfig")
}
