package private

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/internal/git"
)

// GlobalConfig returns a ~/.gitconfig for a sandbox, with those of the user's global
// settings that hold no credential. It is for the repositories that are made inside,
// as by a test suite. It is empty if there are none.
func GlobalConfig(ctx context.Context, repo git.Repo) ([]byte, error) {
	fields, err := repo.Plain().Shared().Fields(ctx, "config", "-z", "--list", "--show-scope")
	if err != nil {
		return nil, err
	}
	var global, own git.Entries
	for pair := range slices.Chunk(fields, 2) {
		if len(pair) == 2 && (pair[0] == "global" || pair[0] == "system") {
			global = append(global, pair[1])
		} else if len(pair) == 2 {
			own = append(own, pair[1])
		}
	}
	var settings []setting
	// Someone who has an identity only in this repository still means it for its tests.
	for _, key := range []string{"user.name", "user.email"} {
		if value := cmp.Or(global.Config()[key], own.Config()[key]); value != "" {
			settings = append(settings, setting{key, value})
		}
	}
	for key, value := range global.All {
		if harmlessAnywhere(key) {
			settings = append(settings, setting{key, value})
		}
	}
	return encodeSettings(settings), nil
}

// harmlessAnywhere leaves out what describes one repository or holds an address.
func harmlessAnywhere(key string) bool {
	section, subsection, name := git.SplitKey(key)
	if slices.Contains(strings.Fields("remote branch submodule extensions lfs hook"), section) {
		return false
	}
	return allowed(section, subsection, name) || section == "advice" || key == "protocol.file.allow"
}
