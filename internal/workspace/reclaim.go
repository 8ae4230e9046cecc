package workspace

import (
	"context"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/store"
)

// reclaim collects checkpoints in the background, unless that is under way.
func (m *Manager) reclaim(tenant string) {
	m.Later("reclaim checkpoint storage", func() error {
		if !m.reclaiming.TryLock() {
			return nil
		}
		defer m.reclaiming.Unlock()
		_, err := m.CollectCheckpoints(context.Background(), tenant)
		return err
	})
}

// CollectCheckpoints thins a tenant's checkpoints to their budget.
func (m *Manager) CollectCheckpoints(ctx context.Context, tenant string) (checkpoint.Collected, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return checkpoint.Collected{}, err
	}
	return checkpoint.Collect(ctx, checkpoint.Collection{
		Store: m.Store, Blobs: m.Blobs, Tenant: tenant, Limits: cfg.Checkpoints,
		Live: func(key store.Key) *checkpoint.Log {
			if ws := m.Live(key); ws != nil {
				return ws.Checkpoints
			}
			return nil
		},
		Borrow: func(ctx context.Context, key store.Key, use func(*checkpoint.Log) error) error {
			s, err := m.Hold(ctx, key)
			if err != nil {
				return err
			}
			defer s.Leave()
			if ws := s.Live(); ws != nil {
				return use(ws.Checkpoints)
			}
			return use(checkpoint.NewLog(checkpoint.Config{Lease: s.Lease, Blobs: m.Blobs, Limits: cfg.Checkpoints}))
		},
	})
}
