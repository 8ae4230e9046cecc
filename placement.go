package berth

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/runenv"
)

// Placement gives each run a workspace of the repository that contains dir,
// named after its task. A run whose parent is in a workspace gets a fork of
// that if it asks for isolation, and otherwise shares it.
//
// A request's Dir is honoured if the task's workspace is there, or if it is a linked
// worktree of the repository, which is then adopted and never deleted. Any other
// is refused with mismatched, before anything is made.
//
// Closing a run removes the workspace that was made for it, with its work saved
// for [Workspace.Revive]. One that had the name already is resumed, and kept.
// [runenv.Run.End] chooses otherwise, except for a workspace that is the parent's.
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
			info, err := parent.Info(ctx)
			return runenv.Made{Environment: parent, Created: info.Created}, err
		}
		create = func() (*Workspace, error) { return parent.Fork(ctx, api.ForkRequest{Name: req.Task}) }
	}
	before, err := rt.describeTask(ctx, dir, req.Task)
	if err != nil {
		return runenv.Made{}, err
	}
	adopt, err := rt.checkDir(ctx, dir, before, req)
	if err != nil {
		return runenv.Made{}, err
	}
	if adopt {
		create = func() (*Workspace, error) { return rt.Adopt(ctx, api.AdoptRequest{Name: req.Task, Dir: req.Dir}) }
	}
	ws, err := create()
	if err != nil {
		return runenv.Made{}, err
	}
	return ws.madeFor(ctx, before.ID != ws.ID())
}

// madeFor describes the workspace of a run, which is new or was found.
func (w *Workspace) madeFor(ctx context.Context, isNew bool) (runenv.Made, error) {
	ctx = context.WithoutCancel(ctx) // from here on, only the run can give it back
	rec, err := w.rt.manager.Records.Get(ctx, w.key)
	made := runenv.Made{
		Environment: w, Isolated: true, Created: rec.Created, Foreign: !rec.Owned,
		Teardown: func(ctx context.Context, mode api.TeardownMode) error { return teardown.Do(ctx, w, mode) },
	}
	if !isNew {
		return made, err
	}
	made.Destroy = func(ctx context.Context) error { return teardown.Do(ctx, w, api.TeardownDestroy) }
	made.Abandon = func(ctx context.Context) error {
		if w.untouched(ctx) { // kept, it would hide a saved workspace of its name
			return w.Forget(ctx, api.ForgetRequest{Discard: true})
		}
		return made.Destroy(ctx)
	}
	if err != nil {
		return made, errors.Join(err, made.Abandon(ctx))
	}
	return made, nil
}

// describeTask returns the workspace that has a task's name, or the zero value.
func (rt *Runtime) describeTask(ctx context.Context, dir, task string) (api.Workspace, error) {
	rec, err := rt.manager.Records.Find(ctx, rt.tenant, dir, task)
	if fault.Is(err, fault.NotFound) {
		return api.Workspace{}, nil
	}
	return rec.View(), err
}

// checkDir refuses a run that could not be placed in the directory that it asks for or
// resumes in. Found is the task's workspace, if any. It reports whether to adopt req.Dir.
func (rt *Runtime) checkDir(
	ctx context.Context, repo string, found api.Workspace, req runenv.Request,
) (adopt bool, _ error) {
	want := cmp.Or(req.ResumeDir, req.Dir)
	inUse := found.ID != "" && found.State != api.Closed
	refuse := func(why string) *fault.Error {
		return fault.New(fault.Mismatched, "%s cannot run in %s, because %s; nothing was made", req.Task, want, why)
	}
	switch {
	case want == "", inUse && sameDir(want, found.Path):
		return false, nil
	case inUse:
		return false, refuse("its workspace is at " + found.Path).WithHint("ask for that directory, or for none")
	case req.ResumeDir != "" && found.ID != "":
		return false, refuse("its workspace has been removed").
			WithHint("its work is saved: bring it back with berth revive %s, and resume in its new path", req.Task)
	case req.ResumeDir != "":
		return false, refuse("it has no workspace to resume").WithHint("start a new run, without a directory to resume")
	case req.ParentDir != "":
		return false, refuse("berth chooses where a fork goes").WithHint("leave out the directory")
	case !rt.isLinkedWorktree(ctx, repo, want):
		return false, refuse("that is not a linked worktree of the repository").
			WithHint("make it one with git worktree add, or leave out the directory")
	}
	other, err := rt.manager.Records.Find(ctx, rt.tenant, want, "")
	if err == nil && other.State != api.Closed {
		return false, refuse("the workspace " + other.Name + " is there").WithHint("name the task after it")
	}
	return true, nil
}

// isLinkedWorktree reports whether dir is the top of one, in the repository that contains repo.
func (rt *Runtime) isLinkedWorktree(ctx context.Context, repo, dir string) bool {
	link, err := os.Lstat(filepath.Join(dir, ".git"))
	if err != nil || !link.Mode().IsRegular() {
		return false
	}
	var scopes []string
	for _, path := range []string{repo, dir} {
		path, err := workspace.RealPath(path)
		if err != nil {
			return false
		}
		scope, err := rt.manager.Records.Scope(ctx, rt.tenant, path)
		if err != nil {
			return false
		}
		scopes = append(scopes, scope)
	}
	return scopes[0] == scopes[1]
}

// sameDir also holds for equal paths that only a sandbox has.
func sameDir(path, canonical string) bool {
	resolved, err := workspace.RealPath(path)
	return filepath.Clean(path) == canonical || err == nil && resolved == canonical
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
