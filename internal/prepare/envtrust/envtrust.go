// Package envtrust tells mise and direnv in a sandbox what the user has trusted in
// the checkout. Both remember trust by path, so a workspace would have none. It
// reads only the user's side, and never adds to what the user's own tools trust.
package envtrust

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
)

// Trust is what a sandbox needs.
type Trust struct {
	// Env is for its commands.
	Env []string
	// Files are for its home, by name.
	Files map[string][]byte
}

const miseVariable = "MISE_TRUSTED_CONFIG_PATHS"

// Of returns the user's trust in the worktrees' checkouts, moved to their trees.
func Of(env caller.Environ, worktrees []git.Worktree) Trust {
	trust := Trust{Files: map[string][]byte{}}
	var mise []string
	for _, w := range worktrees {
		if w.Repo.Root == "" {
			continue
		}
		inTree := func(path string) string {
			if subpath.Within(w.Tree, path) { // an adopted tree may lie in its checkout
				return path
			}
			return w.Tree + strings.TrimPrefix(path, w.Repo.Root)
		}
		for _, path := range trustedByMise(env, w.Repo.Root) {
			mise = append(mise, inTree(path))
		}
		for path, content := range allowedByDirenv(env, w.Repo.Root) {
			name := filepath.Join(".local/share/direnv/allow", direnvHash(inTree(path), content))
			trust.Files[name] = []byte(inTree(path) + "\n")
		}
	}
	mise = slices.DeleteFunc(mise, func(path string) bool { return strings.Contains(path, ":") })
	if len(mise) > 0 {
		trust.Env = []string{miseVariable + "=" + strings.Join(mise, ":")}
	}
	return trust
}

// toolDir is a tool's folder in one of the user's XDG directories.
func toolDir(env caller.Environ, variable, usual, tool string) string {
	return filepath.Join(cmp.Or(env.Get(variable), filepath.Join("/", env.Get("HOME"), usual)), tool)
}

// actual resolves a path of the user's settings, and is empty if it leads nowhere.
func actual(env caller.Environ, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = env.Get("HOME") + path[1:]
	}
	if !filepath.IsAbs(path) {
		return ""
	}
	path, _ = filepath.EvalSymlinks(path)
	return path
}

// readConfig reads a small regular file, and so never waits for a FIFO.
func readConfig(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil, cmp.Or(err, os.ErrInvalid)
	}
	return os.ReadFile(path)
}

// trustedByMise lists paths in a checkout. Each stands for all that is beneath it.
func trustedByMise(env caller.Environ, root string) (paths []string) {
	var config struct {
		Settings struct {
			Paths []string `toml:"trusted_config_paths"`
		}
	}
	text, _ := os.ReadFile(filepath.Join(toolDir(env, "XDG_CONFIG_HOME", ".config", "mise"), "config.toml"))
	_ = toml.Unmarshal(text, &config) // mise cannot use a broken file either
	for _, path := range slices.Concat(config.Settings.Paths, filepath.SplitList(env.Get(miseVariable))) {
		switch path = actual(env, path); {
		case path == "":
		case subpath.Within(path, root):
			paths = append(paths, root)
		case subpath.Within(root, path):
			paths = append(paths, path)
		}
	}
	state := cmp.Or(env.Get("MISE_STATE_DIR"), toolDir(env, "XDG_STATE_HOME", ".local/state", "mise"))
	links, _ := os.ReadDir(filepath.Join(state, "trusted-configs"))
	for _, entry := range links {
		link := filepath.Join(state, "trusted-configs", entry.Name())
		if path, err := os.Readlink(link); err == nil && subpath.Within(root, path) && !outdated(link, path) {
			paths = append(paths, miseConfigs(path)...)
		}
	}
	return paths
}

// outdated reports whether mise's paranoid mode has trusted other content than a file's.
func outdated(link, path string) bool {
	hash, err := os.ReadFile(link + ".hash")
	if err != nil {
		return false
	}
	content, _ := readConfig(path)
	return strings.TrimSpace(string(hash)) != fmt.Sprintf("%x", sha256.Sum256(content))
}

// miseConfigs lists a trusted folder's own files, since mise trust does not reach
// into its subfolders.
func miseConfigs(path string) (configs []string) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return []string{path}
	}
	for _, dir := range []string{path, filepath.Join(path, ".config")} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name := strings.TrimPrefix(entry.Name(), ".")
			if name == "mise" || name == "mise-tasks" || name == "tool-versions" || strings.HasPrefix(name, "mise.") {
				configs = append(configs, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return configs
}

// allowedByDirenv returns the content of each file in a checkout that direnv would load.
func allowedByDirenv(env caller.Environ, root string) map[string][]byte {
	allowed := map[string][]byte{}
	dir := filepath.Join(toolDir(env, "XDG_DATA_HOME", ".local/share", "direnv"), "allow")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		line, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		named := strings.TrimSuffix(string(line), "\n")
		path := filepath.Join(actual(env, filepath.Dir(named)), filepath.Base(named))
		if !subpath.Within(root, path) {
			continue
		}
		if content, err := readConfig(path); err == nil && direnvHash(named, content) == entry.Name() {
			allowed[path] = content
		}
	}
	top := filepath.Join(root, ".envrc")
	if content, err := readConfig(top); err == nil && whitelisted(env, top) {
		allowed[top] = content
	}
	return allowed
}

func direnvHash(path string, content []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(path+"\n"), content...)))
}

// whitelisted follows direnv.toml(1).
func whitelisted(env caller.Environ, path string) bool {
	var config struct {
		Whitelist struct{ Prefix, Exact []string }
	}
	text, _ := os.ReadFile(filepath.Join(toolDir(env, "XDG_CONFIG_HOME", ".config", "direnv"), "direnv.toml"))
	_ = toml.Unmarshal(text, &config) // direnv cannot use a broken file either
	above := func(dir string) bool { return actual(env, dir) != "" && subpath.Within(actual(env, dir), path) }
	same := func(name string) bool { return actual(env, name) == path || actual(env, name) == filepath.Dir(path) }
	return slices.ContainsFunc(config.Whitelist.Prefix, above) || slices.ContainsFunc(config.Whitelist.Exact, same)
}
