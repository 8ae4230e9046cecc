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
func (s *mountPlan) locate(l location) string {
	if path := s.host.Get(l.variable); path != "" || l.usual == "" || s.home == "" {
		return path
	}
	for prefix, variable := range map[string]string{
		".cache/": "XDG_CACHE_HOME", ".local/share/": "XDG_DATA_HOME", ".config/": "XDG_CONFIG_HOME",
	} {
		if rest, ok := strings.CutPrefix(l.usual, prefix); ok && s.host.Get(variable) != "" {
			return filepath.Join(s.host.Get(variable), rest)
		}
	}
	return filepath.Join(s.host.Get("HOME"), l.usual)
}

func (s *mountPlan) findToolchains() {
	for _, manager := range managers() {
		if path := s.locate(manager); s.reveal(path) {
			s.settings = append(s.settings, manager.variable+"="+path)
		}
	}
	for _, dir := range filepath.SplitList(s.host.Get("PATH")) {
		if !slices.Contains(s.path, dir) && s.revealPrograms(dir, 3) {
			s.path = append(s.path, dir)
		}
	}
	s.findCaches()
}

// reveal makes a toolchain's path readable, and reports whether it now is. It
// refuses one that would show the home, the repository or credentials.
func (s *mountPlan) reveal(path string) bool {
	actual, ok := s.follow(path)
	if !ok || s.visible(actual) {
		return ok
	}
	if !s.harmless(actual) {
		return false
	}
	s.read = append(s.read, actual)
	s.hideIn(actual, settingsFiles)
	return true
}

func (s *mountPlan) harmless(actual string) bool {
	shared := []string{
		"/tmp", "/var/tmp", "/run", "/home", "/Users", "/private/tmp", cmp.Or(s.home, "/"),
		filepath.Join(s.home, ".config"), filepath.Join(s.home, ".local/share"),
	}
	return !s.offLimits(actual) && !subpath.WithinAny([]string{"/proc", "/dev"}, actual) &&
		!slices.ContainsFunc(shared, func(dir string) bool { return subpath.Within(actual, dir) }) &&
		subpath.LongestAbove(s.hide, actual) <= len(s.home)
}

// revealPrograms reveals a directory of programs with the installation that it
// belongs to, and those that its links lead into, up to a depth.
func (s *mountPlan) revealPrograms(dir string, depth int) bool {
	actual, ok := s.follow(dir)
	if !ok || s.visible(actual) {
		return ok
	}
	if name := filepath.Base(actual); name == "bin" || name == "sbin" {
		s.revealInstallation(filepath.Dir(actual))
	}
	if !s.reveal(actual) {
		return false
	}
	entries, _ := os.ReadDir(actual)
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 || depth == 0 {
			continue
		}
		program, ok := s.follow(filepath.Join(actual, entry.Name()))
		if info, err := os.Stat(program); !ok || err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
			continue
		}
		if modules, _, ok := strings.Cut(program, "/node_modules/"); ok {
			s.reveal(modules + "/node_modules")
		} else if filepath.Base(filepath.Dir(program)) == "bin" {
			s.revealPrograms(filepath.Dir(program), depth-1)
		}
		s.reveal(program)
	}
	return true
}

// revealInstallation reveals what the programs in prefix/bin may need. A prefix
// such as ~/.cargo or ~/.local holds much else, so it is shown whole only when
// it is plainly one toolchain: Go, a JDK or a conda environment.
func (s *mountPlan) revealInstallation(prefix string) {
	if prefix == s.home {
		return
	}
	for _, marker := range []string{"pkg/tool", "lib/modules", "conda-meta"} {
		if _, err := os.Stat(filepath.Join(prefix, marker)); err == nil && s.reveal(prefix) {
			return
		}
	}
	for _, name := range []string{"lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"} {
		s.reveal(filepath.Join(prefix, name))
	}
}
