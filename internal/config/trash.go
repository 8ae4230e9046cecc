package config

import (
	"cmp"
	"time"

	"github.com/berth/berth/internal/config/tomlfile"
)

// Trash bounds the caches that removed workspaces leave for their revival.
type Trash struct {
	Keep tomlfile.Duration `toml:"keep"`
	// Budget is for those of all workspaces together.
	Budget tomlfile.Size `toml:"budget"`
}

func (t Trash) check(f tomlfile.File) error {
	return cmp.Or(
		within(f, "trash.keep", t.Keep, 0, tomlfile.Duration(10*365*24*time.Hour)),
		within(f, "trash.budget", t.Budget, 1, maxSize),
	)
}
