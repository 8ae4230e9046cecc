package berth

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/runenv"
)

// Placement gives each run a workspace of the repository that contains dir,
// named after its task. A run whose parent is in a workspace gets a fork of
// that if it asks for isolation, and otherwise shares it.
//
// Closing a run removes the workspace that was made for it, with its work saved
// for [Workspace.Revive]. One that had the name already is resumed, and kept.
// A run's Environment is a [*Workspace].
func (rt *Runtime) Placement(dir string) runenv.Placement {
	return runenv.Placement{
		Root: rt.manager.Trees(),
		Factory: func(ctx context.Context, req runenv.Request) (runenv.Made, error) {
			return rt.place(ctx, dir, req)
		},
		Incident: func(step string, err error) {
			rt.manager.Logger().Warn("a run could not be cleaned up", "step", step, "error", err)
		},
	}
}

func (rt *Runtime) place(ctx context.Context, dir string, req runenv.Request) (runenv.Made, error) {
	create := func() (*Workspace, error) { return rt.Create(ctx, api.CreateRequest{Dir: dir, Name: req.Task}) }
	if req.ParentDir != "" {
		parent, err := rt.Find(ctx, req.ParentDir, "")
		if err != nil {
			return runenv.Made{}, err
		}
		if !req.Isolated {
			return runenv.Made{Environment: parent}, nil
		}
		create = func() (*Workspace, error) { return parent.Fork(ctx, api.ForkRequest{Name: req.Task}) }
	}
	before, err := rt.Find(ctx, dir, req.Task)
	if err != nil && !fault.Is(err, fault.NotFound) {
		return runenv.Made{}, err
	}
	ws, err := create()
	if err != nil {
		return runenv.Made{}, err
	}
	made := runenv.Made{Environment: ws, Isolated: true}
	if before == nil || before.ID() != ws.ID() {
		made.Destroy = func(ctx context.Context) error {
			_, err := ws.Remove(ctx, api.RemoveRequest{Allow: []string{string(fault.Dirty)}})
			return err
		}
	}
	return made, nil
}
