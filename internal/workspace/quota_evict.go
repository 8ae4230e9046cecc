package workspace

import (
	"context"
	"strconv"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/quota"
	"github.com/berth/berth/internal/workspace/live"
)

const (
	diskCheckEvery = 5 * time.Second
	// diskSlack is growth that is no reason to end anything, such as a log's.
	diskSlack = 1 << 20
)

// watchDisk ends the processes of a workspace that grows while its tenant is past its quota
// of disk. It spares one that does not, where somebody may be making room. It returns when
// the sandbox has ended.
func (m *Manager) watchDisk(ws *live.Workspace) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-ws.Done()
		cancel()
	}()
	allowed := int64(-1)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(diskCheckEvery):
		}
		if !ws.Busy() {
			continue
		}
		var err error
		allowed, err = m.checkGrowth(ctx, ws, allowed)
		if err != nil && ctx.Err() == nil {
			m.Logger.Warn("background work failed", "work", "check the disk quota", "error", err)
		}
	}
}

// checkGrowth takes and returns the size up to which the workspace is spared, which is
// negative until it has been measured.
func (m *Manager) checkGrowth(ctx context.Context, ws *live.Workspace, allowed int64) (int64, error) {
	w := ws.Record()
	limit, err := quota.Get(ctx, m.Store, w.Tenant)
	if err != nil || limit.DiskBytes == 0 {
		return -1, err
	}
	now, err := m.Quota(ctx, w.Tenant)
	if err != nil {
		return allowed, err
	}
	bytes, err := m.sizeOf(ctx, w)
	switch {
	case err != nil:
		return allowed, err
	case allowed < 0 || now.Used.DiskBytes <= limit.DiskBytes:
		return bytes + diskSlack, nil
	case bytes <= allowed:
		return min(allowed, bytes+diskSlack), nil
	}
	attrs := map[string]string{
		"disk_bytes": strconv.FormatInt(limit.DiskBytes, 10), "used": strconv.FormatInt(now.Used.DiskBytes, 10),
	}
	if err := ws.Lease.Log(ctx, api.Event{Type: "quota.exceeded", Attrs: attrs}); err != nil {
		return allowed, err
	}
	return -1, ws.Processes.StopAll(ctx, api.EndQuota)
}
