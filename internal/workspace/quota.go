package workspace

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/quota"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// Quota says what a tenant may have, and what it has.
func (m *Manager) Quota(ctx context.Context, tenant string) (api.Quota, error) {
	limit, err := quota.Get(ctx, m.Store, tenant)
	if err != nil {
		return api.Quota{}, err
	}
	used, err := m.held(ctx, tenant, nil)
	if err != nil {
		return api.Quota{}, err
	}
	files, err := m.diskUsed(ctx, tenant)
	used.DiskBytes += files
	return api.Quota{Tenant: tenant, Quota: limit, Used: &used}, err
}

// Admit fails with limit unless the tenant's quota has room for a workspace to run: a new
// one, or one that was stopped or removed. Call settle once its record has been written,
// or will not be.
func (m *Manager) Admit(ctx context.Context, w record.Workspace) (settle func(), _ error) {
	limit, err := quota.Get(ctx, m.Store, w.Tenant)
	if w.State == api.Stopped { // it is counted already, and may have to run in order to delete files
		limit.Workspaces, limit.DiskBytes = 0, 0
	}
	if err != nil || limit == (api.Resources{}) {
		return func() {}, err
	}
	claim := quota.Claim{ID: w.ID, Name: uniqueName(w), Needs: m.needs(w), Lease: w.Lease.Token}
	if err := checkBounded(w, limit, claim.Needs); err != nil {
		return nil, err
	}
	files := int64(0)
	if limit.DiskBytes > 0 {
		files, err = m.diskUsed(ctx, w.Tenant)
		if err != nil {
			return nil, err
		}
	}
	err = quota.Take(ctx, m.Store, w.Tenant, claim, func(others []quota.Claim) error {
		total, err := m.held(ctx, w.Tenant, append(others, claim))
		if err != nil {
			return err
		}
		total.DiskBytes += files
		return checkRoom(w, limit, total, claim.Needs)
	})
	if err != nil {
		return nil, err
	}
	return func() {
		if err := quota.GiveBack(context.WithoutCancel(ctx), m.Store, w.Tenant, w.ID); err != nil {
			m.Logger.Warn("a claim on a quota stays until it lapses", "workspace", w.ID, "error", err)
		}
	}, nil
}

func uniqueName(w record.Workspace) string { return fmt.Sprintf("%+q", w.Scope+"/"+w.Name) }

// needs is what a workspace holds while it runs. Its disk is only that of a volume.
func (m *Manager) needs(w record.Workspace) api.Resources {
	cfg := m.Settings.LastValid()
	needs := api.Resources{
		Workspaces: 1, CPUs: cmp.Or(w.Limits.CPUs, cfg.Limits.CPUs),
		MemoryBytes: cmp.Or(w.Limits.MemoryBytes, int64(cfg.Limits.Memory)),
	}
	if w.Provider == "kubernetes" {
		needs.DiskBytes = int64(cfg.Kubernetes.Volume)
	}
	return needs
}

// held adds up the tenant's workspaces. A claim takes the place of its record.
func (m *Manager) held(ctx context.Context, tenant string, claims []quota.Claim) (total api.Resources, _ error) {
	all, err := m.Records.All(ctx, store.Query{Tenant: tenant, States: InUse()})
	byName := map[string]api.Resources{}
	for _, w := range all {
		needs := m.needs(w)
		if w.State == api.Stopped {
			needs.CPUs, needs.MemoryBytes = 0, 0
		}
		byName[uniqueName(w)] = needs
	}
	for _, c := range claims {
		has := byName[c.Name]
		byName[c.Name] = api.Resources{
			Workspaces: 1, CPUs: max(has.CPUs, c.Needs.CPUs), MemoryBytes: max(has.MemoryBytes, c.Needs.MemoryBytes),
			DiskBytes: max(has.DiskBytes, c.Needs.DiskBytes),
		}
	}
	for _, r := range byName {
		total.Workspaces += r.Workspaces
		total.CPUs += r.CPUs
		total.MemoryBytes += r.MemoryBytes
		total.DiskBytes += r.DiskBytes
	}
	total.CPUs = roundCPUs(total.CPUs)
	return total, err
}

// roundCPUs lets three times 0.1 fit into 0.3.
func roundCPUs(cpus float64) float64 { return math.Round(cpus*1e6) / 1e6 }

// checkBounded refuses a workspace that could take all of the machine.
func checkBounded(w record.Workspace, limit, needs api.Resources) error {
	var what, setting string
	switch {
	case limit.CPUs > 0 && needs.CPUs == 0:
		what, setting = "CPUs", "cpus"
	case limit.MemoryBytes > 0 && needs.MemoryBytes == 0:
		what, setting = "memory", "memory"
	default:
		return nil
	}
	return fault.New(fault.Limit, "the tenant %s has a quota of %s, and %s has no limit on that; it was not started",
		w.Tenant, what, w.Name).
		WithHint("choose one with berth new --%s, or have the operator set limits.%[1]s in config.toml", setting)
}

// checkEnforced refuses a sandbox that lacks limits which were chosen, or which a quota counts on.
func (m *Manager) checkEnforced(ctx context.Context, w record.Workspace, instance provider.Instance) error {
	if !slices.Contains(instance.Lacks, provider.ResourceLimits) {
		return nil
	}
	which, without := "that were chosen for it", "choose no limits, and set no bound on them under [tasks]"
	if w.Limits == (api.Limits{}) {
		limit, err := quota.Get(ctx, m.Store, w.Tenant)
		if err != nil || limit.CPUs == 0 && limit.MemoryBytes == 0 {
			return err
		}
		which, without = "that its tenant's quota counts on", "set no quota of CPUs or memory"
	}
	remedy := "use a provider that enforces them"
	switch w.Provider {
	case "local":
		remedy = "see resource_limits in berth doctor"
	case "docker":
		remedy = "give the engine the controllers that docker info warns of"
	case "kubernetes":
		remedy = "leave out the limit on processes, which only the kubelet can set"
	}
	return fault.New(fault.SandboxUnavailable,
		"%s was not started, because the %s provider cannot enforce all of the limits %s",
		w.Name, w.Provider, which).WithHint("%s; or %s", remedy, without)
}

func checkRoom(w record.Workspace, limit, total, needs api.Resources) error {
	const stopOne = "stop or remove another workspace"
	over := func(text, wayOut string) error {
		return overQuota(w.Tenant, text+"; "+w.Name+" was not started", wayOut)
	}
	switch {
	case limit.Workspaces > 0 && total.Workspaces > limit.Workspaces:
		return over(english.Plural(limit.Workspaces, "workspace", "")+", which is used up", "remove one with berth rm")
	case limit.CPUs > 0 && total.CPUs > limit.CPUs:
		return over(fmt.Sprintf("%g CPUs, with %g in use and %g asked for",
			limit.CPUs, roundCPUs(total.CPUs-needs.CPUs), needs.CPUs), stopOne)
	case limit.MemoryBytes > 0 && total.MemoryBytes > limit.MemoryBytes:
		return over(fmt.Sprintf("%s of memory, with %s in use and %s asked for",
			size(limit.MemoryBytes), size(total.MemoryBytes-needs.MemoryBytes), size(needs.MemoryBytes)), stopOne)
	case limit.DiskBytes > 0 && total.DiskBytes > limit.DiskBytes:
		return over(diskInUse(limit.DiskBytes, total.DiskBytes-needs.DiskBytes, needs.DiskBytes), freeDisk)
	}
	return nil
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func overQuota(tenant, text, wayOut string) error {
	return fault.New(fault.Limit, "the tenant %s has a quota of %s", tenant, text).
		WithHint("%s, or ask for a larger quota; berth quota show lists it", wayOut)
}
