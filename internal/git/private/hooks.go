package private

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/stamp"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/gitdir"
)

// Git inside runs copies of the user's hooks. Where the user's own git reads the
// private directory too, they are not in its hooks folder, and nothing in its
// configuration leads to them: only the environment inside does.

// The most that is copied from a hooks folder.
const (
	maxHookFiles = 1000
	maxHookBytes = 64 << 20
)

// serverHooks never run in a worktree, and are the likeliest to hold a credential.
var serverHooks = strings.Fields(
	"pre-receive update proc-receive post-receive post-update push-to-checkout fsmonitor-watchman")

// hooksPath returns the user's core.hooksPath, with ~ expanded.
func hooksPath(entries git.Entries, env caller.Environ) string {
	var values []string
	for key, value := range entries.All {
		if key == "core.hookspath" {
			values = append(values, value)
		}
	}
	if len(values) < 2 { // the last is the runner's own
		return ""
	}
	value := values[len(values)-2]
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return filepath.Join(env.Get("HOME"), rest)
	}
	return value
}

// inTree reports whether a core.hooksPath leads to a folder of each worktree's own.
func inTree(hooksPath string) bool {
	return filepath.IsLocal(hooksPath) && hooksPath[0] != '~' && !strings.HasPrefix(path.Clean(hooksPath), ".git/")
}

// relocate makes a text name the tree wherever it named something in the checkout.
func relocate(text string, w git.Worktree) string {
	if w.Repo.Root == "" || strings.Contains(text, "\x00") {
		return text
	}
	return strings.NewReplacer(
		filepath.Join(w.Repo.CommonDir, "hooks")+"/", path.Join(w.Private, gitdir.HooksCopy)+"/",
		w.Repo.Root+"/", w.Tree+"/",
	).Replace(text)
}

// hookFile is a file of the user's hooks folder.
type hookFile struct {
	// path has no symbolic link in it.
	path string
	info fs.FileInfo
	// link is the tree's own version, for a file that lies in the checkout.
	link string
}

// hookFiles lists, by name, the files to copy from the user's hooks folder.
func hookFiles(w git.Worktree, hooksPath string) (map[string]hookFile, error) {
	dir := hooksPath
	switch {
	case dir == "":
		dir = filepath.Join(w.Repo.CommonDir, "hooks")
	case inTree(dir):
		return nil, nil
	case !filepath.IsAbs(dir):
		dir = filepath.Join(w.Repo.Root, dir)
	}
	files, size := map[string]hookFile{}, int64(0)
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err == nil && entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".git"):
			return fs.SkipDir // a shared folder of hooks is often a clone
		case err != nil, entry.IsDir(), strings.HasSuffix(name, ".sample"), slices.Contains(serverHooks, name):
			return nil
		}
		file, ok := findHook(w, filepath.Join(dir, name))
		if !ok {
			return nil
		}
		files[name], size = file, size+file.info.Size()
		if len(files) > maxHookFiles || size > maxHookBytes {
			return fmt.Errorf("%s has over %d files or %d MiB, so its hooks do not run inside",
				dir, maxHookFiles, maxHookBytes>>20)
		}
		return nil
	})
	return files, err
}

func findHook(w git.Worktree, name string) (file hookFile, ok bool) {
	actual, err := filepath.EvalSymlinks(name)
	if err != nil {
		return file, false
	}
	file.path = actual
	file.info, err = os.Stat(actual)
	if err != nil || !file.info.Mode().IsRegular() {
		return file, false
	}
	if w.Repo.Root != "" && subpath.Within(w.Repo.Root, actual) && !subpath.Within(w.Repo.CommonDir, actual) {
		own := w.Tree + strings.TrimPrefix(actual, w.Repo.Root)
		if _, err := os.Lstat(own); err == nil {
			file.link = own
		}
	}
	return file, true
}

// hooksStamp changes with the files and the settings. It is empty if there are none.
func hooksStamp(files map[string]hookFile, settings []setting, install bool) string {
	if len(files)+len(settings) == 0 {
		return ""
	}
	sum, now := sha256.New(), time.Now()
	fmt.Fprintln(sum, settings, install)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := files[name]
		fmt.Fprintln(sum, name, file.link, stamp.Text(file.info))
		if stamp.Young(file.info, now) {
			fmt.Fprintln(sum, now)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// refreshHooks keeps the copies of the user's hooks fresh. Unless it is forced,
// it calls the guest only when the user's side has changed.
func (s *sandboxSide) refreshHooks(ctx context.Context, forced bool) error {
	files, err := hookFiles(s.Worktree, s.Sources.HooksPath)
	if err != nil {
		return err
	}
	settings := s.filterSettings()
	for key, value := range s.Sources.Relocated.All {
		settings = append(settings, setting{key, value})
	}
	if len(files) > 0 && s.config.SharedView {
		settings = append(settings, setting{"core.hookspath", path.Join(s.Private, gitdir.HooksCopy)})
	}
	if s.remotes != nil && s.config.SharedView {
		settings = append(settings, helperSettings(s.Worktree, s.Sources.Remotes)...)
	}
	now := hooksStamp(files, settings, !s.config.SharedView)
	if now == s.Hooks && !forced {
		return nil
	}
	hooks := gitdir.Hooks{
		Files: map[string]gitdir.Hook{}, Install: !s.config.SharedView, Config: encodeSettings(settings),
	}
	for name, file := range files {
		hook := gitdir.Hook{Link: file.link, Executable: file.info.Mode()&0o100 != 0}
		if hook.Link == "" {
			content, err := os.ReadFile(file.path)
			if err != nil {
				return err
			}
			hook.Content = []byte(relocate(string(content), s.Worktree))
		}
		hooks.Files[name] = hook
	}
	_, err = wire.GitHooks.Call(ctx, s.config.Guest, request(s.worktree, hooks))
	if err == nil {
		s.Hooks = now
	}
	return err
}

// UsersHooks returns the core.hooksPath under which git inside runs exactly the
// user's hooks for a worktree, whatever has been done to the private directory.
func (s *Syncer) UsersHooks(ctx context.Context, rel string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.worktrees, func(p *pair) bool { return p.Rel == rel })
	if at < 0 {
		return "", fmt.Errorf("the workspace has no worktree at %s", git.Quote(rel))
	}
	p := s.worktrees[at]
	p.refreshSources(ctx)
	if inTree(p.Sources.HooksPath) {
		return p.Sources.HooksPath, nil
	}
	return path.Join(p.Private, gitdir.HooksCopy), p.sandbox.refreshHooks(ctx, true)
}

// CommandEnv has the variables that lead git to [gitdir.InsideConfig]. Most workspaces
// have nothing there, and need none.
func (s *Syncer) CommandEnv() (env []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.config
	needed := func(p *pair) bool { return len(p.Sources.Relocated)+len(p.Sources.Keyed) > 0 }
	if !c.SharedView && !slices.ContainsFunc(s.worktrees, needed) {
		return nil
	}
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace
	for i, w := range c.Worktrees {
		env = append(env,
			fmt.Sprintf("GIT_CONFIG_KEY_%d=includeIf.gitdir:%s.path", i, literal(w.Private)),
			fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, path.Join(w.Private, gitdir.InsideConfig)))
	}
	return append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", len(c.Worktrees)))
}
