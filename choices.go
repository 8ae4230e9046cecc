package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/gc"
	"github.com/berth/berth/internal/workspace/ready"
)

// SetTTL sets the workspace's time to live again, from now. It starts no sandbox.
func (w *Workspace) SetTTL(ctx context.Context, req api.TTLRequest) (api.Workspace, error) {
	if err := w.rt.manager.SetTTL(ctx, w.key, req); err != nil {
		return api.Workspace{}, err
	}
	return w.Info(ctx)
}

// SetHosts replaces the hosts that are open to the workspace. That holds from the next
// connection on.
func (w *Workspace) SetHosts(ctx context.Context, req api.HostsRequest) (api.Workspace, error) {
	if err := ready.SetHosts(ctx, w.rt.manager, w.key, req); err != nil {
		return api.Workspace{}, err
	}
	return w.Info(ctx)
}

// Reap expires each workspace, of any tenant, as its time to live ends. It returns when
// the context has ended, which must be before [Runtime.Close]. Each of several runtimes
// that share a store should run it, because only its owner can expire a live workspace.
func (rt *Runtime) Reap(ctx context.Context) { gc.Reap(ctx, rt.manager) }

// Expiring reports whether [Runtime.Reap] has a workspace to wait for.
func (rt *Runtime) Expiring(ctx context.Context) (bool, error) {
	next, err := rt.manager.Deadlines.Next(ctx, "", 1)
	return len(next) > 0, err
}

// CollectRegularly runs [Runtime.GC] for every tenant, as often as daemon.gc_interval
// says. Runtimes that share a store take turns. It returns as [Runtime.Reap] does.
func (rt *Runtime) CollectRegularly(ctx context.Context) { gc.CollectRegularly(ctx, rt.manager) }
