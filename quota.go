package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/quota"
)

// Quota says what the runtime's tenant may have, and measures what it has.
func (rt *Runtime) Quota(ctx context.Context) (api.Quota, error) {
	return rt.manager.Quota(ctx, rt.tenant)
}

// SetQuota replaces the tenant's quota, for every runtime that shares the store. Past it,
// making, reviving and resuming a workspace and uploading fail with limit. Nothing that
// runs already is stopped.
func (rt *Runtime) SetQuota(ctx context.Context, limit api.Resources) error {
	return quota.Set(ctx, rt.manager.Store, rt.tenant, limit)
}
