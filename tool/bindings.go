package tool

import (
	"context"
	"io"
	"time"

	"github.com/berth/berth/api"
)

// Need is a set of bindings that a definition asks for.
type Need uint

// The needs, which combine with |.
const (
	NeedReader Need = 1 << iota
	NeedWorkspace
	NeedProcesses
	NeedDelegation
)

// Bindings are a tool's ways to the world. Those that its definition did not
// ask for are nil.
//
// They hold a tool to the policy. What a plan required has passed the gate;
// anything else is judged on the spot, and fails with denied unless it needs
// no question.
type Bindings struct {
	Reader    Reader
	Workspace Workspace
	Processes Processes
	Delegate  Delegate
	// Activity is given to every tool, without a need.
	Activity Publisher

	resources *resources
}

// Reader is a workspace that can only be read. Names are relative to it, or
// absolute inside it; any other fails with path_escape.
type Reader interface {
	// Resolve returns a name's canonical path: absolute, with every symbolic
	// link followed. The file need not exist.
	Resolve(ctx context.Context, name string) (string, error)
	// Open fails with not_found.
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// Glob returns, in order, the relative names of the files that match a
	// pattern such as src/**/*.go, less those that git ignores or rules deny.
	// It fails with limit when there are more than 100,000.
	Glob(ctx context.Context, pattern string) ([]string, error)
}

// Workspace is a workspace that can be changed. Each change is atomic and is
// followed by a checkpoint.
type Workspace interface {
	Reader
	// WriteFile makes missing directories, and keeps an existing file's mode.
	WriteFile(ctx context.Context, name string, content []byte) error
	// Remove deletes a file. It fails with not_found.
	Remove(ctx context.Context, name string) error
}

// Processes runs commands in the workspace's sandbox.
type Processes interface {
	// Run waits for a command. One that runs and fails is not an error.
	Run(ctx context.Context, c Command) (Output, error)
	// Prepare takes what a process needs, and spawns nothing. It needs the context
	// of a plan's Run, which has the call's grant. It waits for whoever holds what
	// it would reserve, and fails with busy, naming them, when the session's
	// patience runs out. It also fails with denied, invalid, limit, not_found,
	// path_escape or unsupported.
	Prepare(ctx context.Context, spec ProcessSpec) (Prepared, error)
}

// Command is a shell command line to run.
type Command struct {
	Line string
	// Dir is the workspace's top by default.
	Dir string
	// Timeout of zero means until the context ends.
	Timeout time.Duration
	// ReadOnly has the kernel keep the command from changing the workspace.
	// For an evidence tool it is always set.
	ReadOnly bool
}

// Output is how a command ended.
type Output struct {
	// Text is stdout and stderr together. When it is long, its middle is left
	// out and a line says so.
	Text     string
	ExitCode int
	TimedOut bool
}

// onlyReader and readOnlyProcesses are wrappers rather than conversions, so
// that a type assertion does not lead back to the whole.
type (
	onlyReader        struct{ Reader }
	readOnlyProcesses struct{ all Processes }
)

func (p readOnlyProcesses) Run(ctx context.Context, c Command) (Output, error) {
	c.ReadOnly = true
	return p.all.Run(ctx, c)
}

func (p readOnlyProcesses) Prepare(ctx context.Context, spec ProcessSpec) (Prepared, error) {
	spec.Reserve, spec.Grants = api.Reservation{ReadOnly: true}, nil
	return p.all.Prepare(ctx, spec)
}
