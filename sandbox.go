package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/workspace/doctor"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/ready"
)

// Doctor starts a throw-away local sandbox and reports its level, each
// guarantee held or lacking, and how to get the rest. A machine on which none
// starts is no error: see the result's Usable.
func (rt *Runtime) Doctor(ctx context.Context, req api.DoctorRequest) (api.Diagnosis, error) {
	return doctor.Run(ctx, rt.manager, req)
}

// Forward makes a port of the workspace reachable on this machine's localhost, for this
// user's processes, until the workspace stops, as it does when it has been idle for a while.
// It is not idle while a process runs.
// Repeating a request gives the same answer.
func (w *Workspace) Forward(ctx context.Context, req api.ForwardRequest) (api.Forward, error) {
	return use(ctx, w, func(ws *live.Workspace) (api.Forward, error) { return ws.Network.Forward(req) })
}

// Allow opens hosts to all of a repository's workspaces, those that run and those
// to come, from their next connection on. The caller speaks for the operator.
func (rt *Runtime) Allow(ctx context.Context, req api.AllowRequest) (api.Allowed, error) {
	return ready.AllowInRepository(ctx, rt.manager, rt.tenant, req)
}

// Allow is [Runtime.Allow] for this workspace, and the forks that are made of it later.
func (w *Workspace) Allow(ctx context.Context, req api.AllowRequest) (api.Allowed, error) {
	return ready.Allow(ctx, w.rt.manager, w.key, req)
}
