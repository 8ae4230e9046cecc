package git

import (
	"path/filepath"
	"testing"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestOnlyConfigurationThatAllWorktreesShareIsRemembered(t *testing.T) {
	t.Parallel()
	root := gittest.New(t, map[string]string{"a": "a"})
	gittest.Git(t, root, "worktree", "add", "-q", "-b", "side", filepath.Join(gittest.Dir(t), "side"))
	plain := caller.WithEnv(t.Context(), gittest.Env())
	repo, err := Discover(plain, root)
	if err != nil {
		t.Fatal(err)
	}
	ctx, forget := CacheConfig(plain)
	expect := func(gitDir, want string) {
		t.Helper()
		if entries, err := repo.ConfigAt(ctx, gitDir); err != nil || entries.Config()["some.key"] != want {
			t.Errorf("got %q, %v; want %q", entries.Config()["some.key"], err, want)
		}
	}
	side := filepath.Join(repo.CommonDir, "worktrees", "side")
	expect(repo.GitDir, "")
	gittest.Git(t, root, "config", "some.key", "later")
	expect(side, "")
	forget()
	expect(side, "later")

	gittest.Write(t, root, map[string]string{".git/extra": "[some]\nkey = side\n"})
	gittest.Git(t, root, "config", "includeIf.onbranch:side.path", "extra")
	ctx, forget = CacheConfig(plain)
	defer forget()
	expect(repo.GitDir, "later")
	expect(side, "side")
}
