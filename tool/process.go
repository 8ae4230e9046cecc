package tool

import (
	"context"
	"io"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
)

// ProcessSpec describes a shell command line to start. It is plain data.
type ProcessSpec struct {
	Line string `json:"line"`
	// Dir is the workspace's top by default.
	Dir string `json:"dir,omitempty"`
	// Grants are what it may reach beyond the sandbox: hosts, as [gate.Network],
	// and paths, as [gate.Read] or [gate.Write] with Outside set. The call's plan
	// must have required each.
	Grants []gate.Requirement `json:"grants,omitempty"`
	// Reserve is what it may change, and what other writers wait for.
	Reserve api.Reservation `json:"reserve,omitzero"`
	// Stdin gives it a pipe to read instead of the null device.
	Stdin bool `json:"stdin,omitempty"`
	// Terminal runs it on a PTY, which is its input and all its output. A zero size
	// means 24 by 80. Where there is no PTY, the start fails with unsupported.
	Terminal *api.TerminalSize `json:"terminal,omitempty"`
	// Lossless delivers every byte unredacted, with stderr apart from stdout, and
	// the process waits while either is not read. Both end when the command exits,
	// even if it leaves others running. See [Process.Stdout].
	Lossless bool `json:"lossless,omitempty"`
	// Timeout sets its deadline, counted from the start. Zero means none.
	Timeout time.Duration `json:"timeout_ns,omitempty"`
	// Foreground is how long Start waits for it to exit, so that what it does by
	// then is one step to undo. If it has reserved nothing, it has the workspace to
	// itself meanwhile. With zero, it is in the background from the start.
	Foreground time.Duration `json:"foreground_ns,omitempty"`
}

// Access is what a process will really have, which may be less than it asked
// for: in a read-only session, or from an evidence tool, it is read-only.
type Access struct {
	// Dir is absolute, with every symbolic link followed.
	Dir string `json:"dir"`
	// Reserved has paths that are relative to the workspace, with every link followed.
	Reserved api.Reservation    `json:"reserved,omitzero"`
	Grants   []gate.Requirement `json:"grants,omitempty"`
}

// Prepared is a process that has passed the gate and holds its reservation, but
// has not started. It is closed, at the latest, when its call ends.
type Prepared interface {
	Access() Access
	// Start can be called once, and fails with invalid after that or after Close.
	// It fails with sandbox_unavailable if the access cannot be enforced. Any
	// failure frees the preparation. Once Start has returned, the end of the
	// context does not stop the process.
	Start(ctx context.Context) (Process, error)
	// Close frees a preparation that has not started, and otherwise does nothing.
	Close() error
}

// Process is a command with all that it starts. It belongs to the workspace, so it
// outlasts the call and the session, and its methods take any context. It is safe
// for concurrent use.
type Process interface {
	// Handle names it to berth ps and ProcessOutput. It is not a process id.
	Handle() string
	// Stdout reads its output from the first byte, and ends with it. Each call
	// returns the same reader.
	//
	// By default that is the kept output: stdout and stderr together, with secrets
	// redacted. The process never waits for it. A reader that falls a MiB behind
	// gets one error with the code limit, and can go on from what is still kept.
	Stdout() io.Reader
	// Stderr is empty unless the process is Lossless and has no terminal.
	Stderr() io.Reader
	// Write sends input, and waits while the process is not reading. It fails
	// with invalid if the process takes none, or has ended.
	Write(ctx context.Context, data []byte) error
	// CloseStdin sends the end of input.
	CloseStdin(ctx context.Context) error
	// Resize fails with invalid unless it has a terminal.
	Resize(ctx context.Context, size api.TerminalSize) error
	// Stop interrupts, terminates or kills it, and waits for its end. After an
	// interrupt, which it may survive, the wait is short. Stopping one that has
	// ended does nothing.
	Stop(ctx context.Context, mode api.StopMode) error
	// Wait waits until nothing of it is left, and gives its exit code, the reason
	// for its end and its times. The end of the context does not stop it.
	Wait(ctx context.Context) (api.Process, error)
}
