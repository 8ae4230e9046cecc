// Package runenv decides where one run of an agent happens, and who cleans up
// after it.
//
// A [Placement] takes the run's environment from a per-task factory, else from
// a static one, else from a stub that does no I/O. Only what the factory made
// is ever destroyed. Whatever else the run needs is acquired in the same call
// to [Placement.Prepare], so that a failure gives all of it back, newest first.
//
// A berth workspace is an [Environment], and the runtime's Placement method
// returns a placement that makes one for each task.
package runenv

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/base/unwind"
)

// Environment is where a run reads files and starts processes.
type Environment interface {
	// Path is its root directory. Only the stub has none.
	Path() string
	ListFiles(ctx context.Context, req api.FileRequest) (api.FileList, error)
	ReadFile(ctx context.Context, req api.FileRequest, out io.Writer) (api.File, error)
	WriteFile(ctx context.Context, req api.Upload, content io.Reader) (api.File, error)
	Exec(ctx context.Context, req api.ExecRequest, streams api.Streams) (api.Process, error)
}

// Source says where a run's environment came from.
type Source string

// The sources, in the order in which they are tried.
const (
	FromFactory Source = "factory"
	FromStatic  Source = "static"
	FromStub    Source = "stub"
)

// Request describes the run to be placed.
type Request struct {
	Task string
	// Isolated asks for files that no other run shares.
	Isolated bool
	// ParentDir is the root of the run that started this one, if any.
	ParentDir string
	// Dir, if set, is where the caller wants the run to be.
	Dir string
	// ResumeDir, if set, is where the run that is being resumed was.
	ResumeDir string
}

// Factory makes the environment for one task. When it fails, it has left
// nothing behind.
type Factory func(ctx context.Context, req Request) (Made, error)

// Made is a factory's answer.
type Made struct {
	Environment Environment
	// Isolated says that no other run shares its files.
	Isolated bool
	// Destroy undoes what the factory did. It is nil when the factory found
	// the environment instead of making it.
	Destroy func(context.Context) error
	// Abandon, if set, takes the place of Destroy when the run never began,
	// because [Placement.Prepare] failed.
	Abandon func(context.Context) error
	// Teardown, if set, hibernates or destroys the environment for [Run.End], also one
	// that the factory found. Without it, only Destroy can be chosen.
	Teardown func(context.Context, api.TeardownMode) error
	// Created is when the environment was made. If it is zero and there is a
	// Destroy, it is when the factory returned.
	Created time.Time
	// Foreign says that the directory is the user's and that no teardown deletes it.
	// It may lie outside the placement's Root, if it is the one that was asked for.
	Foreign bool
}

// stub is the environment of a run that has none.
type stub struct{}

func (stub) Path() string { return "" }

func (stub) ListFiles(context.Context, api.FileRequest) (api.FileList, error) {
	return api.FileList{}, nowhere("list files")
}

func (stub) ReadFile(context.Context, api.FileRequest, io.Writer) (api.File, error) {
	return api.File{}, nowhere("read a file")
}

func (stub) WriteFile(context.Context, api.Upload, io.Reader) (api.File, error) {
	return api.File{}, nowhere("write a file")
}

func (stub) Exec(context.Context, api.ExecRequest, api.Streams) (api.Process, error) {
	return api.Process{}, nowhere("run a command")
}

func nowhere(action string) error {
	return fault.New(fault.Unsupported, "this run has no workspace, so it cannot %s", action).
		WithHint("give its placement a Factory or a Static environment")
}

// Run is a placed run: its environment, and all that has to be given back when
// it ends. It is safe for concurrent use.
type Run struct {
	Environment
	source  Source
	created time.Time
	owned   atomic.Bool
	// kept is true once Keep has been called.
	kept atomic.Bool
	// made is zero unless the environment is this run's to end.
	made Made
	// began is true once the run has been handed out.
	began atomic.Bool

	mu    sync.Mutex
	stack unwind.Stack
	// mode is the one that End was given, if it came before Close.
	mode  api.TeardownMode
	ended bool
}

// Source says where the environment came from.
func (r *Run) Source() Source { return r.source }

// Created is when the environment was made, which for one that was found is before
// the run. It is zero if that is not known, as for a static one.
func (r *Run) Created() time.Time { return r.created }

// Owned reports whether Close destroys the environment.
func (r *Run) Owned() bool { return r.owned.Load() }

// Keep detaches the environment, so that it outlasts the run and any failure.
// Call it on learning that the environment is someone else's.
func (r *Run) Keep() {
	r.kept.Store(true)
	r.owned.Store(false)
}

// Defer registers the step that gives back what was just acquired.
func (r *Run) Defer(name string, release func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stack.Push(name, release)
}

// Close gives everything back, newest first, also when the context has ended.
// No step runs twice. If one fails the rest still run, and the error is
// cleanup_unconfirmed.
func (r *Run) Close(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.close(ctx)
}

// End is [Run.Close] with a choice of what becomes of the environment. It refuses,
// and leaves the run open, with ownership if the environment is static, the parent's
// or detached, and with unsupported if its factory has no way to do it. Keep always
// works. Once the run has ended, End and Close do nothing more to the environment.
func (r *Run) End(ctx context.Context, mode api.TeardownMode) error {
	if err := teardown.Check(mode); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ended, mode == api.TeardownKeep, r.source == FromStub:
	case r.made.Environment == nil || r.kept.Load():
		return fault.New(fault.Ownership, "%s is not this run's to %s; nothing was done", r.Path(), mode).
			WithHint("end the run with keep")
	case r.made.Teardown == nil && (mode != api.TeardownDestroy || r.made.Destroy == nil):
		return fault.New(fault.Unsupported, "the factory of %s cannot %s it; nothing was done", r.Path(), mode).
			WithHint("choose another mode, or have the factory set Made.Teardown")
	}
	if !r.ended { // a step that ran out of time may still be reading it
		r.mode = mode
	}
	return r.close(ctx)
}

func (r *Run) close(ctx context.Context) error {
	r.ended = true
	if r.stack.Unwind(ctx) {
		return nil
	}
	return fault.New(fault.CleanupUnconfirmed, "not all that the run acquired could be given back").
		WithHint("the placement's Incident hook was told which steps failed")
}

func (r *Run) own(made Made) {
	r.made = made
	r.owned.Store(made.Destroy != nil)
	r.Defer("destroy the environment", func(ctx context.Context) error {
		switch {
		case r.mode == api.TeardownKeep:
			return nil
		case r.mode != "" && made.Teardown != nil:
			return made.Teardown(ctx, r.mode)
		case !r.Owned():
			return nil
		case made.Abandon != nil && !r.began.Load():
			return made.Abandon(ctx)
		default:
			return made.Destroy(ctx)
		}
	})
}
