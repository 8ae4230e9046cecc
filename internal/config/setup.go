package config

import "github.com/berth/berth/internal/config/tomlfile"

// Setup is about the set-up steps of contracts.
type Setup struct {
	// CacheBudget bounds the stored outputs. Zero turns the cache off.
	CacheBudget tomlfile.Size `toml:"cache_budget"`
}

func (s Setup) check(f tomlfile.File) error {
	return offOrWithin(f, "setup.cache_budget", s.CacheBudget, 1, maxSize)
}
