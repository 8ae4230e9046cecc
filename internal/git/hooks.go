package git

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Hooks is what the user's checkout would run.
type Hooks struct {
	// inTree says that core.hooksPath names a folder of each worktree's own.
	inTree bool
	// configured says that the configuration itself defines some.
	configured bool
	dir        string
}

// CheckoutHooks reads the hooks of the checkout that the worktree was made from.
func (w Worktree) CheckoutHooks(ctx context.Context) (Hooks, error) {
	checkout, err := w.Repo.Trusted(ctx)
	if err != nil {
		return Hooks{}, err
	}
	entries, err := at(checkout.GitDir).entries(ctx)
	hooks := Hooks{dir: filepath.Join(checkout.CommonDir, "hooks")}
	hooks.configured = len(entries.Config().subsections("hook", "event")) > 0
	const key = "core.hookspath"
	dir, set := entries.overridden(key)
	if !set {
		return hooks, err
	}
	hooks.dir = Config{key: cmp.Or(dir, os.DevNull)}.UserFile(ctx, key, "")
	hooks.inTree = filepath.IsLocal(hooks.dir) && !strings.HasPrefix(filepath.Clean(hooks.dir), ".git/")
	if !filepath.IsAbs(hooks.dir) {
		hooks.dir = filepath.Join(checkout.home(), hooks.dir)
	}
	return hooks, nil
}

// MayHave reports whether a worktree can have a hook of the user's for one of the events.
func (h Hooks) MayHave(events ...string) bool {
	return h.inTree || h.configured || slices.ContainsFunc(events, h.Has)
}

// Has reports whether there is a file that git would run for an event.
func (h Hooks) Has(event string) bool {
	info, err := os.Stat(filepath.Join(h.dir, event))
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}
