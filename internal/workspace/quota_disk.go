package workspace

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/diskuse"
	"github.com/berth/berth/internal/state/quota"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

const freeDisk = "delete files, or free a removed workspace's with berth forget and berth gc"

func diskInUse(limit, used, asked int64) string {
	text := fmt.Sprintf("%s of disk, with %s in use", size(limit), size(used))
	if asked > 0 {
		text += " and " + size(asked) + " asked for"
	}
	return text
}

// measurement is the size of a workspace or, under a key with no ID, of a tenant's checkpoints and clones.
type measurement struct {
	bytes int64
	// version and token are the record's, if nobody held it. While they stay, so do its files.
	version, token int64
	// until is how long it stands otherwise.
	until time.Time
}

// remeasure keeps the time that goes into measuring at a twentieth, once there is so much
// to measure that it would be noticed.
func (m *Manager) remeasure(r store.Record, measure func() (int64, error)) (int64, error) {
	if stored, ok := m.sizes.Load(r.Key); ok {
		last := stored.(measurement)
		if last.version != 0 && last.version == r.Version && last.token == r.Lease.Token ||
			time.Now().Before(last.until) {
			return last.bytes, nil
		}
	}
	began := time.Now()
	bytes, err := measure()
	if err != nil {
		return 0, err
	}
	now := measurement{bytes: bytes}
	if took := time.Since(began); took > 50*time.Millisecond {
		now.until = began.Add(min(20*took, time.Minute))
	}
	if r.Lease.Holder.ID == "" && r.State != api.Closed { // the trash of a removed one expires
		now.version, now.token = r.Version, r.Lease.Token
	}
	m.sizes.Store(r.Key, now)
	return bytes, nil
}

// diskUsed measures what a tenant has on the server's own disk and in its store.
func (m *Manager) diskUsed(ctx context.Context, tenant string) (int64, error) {
	all, err := m.Records.All(ctx, store.Query{Tenant: tenant})
	if err != nil {
		return 0, err
	}
	total, err := m.remeasure(store.Record{Key: store.Key{Tenant: tenant}}, func() (bytes int64, _ error) {
		for blob, err := range m.Blobs.All(ctx, tenant) {
			if err != nil {
				return 0, err
			}
			bytes += blob.Stored
		}
		return bytes + diskuse.New().Take(ctx, m.Records.Clones(tenant)), ctx.Err()
	})
	if err != nil {
		return 0, err
	}
	for _, w := range all {
		bytes, err := m.sizeOf(ctx, w)
		if err != nil {
			return 0, err
		}
		total += bytes
	}
	return total, nil
}

func (m *Manager) sizeOf(ctx context.Context, w record.Workspace) (int64, error) {
	return m.remeasure(w.Record, func() (int64, error) {
		dirs := []string{m.ObjectStores(w.ID), m.Dirs.Bin(w).Path()}
		if w.State != api.Closed {
			dirs = append(dirs, string(w.Dir))
		}
		return diskuse.New().Take(ctx, dirs...), ctx.Err()
	})
}

// WithinQuota returns a reader of an upload that fails with limit once that has passed the
// tenant's room on the disk. One whose declared size does not fit is refused at once.
func (m *Manager) WithinQuota(ctx context.Context, tenant string, declared int64, upload io.Reader) (io.Reader, error) {
	limit, err := quota.Get(ctx, m.Store, tenant)
	if err != nil || limit.DiskBytes == 0 {
		return upload, err
	}
	now, err := m.Quota(ctx, tenant)
	if err != nil {
		return nil, err
	}
	used := now.Used.DiskBytes
	refusal := overQuota(tenant, diskInUse(limit.DiskBytes, used, declared)+
		"; the upload does not fit, and nothing was written", freeDisk)
	if declared > limit.DiskBytes-used {
		return nil, refusal
	}
	return &roomReader{from: upload, room: limit.DiskBytes - used, refusal: refusal}, nil
}

type roomReader struct {
	from    io.Reader
	room    int64
	refusal error
}

func (r *roomReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.room -= int64(n)
	if r.room < 0 {
		return 0, r.refusal
	}
	return n, err
}
