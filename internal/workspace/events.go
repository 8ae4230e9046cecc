package workspace

import (
	"context"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

const (
	// KeepEvents is how long the log is kept.
	KeepEvents = 90 * 24 * time.Hour
	pruneEvery = 24 * time.Hour
)

// Log adds to a workspace's event log, and starts nothing. An event whose id is
// there already is skipped. Do not call it while holding the workspace's slot.
func (m *Manager) Log(ctx context.Context, key store.Key, events ...api.Event) error {
	return m.withLease(ctx, key, func(l *lease.Lease) error { return l.Log(ctx, events...) })
}

// Update changes a workspace's record and logs events, as [Manager.Log] does.
func (m *Manager) Update(
	ctx context.Context, key store.Key, change func(*record.Workspace), events ...api.Event,
) error {
	return m.withLease(ctx, key, func(l *lease.Lease) error { return l.Update(ctx, change, events...) })
}

func (m *Manager) withLease(ctx context.Context, key store.Key, write func(*lease.Lease) error) error {
	if ws := m.Live(key); ws != nil {
		err := write(ws.Lease)
		if !fault.Is(err, fault.Fenced) { // else it was stopped meanwhile
			return err
		}
	}
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return err
	}
	defer s.Leave()
	return write(s.Lease)
}

// RecordLost logs the processes that died with a workspace's last owner, without
// waiting for its next use. It returns the fencing token up to which all are logged;
// given that back, it searches the log again only if there has been another owner.
func (m *Manager) RecordLost(ctx context.Context, key store.Key, checked int64) (int64, error) {
	if m.Live(key) != nil {
		return checked, nil
	}
	r, err := m.Store.Get(ctx, key)
	if err != nil {
		return checked, err
	}
	if inUse := m.Holder.CheckFree(r) != nil; inUse || r.Lease.Token == checked {
		return checked, nil
	}
	w, err := record.Decode(r)
	if err != nil || w.Handover != nil {
		return checked, err
	}
	ends, err := process.Unrecorded(ctx, m.Store, key, w.Dir.Output())
	if err != nil || len(ends) == 0 {
		return r.Lease.Token, err
	}
	s, err := m.HoldWith(ctx, key, m.Settings.LastValid())
	if fault.Is(err, fault.Busy) {
		return checked, nil
	} else if err != nil {
		return checked, err
	}
	defer s.Leave()
	if s.Live() != nil { // starting it has recorded them
		return checked, nil
	}
	ends, err = process.Unrecorded(ctx, m.Store, key, w.Dir.Output()) // there may have been another owner meanwhile
	if err != nil {
		return checked, err
	}
	return s.Lease.Token(), s.Lease.Log(ctx, ends...)
}

// pruneEvents drops a tenant's old events in the background, once a day at most.
func (m *Manager) pruneEvents(tenant string) {
	now := time.Now().Round(0) // the monotonic clock stops while a laptop sleeps
	last, ok := m.pruned.Load(tenant)
	if ok && now.Sub(last.(time.Time)) < pruneEvery {
		return
	}
	m.pruned.Store(tenant, now)
	m.Later("prune old events", func() error {
		ctx, before := context.Background(), now.Add(-KeepEvents)
		// Pruning reads the whole log under a write lock, so see first that it is due.
		oldest, err := m.Store.Events(ctx, store.Key{Tenant: tenant}, 0, 1)
		if err != nil || len(oldest) == 0 || !oldest[0].Time.Before(before) {
			return err
		}
		return m.Store.PruneEvents(ctx, tenant, before)
	})
}

// logTeardown records how a teardown went. A lease that has been lost cannot.
func (s *Slot) logTeardown(ctx context.Context, mode provider.Mode, failure error) {
	attrs := map[string]string{"mode": string(mode), "provider": s.Lease.Record().Provider, "outcome": "ok"}
	s.Manager.Tally.Failed(TeardownFailed, attrs["provider"], failure)
	if failure != nil {
		attrs["outcome"] = string(fault.From(failure).Code)
	}
	err := s.Lease.Log(context.WithoutCancel(ctx), api.Event{Type: "sandbox.teardown", Attrs: attrs})
	if !fault.Is(err, fault.Fenced) {
		s.Warn("log a teardown", err)
	}
}
