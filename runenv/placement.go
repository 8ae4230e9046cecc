package runenv

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/base/unwind"
)

// Placement is a policy for placing runs. The zero value gives each the stub.
type Placement struct {
	Factory Factory
	// Root is required with a factory. Once links are resolved, what the
	// factory returns must lie inside it, or be the parent's directory, or be a
	// [Made.Foreign] one that was asked for.
	Root string
	// Static serves every run when there is no factory, and is never destroyed.
	Static Environment
	// StepTimeout bounds each step of giving back: one minute by default.
	StepTimeout time.Duration
	// Incident is told of each such step that fails, panics or runs out of time.
	Incident func(step string, err error)
}

// Prepare places a run, then calls each of acquire for what else it needs. If
// anything fails or panics, all that was acquired is given back, and the error
// is the first failure's: those of giving back go to Incident.
//
// It refuses with invalid a factory that has no Root, and a Dir that the resume
// would override; with path_escape an environment outside Root; with
// unsupported one that lacks the isolation asked for; and with mismatched one
// that is not at Dir or ResumeDir.
func (p Placement) Prepare(
	ctx context.Context, req Request, acquire ...func(context.Context, *Run) error,
) (*Run, error) {
	if p.Factory != nil && p.Root == "" {
		return nil, fault.New(fault.Invalid, "the placement has a factory but no root; nothing was made").
			WithHint("set Root to the directory that the factory's environments lie in")
	}
	if req.Dir != "" && req.ResumeDir != "" && resolve(req.Dir) != resolve(req.ResumeDir) {
		return nil, fault.New(fault.Invalid, "the run was asked to be in %s, but resumes one in %s; nothing was made",
			req.Dir, req.ResumeDir).WithHint("leave out the directory to resume, or start a new run")
	}
	run := &Run{stack: unwind.Stack{Timeout: cmp.Or(p.StepTimeout, time.Minute), Incident: p.Incident}}
	if p.Incident == nil {
		run.stack.Incident = func(string, error) {}
	}
	defer func() {
		if !run.began.Load() {
			run.stack.Unwind(ctx)
		}
	}()
	if err := p.choose(ctx, req, run); err != nil {
		return nil, err
	}
	for _, step := range acquire {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := step(ctx, run); err != nil {
			return nil, err
		}
	}
	run.began.Store(true)
	return run, nil
}

func (p Placement) choose(ctx context.Context, req Request, run *Run) (err error) {
	isolated := false
	switch {
	case p.Factory != nil:
		isolated, err = p.fromFactory(ctx, req, run)
		if err != nil {
			return err
		}
	case p.Static != nil:
		run.Environment, run.source = p.Static, FromStatic
	default:
		// With no files there are none to share.
		run.Environment, run.source, isolated = stub{}, FromStub, true
	}
	if req.Isolated && !isolated {
		return fault.New(fault.Unsupported, "%s asked for files of its own, but %s is shared", req.Task, run.Path()).
			WithHint("use a factory that isolates, or do not ask for isolation")
	}
	if want := cmp.Or(req.ResumeDir, req.Dir); want != "" && resolve(want) != resolve(run.Path()) {
		return fault.New(fault.Mismatched, "%s has to run in %s, but was placed in %s",
			req.Task, want, cmp.Or(run.Path(), "no directory")).
			WithHint("use a placement that gives that directory, or start a new run without one")
	}
	return nil
}

// fromFactory calls the factory and takes charge of what it made.
func (p Placement) fromFactory(ctx context.Context, req Request, run *Run) (isolated bool, err error) {
	made, err := p.Factory(ctx, req)
	if err != nil {
		return false, err
	}
	root := ""
	if made.Environment != nil {
		root = resolve(made.Environment.Path())
	}
	// Ownership is settled before any check can fail: destroying a directory
	// that holds someone else's would take theirs with it.
	allowed := resolve(p.Root)
	borrowed := holds(root, req.ParentDir) || holds(root, allowed) || p.Static != nil && holds(root, p.Static.Path())
	if !borrowed {
		run.own(made)
	}
	run.created = made.Created
	if run.created.IsZero() && run.Owned() {
		run.created = time.Now()
	}
	run.Environment, run.source = made.Environment, FromFactory
	if root == "" {
		return false, fault.New(fault.Invalid, "the factory gave %s no directory", req.Task).
			WithHint("return an environment that has a path, or an error")
	}
	inside := root != allowed && subpath.Within(allowed, root)
	asked := made.Foreign && root == resolve(cmp.Or(req.ResumeDir, req.Dir))
	if !inside && !asked && root != resolve(req.ParentDir) {
		return false, fault.New(fault.PathEscape, "the factory placed %s in %s, which is not inside %s",
			req.Task, root, allowed).WithHint("make environments inside the placement's Root")
	}
	return made.Isolated && !borrowed, nil
}

func holds(root, other string) bool {
	return root != "" && other != "" && subpath.Within(root, resolve(other))
}

// resolve follows the links in as much of a path as exists on this machine,
// which for a remote environment may be none of it.
func resolve(path string) string {
	if path == "" {
		return ""
	}
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolve(parent), filepath.Base(path))
	}
	return path
}
