package config

import (
	"cmp"

	"github.com/berth/berth/internal/config/tomlfile"
)

// MaxRepositories is the most repositories that a workspace can span.
const MaxRepositories = 16

const maxSize tomlfile.Size = 1 << 50

// The limits that a sandbox can have.
const (
	minProcesses, maxProcesses = 16, 1 << 22
	minCPUs, maxCPUs           = 0.01, 4096
	minMemory                  = 16 << 20
)

// Limits bound what workspaces may use.
type Limits struct {
	// Repositories is per workspace, and Workspaces per tenant.
	Repositories int `toml:"repositories"`
	Workspaces   int `toml:"workspaces"`
	// RecordBytes bounds a workspace's record with its artifact references.
	RecordBytes tomlfile.Size `toml:"record_bytes"`
	// CleanupOperations bounds the work of one garbage collection.
	CleanupOperations int `toml:"cleanup_operations"`
	// Output bounds what is kept of the output of one workspace's processes.
	Output tomlfile.Size `toml:"output"`

	// The rest are per workspace, and zero means no limit.
	Lifetime  tomlfile.Duration `toml:"lifetime"`
	Processes int64             `toml:"processes"`
	Memory    tomlfile.Size     `toml:"memory"`
	CPUs      float64           `toml:"cpus"`
}

func (l Limits) check(f tomlfile.File) error {
	return cmp.Or(
		within(f, "limits.repositories", l.Repositories, 1, MaxRepositories),
		within(f, "limits.workspaces", l.Workspaces, 1, 100_000),
		within(f, "limits.record_bytes", l.RecordBytes, 1<<10, 16<<20),
		within(f, "limits.cleanup_operations", l.CleanupOperations, 1, 10_000),
		within(f, "limits.output", l.Output, 1<<20, 4<<30),
		offOrWithin(f, "limits.processes", l.Processes, minProcesses, maxProcesses),
		offOrWithin(f, "limits.memory", l.Memory, minMemory, maxSize),
		offOrWithin(f, "limits.cpus", l.CPUs, minCPUs, maxCPUs),
	)
}

// Checkpoints bounds what checkpoints store.
type Checkpoints struct {
	// MaxFileSize is the size above which a file is skipped.
	MaxFileSize tomlfile.Size `toml:"max_file_size"`
	// The budgets are of stored bytes, after compression.
	WorkspaceBudget tomlfile.Size `toml:"workspace_budget"`
	TotalBudget     tomlfile.Size `toml:"total_budget"`
	// Watch lets a file watcher shorten scans.
	Watch bool `toml:"watch"`
}

func (c Checkpoints) check(f tomlfile.File) error {
	return cmp.Or(
		within(f, "checkpoints.max_file_size", c.MaxFileSize, 1, maxSize),
		within(f, "checkpoints.workspace_budget", c.WorkspaceBudget, 1, maxSize),
		within(f, "checkpoints.total_budget", c.TotalBudget, 1, maxSize),
	)
}

// Setup is about the set-up steps of contracts.
type Setup struct {
	// CacheBudget bounds the stored outputs. Zero turns the cache off.
	CacheBudget tomlfile.Size `toml:"cache_budget"`
}

func (s Setup) check(f tomlfile.File) error {
	return offOrWithin(f, "setup.cache_budget", s.CacheBudget, 1, maxSize)
}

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

// Trash bounds the caches that removed workspaces leave for their revival.
type Trash struct {
	Keep tomlfile.Duration `toml:"keep"`
	// Budget is for those of all workspaces together.
	Budget tomlfile.Size `toml:"budget"`
}

func (t Trash) check(f tomlfile.File) error {
	return cmp.Or(
		within(f, "trash.keep", t.Keep, 0, 10*365*day),
		within(f, "trash.budget", t.Budget, 1, maxSize),
	)
}
