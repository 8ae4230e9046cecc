package scan

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// cacheTag and its signature are from the Cache Directory Tagging Specification.
	cacheTag       = "CACHEDIR.TAG"
	cacheSignature = "Signature: 8a477f597d28d172789f06886806bc55"

	venvMarker  = "pyvenv.cfg"
	bytecodeDir = "__pycache__"
	nodeModules = "node_modules"
)

// installMarkers are what npm, pnpm and the two kinds of Yarn write into
// node_modules at the end of each install.
var installMarkers = []string{".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml"}

// buildFolder is the folders that a tool writes beside one of its manifests.
type buildFolder struct{ names, manifests []string }

var buildFolders = []buildFolder{
	{[]string{nodeModules, ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"}, []string{"package.json"}},
	{[]string{"target"}, []string{"Cargo.toml", "pom.xml", "build.sbt"}},
	{[]string{".gradle"}, []string{"build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"}},
	{[]string{".tox"}, []string{"tox.ini", "tox.toml", "pyproject.toml", "setup.cfg"}},
	{[]string{".nox"}, []string{"noxfile.py"}},
}

// builtFrom names the folders that a file beside them proves to be caches.
func builtFrom(manifest string) []string {
	for _, b := range buildFolders {
		if slices.Contains(b.manifests, manifest) {
			return b.names
		}
	}
	return nil
}

// manifestsOf reverses builtFrom.
func manifestsOf(folder string) []string {
	for _, b := range buildFolders {
		if slices.Contains(b.names, folder) {
			return b.manifests
		}
	}
	return nil
}

// given reports whether berth itself put a directory there.
func (o Options) given(path string) bool {
	matches := func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) }
	return slices.Contains(o.Carried, path) || slices.ContainsFunc(o.Rebuildable, matches)
}

// MayBeCache reports whether a directory's path alone could make it a cache.
func (o Options) MayBeCache(path string) bool {
	return baseName(path) == bytecodeDir || manifestsOf(baseName(path)) != nil || o.given(path)
}

// mayBeCache is true wherever isCache is, and looks at no file.
func (s *Scanner) mayBeCache(path string, names []string) bool {
	marked := slices.Contains(names, cacheTag) || slices.Contains(names, venvMarker)
	return marked || s.options.MayBeCache(path)
}

// isCache reports whether there is proof that a tool made an open directory, and
// can make it again. A name is no proof.
func (s *Scanner) isCache(f folder, path string, names []string) bool {
	has := func(name string) bool { return slices.Contains(names, name) }
	beside := func(manifest string) bool {
		_, err := f.lstat("../" + manifest)
		return err == nil
	}
	switch name := baseName(path); {
	case s.options.Whole || !s.mayBeCache(path, names):
		return false
	case s.options.given(path), has(venvMarker), has(cacheTag) && f.isTagged():
		return true
	case name == bytecodeDir:
		return !slices.ContainsFunc(names, func(file string) bool { return !isBytecode(file) })
	case name == nodeModules && slices.ContainsFunc(installMarkers, has):
		return true
	default:
		return slices.ContainsFunc(manifestsOf(name), beside)
	}
}

// isBytecode also covers the name that Python gives a file while it writes it.
func isBytecode(name string) bool {
	return strings.HasSuffix(strings.TrimRight(name, ".0123456789"), ".pyc")
}

func (f folder) isTagged() bool {
	head, _ := f.readPath(cacheTag, int64(len(cacheSignature)))
	return string(head) == cacheSignature
}

// InstalledAt returns when packages were last installed in a virtualenv or a
// node_modules, given by its absolute path. It is zero for any other directory.
func InstalledAt(dir string) (latest time.Time) {
	look := func(name string) {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.ModTime().After(latest) {
			latest = info.ModTime()
		}
	}
	switch filepath.Base(dir) {
	case bytecodeDir:
	case nodeModules:
		for _, marker := range installMarkers {
			look(marker)
		}
		if latest.IsZero() {
			look(".")
		}
	default:
		look(venvMarker)
		if !latest.IsZero() {
			pythons, _ := os.ReadDir(filepath.Join(dir, "lib"))
			for _, python := range pythons {
				look(filepath.Join("lib", python.Name(), "site-packages"))
			}
		}
	}
	return latest
}
