package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config/tomlfile"
)

// Roots restrict where berth works. An empty list restricts nothing.
type Roots struct {
	Repositories []string `toml:"repositories"`
	Trees        []string `toml:"trees"`
}

func (r Roots) check(f tomlfile.File) error {
	return cmp.Or(checkPaths(f, "roots.repositories", r.Repositories), checkPaths(f, "roots.trees", r.Trees))
}

func checkPaths(f tomlfile.File, key string, paths []string) error {
	for i, path := range paths {
		if !filepath.IsAbs(path) && !inHome(path) {
			return f.Invalid(fmt.Sprintf("%s.%d", key, i), "%s has the relative path %q", key, path).
				WithHint("start it with / or ~/")
		}
	}
	return nil
}

// AdmitRepository fails with path_escape unless a repository lies in an
// approved root, once the links of both are resolved.
func (r Roots) AdmitRepository(env caller.Environ, path string) error {
	return admit(env, "roots.repositories", r.Repositories, path)
}

// AdmitTree is [Roots.AdmitRepository] for a tree, which need not exist yet.
func (r Roots) AdmitTree(env caller.Environ, path string) error {
	return admit(env, "roots.trees", r.Trees, path)
}

func admit(env caller.Environ, key string, roots []string, path string) error {
	if len(roots) == 0 {
		return nil
	}
	path, err := Resolve(env, path)
	if err != nil {
		return err
	}
	for _, root := range roots {
		// A root that cannot be resolved admits nothing, and spoils no other.
		if root, err := Resolve(env, root); err == nil && subpath.Within(root, path) {
			return nil
		}
	}
	return fault.New(fault.PathEscape, "%s is outside the approved roots (%s)", path, strings.Join(roots, ", ")).
		WithHint("use a path inside one of them, or add it to %s in config.toml", key)
}
