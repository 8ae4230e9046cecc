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

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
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
	source Source
	owned  atomic.Bool
	// began is true once the run has been handed out.
	began atomic.Bool

	mu    sync.Mutex
	stack unwind.Stack
}

// Source says where the environment came from.
func (r *Run) Source() Source { return r.source }

// Owned reports whether Close destroys the environment.
func (r *Run) Owned() bool { return r.owned.Load() }

// Keep detaches the environment, so that it outlasts the run and any failure.
// Call it on learning that the environment is someone else's.
func (r *Run) Keep() { r.owned.Store(false) }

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
	if r.stack.Unwind(ctx) {
		return nil
	}
	return fault.New(fault.CleanupUnconfirmed, "not all that the run acquired could be given back").
		WithHint("the placement's Incident hook was told which steps failed")
}

func (r *Run) own(made Made) {
	r.owned.Store(true)
	r.Defer("destroy the environment", func(ctx context.Context) error {
		switch {
		case !r.Owned():
			return nil
		case made.Abandon != nil && !r.began.Load():
			return made.Abandon(ctx)
		default:
			return made.Destroy(ctx)
		}
	})
}
