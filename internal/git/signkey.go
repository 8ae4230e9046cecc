package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth/berth/internal/base/caller"
)

// SigningKeys returns where the user's private keys for signing are, as far as the
// configuration and the environment tell. The paths need not exist.
func (r Repo) SigningKeys(ctx context.Context) (paths []string) {
	if home := caller.Env(ctx).Get("GNUPGHOME"); filepath.IsAbs(home) {
		paths = append(paths, filepath.Join(home, "private-keys-v1.d"), filepath.Join(home, "secring.gpg"))
	}
	entries, _ := r.ConfigAt(ctx, r.GitDir) // a repository that is gone names no key
	// Given a public key, ssh-keygen looks for the private one beside it.
	key := strings.TrimSuffix(entries.Config().UserFile(ctx, "user.signingkey", ""), ".pub")
	if info, err := os.Stat(key); err == nil && filepath.IsAbs(key) && info.Mode().IsRegular() {
		paths = append(paths, key)
	}
	return paths
}
