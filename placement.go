package berth

import (
	"context"
	"slices"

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
// A run that fails to start leaves no empty workspace behind.
// A run's Environment is a [*Workspace].
func (rt *Runtime) Placement(dir string) runenv.Placement {
	return runenv.Placement{
		Root: rt.manager.Dirs.Trees(),
		Factory: func(ctx context.Context, req runenv.Request) (runenv.Made, error) {
			return rt.workspaceFor(ctx, dir, req)
		},
		Incident: func(step string, err error) {
			rt.manager.Logger.Warn("a run could not be cleaned up", "step", step, "error", err)
		},
	}
}

func (rt *Runtime) workspaceFor(ctx context.Context, dir string, req runenv.Request) (runenv.Made, error) {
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
	if req.ResumeDir != "" {
		if err := checkResumable(ctx, before, req); err != nil {
			return runenv.Made{}, err
		}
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
		made.Abandon = func(ctx context.Context) error {
			if ws.untouched(ctx) { // kept, it would hide a saved workspace of its name
				return ws.Forget(ctx, api.ForgetRequest{Discard: true})
			}
			return made.Destroy(ctx)
		}
	}
	return made, nil
}

// checkResumable refuses to resume a run in a new workspace, which would lack its
// work. Found is the workspace that has the task's name, or nil.
func checkResumable(ctx context.Context, found *Workspace, req runenv.Request) error {
	refusal := fault.New(fault.Mismatched, "%s has no workspace to resume in %s; nothing was made",
		req.Task, req.ResumeDir)
	if found == nil {
		return refusal.WithHint("start a new run, without a directory to resume")
	}
	info, err := found.Info(ctx)
	if err == nil && info.State == api.Closed {
		return refusal.WithHint("its work is saved: bring it back with berth revive %s, and resume in its new path",
			req.Task)
	}
	return err
}

// untouched reports whether a workspace is known to be as it was made.
func (w *Workspace) untouched(ctx context.Context) bool {
	// A checkpoint takes in what was written from outside.
	if _, err := w.Checkpoint(ctx, api.CheckpointRequest{}); err != nil {
		return false
	}
	log, err := w.Log(ctx, api.LogRequest{})
	return err == nil && !slices.ContainsFunc(log.Checkpoints, func(c api.Checkpoint) bool {
		return c.Kind != api.CheckpointCreated
	})
}
