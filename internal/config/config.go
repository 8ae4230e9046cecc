// Package config finds berth's home and reads the operator's config.toml.
//
// A section is a struct with a check method, and has one line each in [Config],
// [Default] and Config.check.
package config

import (
	"cmp"
	"time"

	"github.com/berth/berth/internal/config/tomlfile"
	"github.com/berth/berth/provider"
)

// Config is what the operator has decided. docs/configuration.md describes it.
type Config struct {
	// Provider is the one that a workspace gets unless it asks for another.
	Provider    string      `toml:"provider"`
	Limits      Limits      `toml:"limits"`
	Tasks       Tasks       `toml:"tasks"`
	Checkpoints Checkpoints `toml:"checkpoints"`
	Roots       Roots       `toml:"roots"`
	Sandbox     Sandbox     `toml:"sandbox"`
	Network     Network     `toml:"network"`
	URLs        URLs        `toml:"urls"`
	Secrets     Secrets     `toml:"secrets"`
	Rules       Rules       `toml:"rules"`
	Profile     Profile     `toml:"profile"`
	Run         Run         `toml:"run"`
	Notify      Notify      `toml:"notify"`
	Setup       Setup       `toml:"setup"`
	Spares      Spares      `toml:"spares"`
	Trash       Trash       `toml:"trash"`
	Agents      Agents      `toml:"agents"`
	Daemon      Daemon      `toml:"daemon"`
	Container   Container   `toml:"container"`
	Docker      Docker      `toml:"docker"`
	Kubernetes  Kubernetes  `toml:"kubernetes"`
	E2B         E2B         `toml:"e2b"`
}

const (
	second = tomlfile.Duration(time.Second)
	hour   = tomlfile.Duration(time.Hour)
	day    = 24 * hour
)

// Default is the configuration of an empty file.
func Default() Config {
	return Config{
		Provider: provider.Local,
		Limits: Limits{
			Repositories: MaxRepositories, Workspaces: 1000, RecordBytes: 1 << 20, CleanupOperations: 256,
			Output: 64 << 20,
		},
		Setup:       Setup{CacheBudget: 5 << 30},
		Spares:      Spares{Count: 1, Budget: 10 << 30},
		Trash:       Trash{Keep: 7 * day, Budget: 10 << 30},
		Checkpoints: Checkpoints{MaxFileSize: 100 << 20, WorkspaceBudget: 2 << 30, TotalBudget: 20 << 30, Watch: true},
		Agents:      Agents{MaxDepth: 2, MaxChildren: 8, MaxQueue: 8, MaxMessage: 128 << 10, Idle: hour},
		Daemon:      Daemon{Idle: tomlfile.Duration(10 * time.Minute), LeaseTTL: 30 * second, GCInterval: hour},
	}
}

func parse(f tomlfile.File) (Config, error) {
	c := Default()
	if err := f.Decode(&c); err != nil {
		return Config{}, err
	}
	if err := c.check(f); err != nil {
		return Config{}, err
	}
	return c, nil
}

func (c Config) check(f tomlfile.File) error {
	if c.Provider == "" {
		return f.Invalid("provider", "provider is empty").WithHint(`name one, such as "local", or remove the line`)
	}
	return cmp.Or(
		c.Limits.check(f),
		c.Tasks.check(f),
		c.Checkpoints.check(f),
		c.Setup.check(f),
		c.Spares.check(f),
		c.Trash.check(f),
		c.Roots.check(f),
		c.Sandbox.check(f),
		c.Network.check(f),
		c.URLs.check(f),
		c.Secrets.check(f),
		c.Rules.check(f),
		c.Profile.check(f),
		c.Run.check(f),
		c.Notify.check(f),
		c.Agents.check(f, c.Run),
		c.Daemon.check(f),
		c.Container.check(f),
		c.Docker.check(f),
		c.Kubernetes.check(f),
		c.E2B.check(f),
	)
}

// Daemon times the daemon and its leases.
type Daemon struct {
	// Idle is how long it stays with no process and no client.
	Idle tomlfile.Duration `toml:"idle"`
	// LeaseTTL is how long a silent owner keeps its workspaces.
	LeaseTTL tomlfile.Duration `toml:"lease_ttl"`
	// GCInterval is how often berth serve collects garbage. Zero turns that off.
	GCInterval tomlfile.Duration `toml:"gc_interval"`
}

func (d Daemon) check(f tomlfile.File) error {
	return cmp.Or(
		within(f, "daemon.idle", d.Idle, second/10, 365*day),
		within(f, "daemon.lease_ttl", d.LeaseTTL, second, hour),
		offOrWithin(f, "daemon.gc_interval", d.GCInterval, second, 365*day),
	)
}

func within[T cmp.Ordered](f tomlfile.File, key string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return f.Invalid(key, "%s cannot be %v", key, value).WithHint("choose a value from %v to %v", least, most)
}

// offOrWithin also accepts zero, which turns a limit off.
func offOrWithin[T ~int64 | ~float64](f tomlfile.File, key string, value, least, most T) error {
	if value == 0 {
		return nil
	}
	return within(f, key, value, least, most)
}
