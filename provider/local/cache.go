package local

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// cache is one of the user's package or build caches. In a sandbox with mounts
// it appears at its own path under an overlay, because build results embed the
// paths of their sources.
type cache struct {
	// name is unique, and names the overlay's layer.
	name   string
	actual string
	// link is the path in the private home where the tool looks for it.
	link string
	// setting is for a tool that has to be told the path instead.
	setting string
	// readable shows it, read-only, at a level without mounts.
	readable bool
}

// cacheLocations name only directories that hold downloads and build results,
// never the ones above them, where tools keep their tokens.
func cacheLocations() []location {
	return []location{
		{variable: "CARGO_HOME", usual: ".cargo", parts: "registry git"},
		{variable: "npm_config_cache", usual: ".npm", parts: "_cacache _npx"},
		{variable: "PIP_CACHE_DIR", usual: ".cache/pip"},
		{variable: "UV_CACHE_DIR", usual: ".cache/uv"},
		{variable: "UV_PYTHON_INSTALL_DIR", usual: ".local/share/uv/python", readable: true},
		{variable: "PNPM_HOME", usual: ".local/share/pnpm", parts: "store"},
		{variable: "PLAYWRIGHT_BROWSERS_PATH", usual: ".cache/ms-playwright", readable: true},
		{variable: "PRE_COMMIT_HOME", usual: ".cache/pre-commit"},
		{usual: ".cache/yarn"},
		{usual: ".cache/node/corepack"},
		{usual: ".cache/deno"},
		{usual: ".cache/ccache"},
		{usual: ".yarn/berry/cache"},
		{usual: ".bun/install/cache"},
		{usual: ".m2/repository"},
		{usual: ".gradle", parts: "caches wrapper"},
		{usual: ".nuget/packages"},
		{usual: ".local/lib", readable: true}, // what pip install --user has installed
	}
}

func (p *mountPlan) findCaches() {
	add := func(path string, c cache) {
		actual, ok := p.follow(path)
		if info, err := os.Stat(actual); ok && err == nil && info.IsDir() && p.harmless(actual) {
			c.actual = actual
			p.caches = append(p.caches, c)
		}
	}
	gopath, _, _ := strings.Cut(p.locate(location{variable: "GOPATH", usual: "go"}), ":")
	modules := cmp.Or(p.host.Get("GOMODCACHE"), filepath.Join(gopath, "pkg/mod"))
	builds := p.locate(location{variable: "GOCACHE", usual: ".cache/go-build"})
	add(modules, cache{name: goModules, setting: "GOMODCACHE=" + modules, readable: true})
	add(builds, cache{name: "go-build", setting: "GOCACHE=" + builds})
	for _, l := range cacheLocations() {
		base := p.locate(l)
		if l.variable == "npm_config_cache" {
			base = cmp.Or(p.host.Get("NPM_CONFIG_CACHE"), base)
		}
		if base == "" {
			continue
		}
		for _, part := range strings.Split(l.parts, " ") {
			link := filepath.Join(l.usual, part)
			name := strings.ReplaceAll(link[1:], "/", "-")
			add(filepath.Join(base, part), cache{name: name, link: link, readable: l.readable})
		}
	}
}

const goModules = "go-modules"

// cacheSettings leads tools to the caches, by variables and by links in the
// private home. Without overlays the caches are private and start empty, but
// for those that are of use read-only.
func (p *mountPlan) cacheSettings(overlaid bool) (env []string) {
	home, err := os.OpenRoot(p.spec.Home)
	if err != nil {
		return nil
	}
	defer home.Close()
	for _, c := range p.caches {
		switch {
		case c.link != "" && (overlaid || c.readable):
			// Whatever the sandbox has put there stays, at the cost of a cold cache.
			if _, err := home.Lstat(c.link); err != nil && home.MkdirAll(filepath.Dir(c.link), 0o755) == nil {
				_ = home.Symlink(c.actual, c.link)
			}
		case overlaid:
			env = append(env, c.setting)
		case c.name == goModules && !strings.ContainsAny(c.actual, ",|%?#"):
			// Its download directory has the layout of a module proxy.
			env = append(env, "GOPROXY=file://"+c.actual+"/cache/download,"+p.defaultGoProxy())
		}
	}
	if overlaid {
		env = append(env, "UV_LINK_MODE=copy") // no hard link crosses a mount, and uv would warn each time
	}
	return env
}

// defaultGoProxy is the setting that the user's Go was shipped with.
func (p *mountPlan) defaultGoProxy() string {
	for _, dir := range p.path {
		program, err := filepath.EvalSymlinks(filepath.Join(dir, "go"))
		if err != nil {
			continue
		}
		defaults, _ := os.ReadFile(filepath.Join(program, "../../go.env"))
		for line := range strings.Lines(string(defaults)) {
			if value, ok := strings.CutPrefix(strings.TrimSpace(line), "GOPROXY="); ok {
				return value
			}
		}
	}
	return "direct"
}
