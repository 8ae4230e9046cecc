package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/merge"
	"github.com/berth/berth/internal/workspace/ready"
)

// Ready proves the workspace again and keeps the evidence. Set-up whose inputs
// have not changed is skipped, and the data is kept. A step that fails is no
// error: see the result's Outcome.
func (w *Workspace) Ready(ctx context.Context, req api.ReadyRequest) (api.Readiness, error) {
	return ready.Reprove(ctx, w.rt.manager, w.key, req)
}

// Validate runs one round of the contract's validate commands, after its reset
// hook if it asks for that. The work passed if the Outcome is ready, as it does
// when there are no such commands. Whether the workspace is ready is unchanged.
func (w *Workspace) Validate(ctx context.Context) (api.Readiness, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Readiness, error) { return merge.Validate(ctx, ws) })
}

// Trust reports what a repository's contract asks for beyond the ordinary
// sandbox, after granting or revoking as the request says. The caller speaks for
// the operator.
func (rt *Runtime) Trust(ctx context.Context, req api.TrustRequest) (api.Trust, error) {
	return ready.Trust(ctx, rt.manager, rt.tenant, req)
}
