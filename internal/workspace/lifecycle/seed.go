package lifecycle

import (
	"context"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/store"
)

// Archive reads a workspace's checkpoints, whether or not it is live.
func (m *Manager) Archive(key store.Key) checkpoint.Archive {
	return checkpoint.Archive{Store: m.store, Blobs: m.blobs, Key: key}
}

// seed starts a fresh tree's history, and gives it the work that it is to
// begin with.
func (m *Manager) seed(ctx context.Context, o *owner.Owner) error {
	w := o.Record()
	if err := o.Checkpoints().Baseline(ctx); err != nil {
		return err
	}
	if w.Intent.Op == opNew && w.Request.Dirty {
		return o.Checkpoints().CopyUncommitted(ctx)
	}
	if w.Intent.Checkpoint == "" {
		return nil
	}
	from, err := m.Archive(store.Key{Tenant: w.Tenant, ID: w.Intent.Source}).Get(ctx, w.Intent.Checkpoint)
	if err != nil {
		return err
	}
	if err := m.inheritStores(ctx, w); err != nil {
		return err
	}
	if err := o.Checkpoints().Apply(ctx, from); err != nil {
		return err
	}
	if w.Intent.Op == opRevive {
		if err := reviveGit(ctx, o); err != nil {
			return err
		}
	}
	_, err = o.Capture(ctx, checkpoint.Options{Setup: true, Step: w.Intent.Op})
	return err
}
