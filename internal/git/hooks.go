package git

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
)

// Hooks is what the user's checkout would run.
type Hooks struct {
	// InTree is core.hooksPath, if that names a folder of the tree.
	InTree string
	// Configured says that the configuration itself defines some.
	Configured bool
	dir        string
}

// UsersHooks reads the hooks of the checkout that the worktree was made from.
func (w Worktree) UsersHooks(ctx context.Context) (Hooks, error) {
	checkout, err := w.Repo.Trusted(ctx)
	if err != nil {
		return Hooks{}, err
	}
	entries, err := at(checkout.GitDir).entries(ctx)
	hooks := Hooks{dir: filepath.Join(checkout.CommonDir, "hooks")}
	hooks.Configured = len(entries.Config().subsections("hook", "event")) > 0
	const key = "core.hookspath"
	dir, set := entries.overridden(key)
	if !set {
		return hooks, err
	}
	hooks.dir = Config{key: cmp.Or(dir, os.DevNull)}.UserFile(ctx, key, "")
	if filepath.IsLocal(hooks.dir) && !strings.HasPrefix(filepath.Clean(hooks.dir), ".git/") {
		hooks.InTree = hooks.dir
	}
	if !filepath.IsAbs(hooks.dir) {
		hooks.dir = filepath.Join(checkout.home(), hooks.dir)
	}
	return hooks, nil
}

// Has reports whether there is a file that git would run for an event.
func (h Hooks) Has(event string) bool {
	info, err := os.Stat(filepath.Join(h.dir, event))
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
