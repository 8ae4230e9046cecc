// Package usage measures the disk space that berth takes. It starts no sandbox,
// takes no lease and follows no link.
package usage

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// Measure names only the tenant's workspaces. Those of others count as other.
func Measure(ctx context.Context, m *workspace.Manager, tenant string) (api.DiskUsage, error) {
	all, err := m.Records.All(ctx, store.Query{Tenant: tenant})
	if err != nil {
		return api.DiskUsage{}, err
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
	disk := meter{done: map[string]bool{}, linked: map[inode]bool{}}
	for _, w := range all {
		if w.State != api.Closed {
			share(&trees, w, disk.take(ctx, w.Dir.Work(), w.Dir.Git(), w.Dir.Host()))
			share(&caches, w, disk.take(ctx, string(w.Dir)))
			if !m.Capabilities(w).SharedFiles {
				usage.Uncounted = append(usage.Uncounted, w.Name)
			}
		}
		share(&checkpoints, w, disk.take(ctx, m.ObjectStores(w.ID)))
		share(&trash, w, disk.take(ctx, m.Dirs.Bin(w).Path()))
	}
	spares.Bytes = disk.take(ctx, m.Spares.Dirs()...)
	caches.Bytes += disk.take(ctx, m.State.Join("setup"))
	saved := disk.take(ctx, m.State.Join("blobs"))
	if saved == 0 { // the content is in a store of the operator's
		for blob, err := range m.Blobs.All(ctx, tenant) {
			if err != nil {
				return usage, err
			}
			saved += blob.Stored
		}
	}
	checkpoints.Bytes += saved
	for _, site := range m.State.Sites() {
		trash.Bytes += disk.take(ctx, site.Trash())
		other.Bytes += disk.take(ctx, string(site))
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
		s.Repo = w.Repos[0].ID
	}
	part.Bytes, part.Workspaces = part.Bytes+bytes, append(part.Workspaces, s)
}

type inode struct{ device, number uint64 }

// meter counts nothing twice: no directory that it has been given, and no file
// that has several links.
type meter struct {
	done   map[string]bool
	linked map[inode]bool
}

// take returns the bytes in some directories. It passes over what it cannot read,
// since workspaces go on changing.
func (m meter) take(ctx context.Context, dirs ...string) (bytes int64) {
	const blockSize = 512 // of st_blocks, whatever the file system
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			continue
		}
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || m.done[path] {
				return cmp.Or(ctx.Err(), fs.SkipDir)
			}
			if info, err := entry.Info(); err == nil {
				stat := info.Sys().(*syscall.Stat_t)
				id := inode{uint64(stat.Dev), stat.Ino} //nolint:unconvert // its type differs between platforms
				if !m.linked[id] {
					bytes += stat.Blocks * blockSize
				}
				if stat.Nlink > 1 && !entry.IsDir() {
					m.linked[id] = true
				}
			}
			return ctx.Err()
		})
		m.done[dir] = true
	}
	return bytes
}
