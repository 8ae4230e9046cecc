package live

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/provider"
)

// signingKeys are to be hidden wherever they lie, as in /opt or in a folder that was
// granted. A key that was granted by its own name is not, nor is one in ~/.ssh or
// ~/.gnupg, which are hidden unless they are named.
func (ws *Workspace) signingKeys(ctx context.Context, spec provider.Spec) (hidden []string) {
	home, _ := filepath.EvalSymlinks(caller.Environ(spec.HostEnv).Get("HOME"))
	usual := []string{filepath.Join(home, ".ssh"), filepath.Join(home, ".gnupg")}
	for _, r := range ws.Record().Repos {
		for _, key := range r.Git.SigningKeys(ctx) {
			key, err := filepath.EvalSymlinks(key)
			named := slices.Contains(spec.Read, key) || slices.Contains(spec.Write, key)
			if err == nil && !named && !subpath.WithinAny(usual, key) {
				hidden = append(hidden, key)
			}
		}
	}
	return hidden
}
