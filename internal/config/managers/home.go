package managers

import (
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/base/caller"
)

// MoveHome returns the variables that give commands another home than env does. The
// old one keeps the settings files that berth wrote there, and the download caches.
func MoveHome(env caller.Environ, files []File, home string) []string {
	old := env.Get("HOME")
	moved := []string{"HOME=" + home, "PATH=" + env.Get("PATH")}
	for _, dir := range []string{".local/bin", "go/bin", ".cargo/bin"} {
		moved[1] += ":" + filepath.Join(home, dir)
	}
	// pnpm links from its store, and refuses to add to a fork's packages if that has moved.
	moved = append(moved, "pnpm_config_store_dir="+pnpmStore(home))
	for _, stays := range []struct{ variable, path, onlyWith string }{
		{"XDG_CACHE_HOME", ".cache", ""},
		{"npm_config_cache", ".npm", ""},
		{"GOMODCACHE", "go/pkg/mod", ""},
		{"npm_config_globalconfig", ".npmrc", ".npmrc"},
		{"PIP_CONFIG_FILE", ".config/pip/pip.conf", ".config/pip/pip.conf"},
		{"UV_CONFIG_FILE", ".config/uv/uv.toml", ".config/uv/uv.toml"},
		{"CARGO_HOME", ".cargo", ".cargo/config.toml"},
		{"BUNDLE_USER_CONFIG", ".bundle/config", ".bundle/config"},
	} {
		needed := stays.onlyWith == "" || slices.ContainsFunc(files, func(f File) bool {
			return f.Name == stays.onlyWith
		})
		if needed && env.Get(stays.variable) == "" {
			moved = append(moved, stays.variable+"="+filepath.Join(old, stays.path))
		}
	}
	return moved
}
