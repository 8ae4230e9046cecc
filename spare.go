package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/create"
)

// Warm prepares spares: trees at the checkout's HEAD, with its dependencies and
// the outputs of cacheable set-up steps, which [Runtime.Create] claims instead of
// checking one out. It returns when they are complete and no background work is
// left. A repository in use keeps a spare without it.
//
// It fails with limit when they do not fit the operator's budget, and with
// not_ready when a set-up step fails.
func (rt *Runtime) Warm(ctx context.Context, req api.WarmRequest) (api.Spares, error) {
	return create.Warm(ctx, rt.manager, rt.tenant, req)
}
