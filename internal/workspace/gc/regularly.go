package gc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

const (
	// claimKind names the item that says from when on a process may collect.
	claimKind = "next-collection"
	// A collection ends well within its claim, so the replicas' clocks need not agree closely.
	claimFor, longestRun = time.Hour, 50 * time.Minute
)

// CollectRegularly collects for every tenant, in turn with other processes, until the
// context ends.
func CollectRegularly(ctx context.Context, m *workspace.Manager) {
	for {
		interval := time.Duration(m.Settings.LastValid().Daemon.GCInterval)
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(cmp.Or(interval, time.Minute), time.Minute)):
		}
		if interval == 0 {
			continue
		}
		err := inTurn(ctx, m.Store, interval, func(ctx context.Context) error { return collectAll(ctx, m) })
		if err != nil && ctx.Err() == nil {
			m.Logger.Warn("could not collect garbage", "error", err)
		}
	}
}

// inTurn runs a job, unless another process is running it or has within the interval.
func inTurn(ctx context.Context, s store.Store, interval time.Duration, job func(context.Context) error) error {
	item, err := s.Item(ctx, workspace.System, claimKind, claimKind)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return err
	}
	if next, _ := time.Parse(time.RFC3339Nano, string(item.Value)); time.Now().Before(next) {
		return nil
	}
	putOff := func(ctx context.Context, version int64, by time.Duration) error {
		next := []byte(time.Now().Add(by).Format(time.RFC3339Nano))
		change := store.Change{
			Item: store.Item{Kind: claimKind, Name: claimKind, Value: next, Version: version}, Compare: true,
		}
		_, err := s.Apply(ctx, store.Batch{Owner: workspace.System, Changes: []store.Change{change}})
		return err
	}
	if err := putOff(ctx, item.Version, claimFor); fault.Is(err, fault.StaleRead) {
		return nil
	} else if err != nil {
		return err
	}
	running, cancel := context.WithTimeout(ctx, longestRun)
	defer cancel()
	err = job(running)
	if ctx.Err() != nil {
		interval = 0 // this process is leaving, so another should finish
	}
	return errors.Join(err, putOff(context.WithoutCancel(ctx), item.Version+1, interval))
}

func collectAll(ctx context.Context, m *workspace.Manager) error {
	tenants, err := m.Tenants(ctx)
	errs := []error{err}
	for i := 0; i < len(tenants) && ctx.Err() == nil; i++ {
		done, err := Collect(ctx, m, tenants[i])
		if err != nil {
			errs = append(errs, fmt.Errorf("tenant %s: %w", tenants[i], err))
		}
		m.Logger.Info("collected garbage", "tenant", tenants[i], "finished", done.Finished, "expired", done.Expired,
			"orphans", done.Orphans, "freed_bytes", done.FreedBytes, "kept", done.Kept)
	}
	return errors.Join(errs...)
}
