// Package metrics describes a runtime, with all of its tenants, in Prometheus's text
// format. No label names a tenant, a repository or a workspace.
package metrics

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/metric"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/usage"
	"github.com/berth/berth/store"
)

// remeasure is how long the disk's use is taken to stand, since finding it out reads every directory.
const remeasure = 10 * time.Minute

// Reporter is safe for concurrent use.
type Reporter struct {
	m *workspace.Manager
	// life ends when the reporter is closed.
	life context.Context //nolint:containedctx // it bounds background work
	end  context.CancelFunc

	mu        sync.Mutex
	used      metric.Series
	measuring bool
	measured  time.Time
}

// New does no work.
func New(m *workspace.Manager) *Reporter {
	r := &Reporter{m: m}
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// Close stops a measurement, for which the manager would wait.
func (r *Reporter) Close() { r.end() }

// Write takes a writer that does not block. If the store fails, it writes all else and returns the error.
func (r *Reporter) Write(ctx context.Context, w io.Writer, tenant string) error {
	m := r.m
	sandboxes := metric.Series{}
	running := m.Sandboxes()
	for kind := range m.Providers {
		sandboxes[metric.Label("provider", kind)] = float64(running[kind])
		for _, failure := range []workspace.Failure{
			workspace.CreationFailed, workspace.StartFailed, workspace.SandboxLost, workspace.TeardownFailed,
		} {
			m.Tally.Failures.Add(failure.Labels(kind), 0)
		}
	}
	m.Tally.Failures.Add(workspace.LeaseLost.Labels(""), 0)
	m.Tally.Failures.Add(workspace.BackgroundFailed.Labels(""), 0)
	metric.WriteGauge(w, "berth_sandboxes", "Sandboxes that this server runs.", sandboxes)
	m.Tally.SandboxStarts.Write(w, "berth_sandbox_start_seconds", "How long sandboxes took to start or resume.")
	m.Tally.Creations.Write(w, "berth_workspace_creation_seconds", "How long workspaces took to make and prove.")
	m.Tally.Failures.Write(w, "berth_failures_total", "Failures of berth or of an engine.")
	r.writeSpares(w)
	r.writeFileSystems(w)

	tenants, err := m.Tenants(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(tenants, tenant) {
		tenants = append(tenants, tenant)
	}
	metric.WriteGauge(w, "berth_disk_used_bytes", "Disk space by use, as last measured.", r.diskUse(tenants))
	return r.writeWorkspaces(ctx, w, tenants)
}

func (r *Reporter) writeWorkspaces(ctx context.Context, w io.Writer, tenants []string) error {
	// Removed workspaces only accumulate, and reading them would make each scrape slower.
	states := []api.State{api.Provisioning, api.Active, api.Stopped, api.Cleaning, api.Unknown}
	all, unready := metric.Series{}, metric.Series{}
	for kind := range r.m.Providers {
		unready[metric.Label("provider", kind)] = 0
		for _, state := range states {
			all[metric.Label("provider", kind).With("state", string(state))] = 0
		}
	}
	for _, tenant := range tenants {
		records, err := r.m.Records.All(ctx, store.Query{Tenant: tenant, States: states})
		if err != nil {
			return fmt.Errorf("the workspaces cannot be counted: %w", err)
		}
		for _, record := range records {
			provider := metric.Label("provider", record.Provider)
			all[provider.With("state", string(record.State))]++
			if record.Readiness != nil && record.Readiness.Outcome != api.OutcomeReady {
				unready[provider]++
			}
		}
	}
	metric.WriteGauge(w, "berth_workspaces", "Workspaces that have not been removed, in the whole fleet.", all)
	metric.WriteGauge(w, "berth_workspaces_not_ready", "Those of them whose last proof failed.", unready)
	return nil
}

func (r *Reporter) writeSpares(w io.Writer) {
	ready, preparing := r.m.Spares.Count()
	metric.WriteGauge(w, "berth_spares", "Trees that wait for a new workspace.", metric.Series{
		metric.Label("state", "ready"): float64(ready), metric.Label("state", "preparing"): float64(preparing),
	})
	r.m.Spares.Claims.Write(w, "berth_spare_claims_total", "New workspaces that looked for a spare.")
}

func (r *Reporter) writeFileSystems(w io.Writer) {
	free, size := metric.Series{}, metric.Series{}
	for name, dir := range map[string]string{"state": r.m.State.Join(), "trees": string(r.m.Dirs.Site())} {
		var stat syscall.Statfs_t
		if syscall.Statfs(dir, &stat) == nil {
			free[metric.Label("directory", name)] = float64(stat.Bavail) * float64(stat.Bsize)
			size[metric.Label("directory", name)] = float64(stat.Blocks) * float64(stat.Bsize)
		}
	}
	metric.WriteGauge(w, "berth_disk_free_bytes", "Free space on the file system of a directory.", free)
	metric.WriteGauge(w, "berth_disk_size_bytes", "The size of the file system of a directory.", size)
}

// diskUse returns the last measurement, and starts the next if it is due.
func (r *Reporter) diskUse(tenants []string) metric.Series {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.measuring && time.Since(r.measured) > remeasure {
		r.measuring = true
		r.m.Later("measure the disk", func() error { return r.measure(tenants) })
	}
	return maps.Clone(r.used)
}

func (r *Reporter) measure(tenants []string) error {
	disk, err := usage.Measure(r.life, r.m, tenants...)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.used, r.measuring, r.measured = metric.Series{}, false, time.Now()
	if r.life.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	for _, part := range disk.Parts {
		r.used[metric.Label("use", string(part.Kind))] = float64(part.Bytes)
	}
	return nil
}
