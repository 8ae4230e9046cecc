package local

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/internal/base/subpath"
)

// location is where a tool keeps something: where its variable says, or else
// at a default that is relative to the home directory.
type location struct {
	variable, usual string
	// parts are the entries in it that are needed; none means all of it.
	parts string
	// readable is for a cache that is of use even when it cannot be written.
	readable bool
}

// managers are the version managers, whose shims look beyond their own directory.
func managers() []location {
	return []location{
		{variable: "RUSTUP_HOME", usual: ".rustup"},
		{variable: "PYENV_ROOT", usual: ".pyenv"},
		{variable: "RBENV_ROOT", usual: ".rbenv"},
		{variable: "NVM_DIR", usual: ".nvm"},
		{variable: "VOLTA_HOME", usual: ".volta"},
		{variable: "ASDF_DIR"},
		{variable: "ASDF_DATA_DIR", usual: ".asdf"},
		{variable: "MISE_DATA_DIR", usual: ".local/share/mise"},
		{variable: "GOROOT"},
		{variable: "JAVA_HOME"},
		{variable: "DOTNET_ROOT"},
		{variable: "DEVELOPER_DIR"},
		{variable: "SDKROOT"},
		{variable: "SSL_CERT_FILE"},
		{variable: "SSL_CERT_DIR"},
		{variable: "NODE_EXTRA_CA_CERTS"},
		{variable: "REQUESTS_CA_BUNDLE"},
		{variable: "CURL_CA_BUNDLE"},
	}
}

// settingsFiles may hold a token, and are often found inside a toolchain.
const settingsFiles = ".env .netrc .npmrc etc/npmrc .condarc .pypirc pip.conf credentials credentials.toml"

// locate returns a location's path on the host, which may not exist.
func (p *mountPlan) locate(l location) string {
	if path := p.host.Get(l.variable); path != "" || l.usual == "" || p.home == "" {
		return path
	}
	for prefix, variable := range map[string]string{
		".cache/": "XDG_CACHE_HOME", ".local/share/": "XDG_DATA_HOME", ".config/": "XDG_CONFIG_HOME",
	} {
		if rest, ok := strings.CutPrefix(l.usual, prefix); ok && p.host.Get(variable) != "" {
			return filepath.Join(p.host.Get(variable), rest)
		}
	}
	return filepath.Join(p.host.Get("HOME"), l.usual)
}

func (p *mountPlan) findToolchains() {
	for _, manager := range managers() {
		if path := p.locate(manager); p.reveal(path) {
			p.settings = append(p.settings, manager.variable+"="+path)
		}
	}
	for _, dir := range filepath.SplitList(p.host.Get("PATH")) {
		if !slices.Contains(p.path, dir) && p.revealPrograms(dir, 3) {
			p.path = append(p.path, dir)
		}
	}
	for _, program := range p.spec.Programs {
		if dir := filepath.Dir(program); filepath.Base(dir) == "bin" && filepath.Dir(dir) != p.home {
			p.revealPrograms(dir, 3)
		}
		p.reveal(program)
	}
	p.findCaches()
}

// reveal makes a toolchain's path readable, and reports whether it now is. It
// refuses one that would show the home, the repository or credentials.
func (p *mountPlan) reveal(path string) bool {
	actual, ok := p.follow(path)
	if !ok || p.visible(actual) {
		return ok
	}
	if !p.harmless(actual) {
		return false
	}
	p.read = append(p.read, actual)
	p.hideIn(actual, settingsFiles)
	return true
}

func (p *mountPlan) harmless(actual string) bool {
	shared := []string{
		"/tmp", "/var/tmp", "/run", "/home", "/Users", "/private/tmp", cmp.Or(p.home, "/"),
		filepath.Join(p.home, ".config"), filepath.Join(p.home, ".local/share"),
	}
	return !p.offLimits(actual) && !subpath.WithinAny([]string{"/proc", "/dev"}, actual) &&
		!slices.ContainsFunc(shared, func(dir string) bool { return subpath.Within(actual, dir) }) &&
		subpath.LongestAbove(p.hide, actual) <= len(p.home)
}

// revealPrograms reveals a directory of programs with the installation that it
// belongs to, and those that its links lead into, up to a depth.
func (p *mountPlan) revealPrograms(dir string, depth int) bool {
	actual, ok := p.follow(dir)
	if !ok || p.visible(actual) {
		return ok
	}
	if name := filepath.Base(actual); name == "bin" || name == "sbin" {
		p.revealInstallation(filepath.Dir(actual))
	}
	if !p.reveal(actual) {
		return false
	}
	entries, _ := os.ReadDir(actual)
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 || depth == 0 {
			continue
		}
		program, ok := p.follow(filepath.Join(actual, entry.Name()))
		if info, err := os.Stat(program); !ok || err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		if modules, _, ok := strings.Cut(program, "/node_modules/"); ok {
			p.reveal(modules + "/node_modules")
		} else if filepath.Base(filepath.Dir(program)) == "bin" {
			p.revealPrograms(filepath.Dir(program), depth-1)
		}
		p.reveal(program)
	}
	return true
}

// revealInstallation reveals what the programs in prefix/bin may need. A prefix
// such as ~/.cargo or ~/.local holds much else, so it is shown whole only when
// it is plainly one toolchain: Go, a JDK or a conda environment.
func (p *mountPlan) revealInstallation(prefix string) {
	if prefix == p.home {
		return
	}
	for _, marker := range []string{"pkg/tool", "lib/modules", "conda-meta"} {
		if _, err := os.Stat(filepath.Join(prefix, marker)); err == nil && p.reveal(prefix) {
			return
		}
	}
	for _, name := range []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"} {
		p.reveal(filepath.Join(prefix, name))
	}
}
