// Package process supervises a workspace's commands from the host's side.
//
// A [Process] stands for a command and all that it starts. It has exited when its
// first process has, and is done when the last has; in between it lingers, and its
// output is still collected. Each ends for exactly one reason.
//
// Output is kept in files on the host, so that it outlasts the sandbox and its owner.
// The event log gets metadata only: never a command, a path or output.
package process

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
)

const (
	defaultGrace = 2 * time.Second
	// maxRunning bounds the memory that spools can take.
	maxRunning = 256
)

// Options configure a [Supervisor].
type Options struct {
	// Env is the environment that every command starts from.
	Env []string
	// Lease is where events are logged. Without one, none are.
	Lease *lease.Lease
	// Grace is how long a process has between SIGTERM and SIGKILL. Zero means
	// two seconds.
	Grace time.Duration
	// Dir is where processes and their output are kept, and its parent exists.
	// Without one, they are kept in memory.
	Dir string
	// Budget bounds the bytes that are kept. Zero means 2 MiB.
	Budget int64
	// Leaving, if set, reports whether [Supervisor.HandOver] is to be expected.
	Leaving func() bool
}

// Spec describes a command.
type Spec struct {
	// Argv[0] is looked up on the command's own PATH.
	Argv []string
	// Fallback, if set, is the program to run if Argv[0] is not found.
	Fallback string
	// Shown, if set, stands for Argv in the listing.
	Shown []string
	// Dir is absolute; empty means the workspace's root.
	Dir string
	// Env is added to the supervisor's.
	Env []string
	// Secrets are values to redact from the kept output and the listing.
	Secrets []string
	// Origin is a short fixed word for who starts it, such as exec or tool.
	Origin string
	// Tag is the starter's own name for it, if any.
	Tag string
	// Call is the tool call that starts it, if any.
	Call api.CallRef
	// Stdin gives it input to read instead of the null device.
	Stdin bool
	// Attended leaves out the variables that keep pagers and editors from waiting.
	Attended bool
	// Unkept means that its output is a protocol's traffic, which only Stdout gets.
	Unkept bool
	// Private means that its input is its starter's, and not for a model to type into.
	Private bool
	// Terminal runs it on a PTY, which is always its input too. A zero size
	// means 24 by 80.
	Terminal *api.TerminalSize
	// Confine, if set, makes the workspace read-only but for some paths.
	Confine *wire.Confinement
	// Reserved is for the listing. Confine is what enforces it.
	Reserved api.Reservation
	// Hide is as in [wire.StartRequest].
	Hide []string
	// Guest, if set, runs it instead of the supervisor's own.
	Guest *wire.Client
	// Timeout, if positive, terminates it unless it has exited by then.
	Timeout time.Duration
	// OutputLimit, if positive, kills it once it has printed more.
	OutputLimit int64
	// Survives has it go on in the background when its starter has gone.
	Survives bool
	// Background says that the starter does not wait for it.
	Background bool

	// Stdout and Stderr, if set, get every byte unredacted until it has
	// exited, and it waits for them. When Stdout fails, the command meets a
	// broken pipe. With neither set, Combined is implied unless Apart is.
	Stdout, Stderr io.Writer
	// Combined makes stdout and stderr one pipe, which keeps their order.
	Combined bool
	// Apart keeps stdout and stderr apart although nobody is given them.
	Apart bool
	// Started, if set, is called before any output is delivered.
	Started func(api.Process)
	// Notify, if set, is called once when a process that is in the background,
	// or lingered, is done. It must not block.
	Notify func(api.Process)

	deferred []func()
}

// Defer has f called once nothing runs or will run: after a failed start, or the
// end. As with Go's defer, the last comes first.
func (s *Spec) Defer(f func()) { s.deferred = append(slices.Clip(s.deferred), sync.OnceFunc(f)) }

// OnStart has f called before [Spec.Started] is.
func (s *Spec) OnStart(f func(api.Process)) {
	started := s.Started
	s.Started = func(p api.Process) {
		f(p)
		if started != nil {
			started(p)
		}
	}
}

// Release calls what was deferred, for a spec that will not be started. It is idempotent.
func (s *Spec) Release() {
	for _, f := range slices.Backward(s.deferred) {
		f()
	}
}

// AddEnv sets variables that outrank [Options.Env] for the commands that start from now on.
func (s *Supervisor) AddEnv(env []string) { s.added.Store(&env) }

func (s *Supervisor) env() []string {
	if added := s.added.Load(); added != nil {
		return slices.Concat(s.options.Env, *added)
	}
	return s.options.Env
}

// Supervisor keeps the processes of one guest.
type Supervisor struct {
	guest   *wire.Client
	options Options
	// added is what [Supervisor.AddEnv] was given last.
	added atomic.Pointer[[]string]

	// handed has the output of the processes that are to be taken over, by handle.
	handed map[string]*spool

	// trimming is held while output is given up, and taken before any other lock.
	trimming sync.Mutex

	mu        sync.Mutex
	processes []*Process // in the order of their start
}

// New returns a supervisor for a guest. The caller then calls [Supervisor.Recover].
func New(guest *wire.Client, options Options) *Supervisor {
	options.Grace = cmp.Or(options.Grace, defaultGrace)
	options.Budget = cmp.Or(options.Budget, defaultBudget)
	return &Supervisor{guest: guest, options: options, handed: map[string]*spool{}}
}

// Get fails with not_found.
func (s *Supervisor) Get(handle string) (*Process, error) {
	for _, p := range s.all() {
		if p.Handle() == handle {
			return p, nil
		}
	}
	return nil, fault.New(fault.NotFound, "there is no process %q in this workspace", handle).
		WithHint("berth ps --all lists the running ones and those that ended lately")
}

// List describes the running processes and the latest to have ended, oldest
// first.
func (s *Supervisor) List() []api.Process {
	list := []api.Process{}
	for _, p := range s.all() {
		list = append(list, p.Info())
	}
	return list
}

// Refresh asks the guest which survivors of lingering processes are left.
func (s *Supervisor) Refresh(ctx context.Context) {
	for _, p := range s.running() {
		p.refresh(ctx)
	}
}

// Running counts the processes that are not done.
func (s *Supervisor) Running() int { return len(s.running()) }

// AnyUnconfined reports whether a process is running that may change the whole workspace.
func (s *Supervisor) AnyUnconfined() bool {
	return slices.ContainsFunc(s.running(), func(p *Process) bool { return p.spec.Confine == nil })
}

// StopAll terminates every process for a reason, kills those that outlast the
// grace period, and waits until they are done.
func (s *Supervisor) StopAll(ctx context.Context, reason api.EndReason) error {
	return StopEach(ctx, s.running(), reason)
}

// StopEach is [Supervisor.StopAll] for some processes.
func StopEach(ctx context.Context, running []*Process, reason api.EndReason) error {
	failures := make([]error, len(running))
	var stopping sync.WaitGroup
	for i, p := range running {
		stopping.Go(func() { failures[i] = p.stopAndWait(ctx, api.StopTerminate, reason) })
	}
	stopping.Wait()
	return errors.Join(failures...)
}

func (s *Supervisor) all() []*Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.processes)
}

func (s *Supervisor) running() []*Process {
	return slices.DeleteFunc(s.all(), func(p *Process) bool { return closed(p.done) })
}

func (s *Supervisor) add(p *Process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := len(s.processes)
	for at > 0 && s.processes[at-1].info.Started.After(p.info.Started) { // which never changes
		at--
	}
	s.processes = slices.Insert(s.processes, at, p)
}

func (s *Supervisor) spoolPath(handle string) string {
	if s.options.Dir == "" {
		return ""
	}
	return filepath.Join(s.options.Dir, handle)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
