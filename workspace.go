package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/look"
	"github.com/berth/berth/internal/workspace/scratch"
	"github.com/berth/berth/store"
)

// Workspace is a handle on a workspace. It holds nothing and needs no closing:
// the sandbox starts when a call needs it, and stops when none has for a while.
// A call that only reads does not need it.
// It is safe for concurrent use.
type Workspace struct {
	rt   *Runtime
	key  store.Key
	name string
	path string
}

func (rt *Runtime) handle(w record.Workspace, err error) (*Workspace, error) {
	if err != nil {
		return nil, err
	}
	return &Workspace{rt: rt, key: w.Key, name: w.Name, path: w.Root}, nil
}

// Find returns the workspace that has a name in the repository that contains
// dir: the one in use, else the one removed last. With no name, it returns the
// workspace that contains dir.
func (rt *Runtime) Find(ctx context.Context, dir, name string) (*Workspace, error) {
	scratch.SweepOnce(ctx, rt.manager, rt.tenant)
	return rt.handle(rt.manager.Records.Find(ctx, rt.tenant, dir, name))
}

// Get returns the workspace with an id.
func (rt *Runtime) Get(ctx context.Context, id string) (*Workspace, error) {
	return rt.handle(rt.manager.Locate(ctx, store.Key{Tenant: rt.tenant, ID: id}))
}

// List returns a page of workspaces.
func (rt *Runtime) List(ctx context.Context, req api.ListRequest) (api.WorkspaceList, error) {
	scratch.SweepOnce(ctx, rt.manager, rt.tenant)
	list, err := look.List(ctx, rt.manager, rt.tenant, req)
	rt.gateway.Fill(ctx, rt.tenant, list.Workspaces)
	if err == nil && req.Status {
		err = rt.status.Fill(ctx, rt.tenant, list.Workspaces)
	}
	return list, err
}

// ID never changes, also across removal and revival.
func (w *Workspace) ID() string { return w.key.ID }

// Name is unique among the repository's workspaces that are in use.
func (w *Workspace) Name() string { return w.name }

// Path is where the files were when the handle was made, inside the sandbox
// and outside. Only a revival changes it.
func (w *Workspace) Path() string { return w.path }

// Info describes the workspace as it is now, without starting it.
func (w *Workspace) Info(ctx context.Context) (api.Workspace, error) {
	info, err := look.Describe(ctx, w.rt.manager, w.key)
	one := []api.Workspace{info}
	w.rt.gateway.Fill(ctx, w.key.Tenant, one)
	return one[0], err
}

// Attach records references to what the work produced. One with the name of an
// earlier one replaces it. Every reader sees them, so a URI is recorded without
// its user, password, token or signature.
func (w *Workspace) Attach(ctx context.Context, artifacts ...api.Artifact) error {
	return w.rt.manager.Attach(ctx, w.key, artifacts)
}

// resume starts the sandbox and its services if need be, and keeps them until release.
func (w *Workspace) resume(ctx context.Context) (ws *live.Workspace, release func(), err error) {
	ws, release, err = w.rt.manager.Use(ctx, w.key)
	if err == nil {
		ws.Contract.ResumeServices(ctx)
	}
	return ws, release, err
}

// use runs f with the live workspace.
func use[T any](ctx context.Context, w *Workspace, f func(*live.Workspace) (T, error)) (none T, _ error) {
	ws, release, err := w.resume(ctx)
	if err != nil {
		return none, err
	}
	defer release()
	return f(ws)
}

// withView runs f with a view of the workspace, which it leaves as it is.
func withView[T any](ctx context.Context, w *Workspace, f func(*look.View) (T, error)) (none T, _ error) {
	v, err := look.Open(ctx, w.rt.manager, w.key)
	if err != nil {
		return none, err
	}
	defer v.Close()
	return f(v)
}
