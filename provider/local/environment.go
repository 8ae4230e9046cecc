package local

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth/berth/internal/guest/sandbox"
)

// environment is what commands start from. docs/security.md lists it. mounted
// says whether the level has mounts.
func (p *mountPlan) environment(temp string, mounted bool) []string {
	path := cmp.Or(strings.Join(p.path, ":"), "/usr/local/bin:/usr/bin:/bin")
	env := sandbox.HomeEnv(path, p.spec.Home, temp)
	if user := p.user(mounted); user != "" {
		env = append(env, "USER="+user, "LOGNAME="+user)
	}
	if shell, err := filepath.EvalSymlinks(p.host.Get("SHELL")); err == nil && p.visible(shell) {
		env = append(env, "SHELL="+shell)
	}
	verbatim := []string{
		"LANG", "LANGUAGE", "TZ", "GOTOOLCHAIN", "CGO_ENABLED", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION",
	}
	env = append(env, p.host.Filter(func(name string) bool {
		return slices.Contains(verbatim, name) || strings.HasPrefix(name, "LC_")
	})...)
	p.copyDefaultVersions()
	return slices.Concat(env, p.settings, p.cacheSettings(mounted))
}

// user is the name that commands run under.
func (p *mountPlan) user(mounted bool) string {
	if mounted && os.Geteuid() == 0 {
		return "berth"
	}
	if name := cmp.Or(p.host.Get("USER"), p.host.Get("LOGNAME")); name != "" || !mounted {
		return name
	}
	return "berth"
}

// copyDefaultVersions tells the shims of asdf and mise which versions the user
// has chosen. Of mise's file only the tools are taken: the rest may hold tokens.
func (p *mountPlan) copyDefaultVersions() {
	const asdf, mise = ".tool-versions", ".config/mise/config.toml"
	files := map[string][]byte{}
	if data, err := os.ReadFile(p.locate(location{usual: asdf})); err == nil {
		files[asdf] = data
	}
	if data, err := os.ReadFile(p.locate(location{usual: mise})); err == nil {
		var config struct {
			Tools map[string]any `toml:"tools"`
		}
		if toml.Unmarshal(data, &config) == nil {
			files[mise], _ = toml.Marshal(config)
		}
	}
	home, err := os.OpenRoot(p.spec.Home)
	if err != nil {
		return
	}
	defer home.Close()
	for name, data := range files {
		_ = home.MkdirAll(filepath.Dir(name), 0o755)
		if file, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_, _ = file.Write(data)
			_ = file.Close()
		}
	}
}
