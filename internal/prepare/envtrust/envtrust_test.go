package envtrust

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/git"
)

func trustIn(home string) Trust {
	worktree := git.Worktree{Repo: git.Repo{Root: filepath.Join(home, "src/shop")}, Tree: "/tree"}
	return Of(caller.Environ{"HOME=" + home}, []git.Worktree{worktree})
}

func TestTrustByPrefixCoversTheTree(t *testing.T) {
	for prefix, trusted := range map[string]bool{"~/src": true, "~/src/shop": true, "~/src/sho": false, "src": false} {
		home := gittest.Dir(t)
		gittest.Write(t, home, map[string]string{
			"src/shop/.envrc": "a", "src/sho/.envrc": "b",
			".config/mise/config.toml":   "[settings]\ntrusted_config_paths = ['" + prefix + "']\n",
			".config/direnv/direnv.toml": "[whitelist]\nprefix = ['" + prefix + "']\n",
		})
		var env, files []string
		if trusted {
			env = []string{miseVariable + "=/tree"}
			files = []string{".local/share/direnv/allow/" + direnvHash("/tree/.envrc", []byte("a"))}
		}
		if got := trustIn(home); !slices.Equal(got.Env, env) ||
			!slices.Equal(slices.Collect(maps.Keys(got.Files)), files) {
			t.Errorf("%s gives %q", prefix, got)
		}
	}
}

func TestTrustInEarlierContentIsNotCarried(t *testing.T) {
	home := gittest.Dir(t)
	envrc, config := filepath.Join(home, "src/shop/.envrc"), filepath.Join(home, "src/shop/mise.toml")
	const link = ".local/state/mise/trusted-configs/shop-1"
	gittest.Write(t, home, map[string]string{
		"src/shop/.envrc": "a", "src/shop/mise.toml": "a",
		".local/share/direnv/allow/" + direnvHash(envrc, []byte("a")): envrc + "\n",
		link + ".hash": "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb", // SHA-256 of "a"
	})
	if err := os.Symlink(config, filepath.Join(home, link)); err != nil {
		t.Fatal(err)
	}
	if got := trustIn(home); len(got.Env) != 1 || len(got.Files) != 1 {
		t.Errorf("before the change: %q", got)
	}
	gittest.Write(t, home, map[string]string{"src/shop/.envrc": "b", "src/shop/mise.toml": "b"})
	if got := trustIn(home); len(got.Env)+len(got.Files) != 0 {
		t.Errorf("after the change: %q", got)
	}
}
