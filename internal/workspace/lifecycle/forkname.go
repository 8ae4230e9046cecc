package lifecycle

import (
	"context"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// ForkNameTaken reports whether a fork of that name would meet a branch or a
// workspace, or hide a removed workspace from a revival by name.
func (m *Manager) ForkNameTaken(ctx context.Context, key store.Key, name string) (bool, error) {
	source, err := m.Get(ctx, key)
	if err != nil {
		return false, err
	}
	if _, err := m.store.Find(ctx, key.Tenant, source.Scope, name); !fault.Is(err, fault.NotFound) {
		return true, err
	}
	for _, r := range source.Repos {
		r.Branch = defaultBranch(name)
		if plan, err := planBranch(ctx, r); err != nil || plan.Exists {
			return true, err
		}
	}
	return false, nil
}
