// Package usage measures the disk space that berth takes. It starts no sandbox,
// takes no lease and follows no link.
package usage

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/diskuse"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// Measure names only the tenants' workspaces. Those of others count as other.
func Measure(ctx context.Context, m *workspace.Manager, tenants ...string) (api.DiskUsage, error) {
	var all []record.Workspace
	for _, tenant := range tenants {
		own, err := m.Records.All(ctx, store.Query{Tenant: tenant})
		if err != nil {
			return api.DiskUsage{}, err
		}
		all = append(all, own...)
	}
	var (
		usage       api.DiskUsage
		trees       = api.DiskPart{Kind: api.DiskTrees, Frees: "berth rm NAME, or berth rm --merged"}
		spares      = api.DiskPart{Kind: api.DiskSpares, Frees: "berth warm --count 0, in each repository"}
		checkpoints = api.DiskPart{Kind: api.DiskCheckpoints, Frees: "berth gc; for a removed one, berth forget NAME"}
		caches      = api.DiskPart{Kind: api.DiskCaches, Frees: "berth rm NAME; a lower setup.cache_budget"}
		trash       = api.DiskPart{Kind: api.DiskTrash, Frees: "berth forget NAME; berth gc, after trash.keep"}
		other       = api.DiskPart{Kind: api.DiskOther, Frees: "berth gc, for old events and leftovers"}
	)
	disk := diskuse.New()
	for _, w := range all {
		if w.State != api.Closed {
			share(&trees, w, disk.Take(ctx, w.Dir.Work(), w.Dir.Git(), w.Dir.Host()))
			share(&caches, w, disk.Take(ctx, string(w.Dir)))
			if !m.Capabilities(w).SharedFiles {
				usage.Uncounted = append(usage.Uncounted, w.Name)
			}
		}
		share(&checkpoints, w, disk.Take(ctx, m.ObjectStores(w.ID)))
		share(&trash, w, disk.Take(ctx, m.Dirs.Bin(w).Path()))
	}
	spares.Bytes = disk.Take(ctx, m.Spares.Dirs()...)
	caches.Bytes += disk.Take(ctx, m.State.Join("setup"))
	saved := disk.Take(ctx, m.State.Join("blobs"))
	if saved == 0 { // the content is in a store of the operator's
		for _, tenant := range tenants {
			for blob, err := range m.Blobs.All(ctx, tenant) {
				if err != nil {
					return usage, err
				}
				saved += blob.Stored
			}
		}
	}
	checkpoints.Bytes += saved
	for _, site := range m.State.Sites() {
		trash.Bytes += disk.Take(ctx, site.Trash())
		other.Bytes += disk.Take(ctx, string(site))
	}
	for _, part := range []api.DiskPart{trees, spares, checkpoints, caches, trash, other} {
		part.Workspaces = append([]api.DiskShare{}, part.Workspaces...)
		slices.SortStableFunc(part.Workspaces, func(a, b api.DiskShare) int { return cmp.Compare(b.Bytes, a.Bytes) })
		usage.Bytes, usage.Parts = usage.Bytes+part.Bytes, append(usage.Parts, part)
	}
	return usage, ctx.Err()
}

func share(part *api.DiskPart, w record.Workspace, bytes int64) {
	if bytes == 0 {
		return
	}
	s := api.DiskShare{Name: w.Name, ID: w.ID, Removed: w.State == api.Closed, Bytes: bytes}
	if len(w.Repos) > 0 {
		s.Repo = w.First().ID
	}
	part.Bytes, part.Workspaces = part.Bytes+bytes, append(part.Workspaces, s)
}
