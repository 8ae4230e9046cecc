package config

import (
	"cmp"

	"github.com/berth/berth/internal/config/tomlfile"
)

// MaxSpares is the most spares that one repository can be asked to have.
const MaxSpares = 100

// Spares is about the trees that are prepared ahead of time.
type Spares struct {
	// Count is how many a repository in use keeps. Zero turns spares off.
	Count int `toml:"count"`
	// Budget bounds the size of all repositories' spares together.
	Budget tomlfile.Size `toml:"budget"`
}

func (s Spares) check(f tomlfile.File) error {
	return cmp.Or(within(f, "spares.count", s.Count, 0, MaxSpares), within(f, "spares.budget", s.Budget, 1, maxSize))
}
