package process

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

const longestTag = 256

// Process is a command that has started, with all that it starts.
type Process struct {
	supervisor *Supervisor
	handle     string
	spec       Spec
	remote     *wire.Process
	spool      *spool
	output     *collector
	// writing is held, as a semaphore, while input is on its way.
	writing              chan struct{}
	inputClosed, midLine atomic.Bool
	// detaching is set by [Supervisor.HandOver].
	detaching atomic.Bool
	// inherited says that an earlier supervisor started it.
	inherited bool

	settled chan struct{} // closed when Wait has its answer
	done    chan struct{}
	// detached is closed, in place of those, when it has been left to the next supervisor.
	detached chan struct{}
	// abandoned is closed when Spec.Stdout has stalled a stop for too long, or its reader has gone.
	abandoned chan struct{}
	abandon   func()

	mu   sync.Mutex
	info api.Process
	// stopping is the reason of the stop that is bound to end it, if any.
	stopping    api.EndReason
	interrupted time.Time
	stops       int
	timers      []*time.Timer
	failure     error
	lostOutput  error
	// exitedAt is the cursor after the output of its first process.
	exitedAt int64
}

// Start starts a command. The context bounds only the start. An error from the
// guest matches one of the [wire.StartFailure] values.
func (s *Supervisor) Start(ctx context.Context, spec Spec) (*Process, error) {
	p := newProcess(s, "p"+strings.ToLower(rand.Text()[:9]), spec)
	if err := p.start(ctx); err != nil {
		spec.Release()
		return nil, err
	}
	return p, nil
}

func newProcess(s *Supervisor, handle string, spec Spec) *Process {
	spec.Argv = slices.Clone(spec.Argv)
	p := &Process{
		supervisor: s, handle: handle, spec: spec, spool: newSpool(s.spoolPath(handle)),
		writing: make(chan struct{}, 1), detached: make(chan struct{}),
		settled: make(chan struct{}), done: make(chan struct{}), abandoned: make(chan struct{}),
		info: api.Process{
			Handle: handle, Command: []string{}, Origin: spec.Origin, State: api.ProcessRunning,
			TTY: spec.Terminal != nil, Background: spec.Background, CallRef: spec.Call,
			Reserved: spec.Reserved, Tag: spec.Tag, Workdir: spec.Dir,
		},
	}
	p.abandon = sync.OnceFunc(func() { close(p.abandoned) })
	p.output = &collector{p: p}
	p.output.add(spec.Stdout, api.Stdout)
	p.output.add(spec.Stderr, api.Stderr)
	shown := spec.Shown
	if shown == nil {
		shown = spec.Argv
	}
	for _, arg := range shown {
		p.info.Command = append(p.info.Command, Redact(arg, spec.Secrets))
	}
	return p
}

func (p *Process) request() wire.StartRequest {
	spec := p.spec
	r := wire.StartRequest{
		Argv: spec.Argv, Dir: spec.Dir, Env: slices.Concat(p.supervisor.env(), spec.Env),
		Stdin: spec.Stdin, Attended: spec.Attended, Confine: spec.Confine, Hide: spec.Hide,
		MergeOutput: spec.Combined || !spec.Apart && spec.Stdout == nil && spec.Stderr == nil,
	}
	if size := spec.Terminal; size != nil {
		r.Terminal = &wire.Size{Rows: cmp.Or(size.Rows, 24), Cols: cmp.Or(size.Cols, 80)}
		r.Env = slices.Concat(p.supervisor.env(), []string{"TERM=xterm-256color"}, spec.Env)
	}
	return r
}

func (p *Process) start(ctx context.Context) error {
	s, spec := p.supervisor, p.spec
	switch {
	case len(spec.Argv) == 0 || spec.Argv[0] == "":
		return fault.New(fault.Invalid, "there is no command to run")
	case spec.Timeout < 0:
		return fault.New(fault.Invalid, "the time limit %s is negative", spec.Timeout).
			WithHint("leave it out for no limit")
	case spec.OutputLimit < 0:
		return fault.New(fault.Invalid, "the output limit %d is negative", spec.OutputLimit).
			WithHint("leave it out for no limit")
	case len(spec.Tag) > longestTag:
		return fault.New(fault.Invalid, "a tag has at most %d bytes, and this one has %d", longestTag, len(spec.Tag))
	case s.Running() >= maxRunning:
		return fault.New(fault.Limit, "the workspace already runs %d commands", maxRunning).
			WithHint("berth ps lists them, and berth kill stops one")
	}
	// The event comes first, so that a crash cannot leave a process unrecorded.
	p.info.Started = time.Now()
	if err := s.log(ctx, startedEvent(p.info)); err != nil {
		return err
	}
	remote, err := cmp.Or(spec.Guest, s.guest).Start(ctx, p.request())
	if spec.Fallback != "" && errors.Is(err, wire.ProgramNotFound) {
		p.spec.Argv[0], p.info.Command[0] = spec.Fallback, spec.Fallback
		remote, err = cmp.Or(spec.Guest, s.guest).Start(ctx, p.request())
	}
	if err != nil {
		s.tryLog(failedEvent(p.info, err))
		return err
	}
	p.remote, p.info.PID = remote, remote.Started().PID
	p.spool.describe(p.info)
	p.begin()
	return nil
}

// begin supervises a process that the guest runs.
func (p *Process) begin() {
	spec, limit := p.spec, p.spec.Timeout
	if p.inherited {
		limit -= time.Since(p.info.Started)
	}
	if spec.Timeout > 0 {
		p.mu.Lock()
		p.after(limit, func() {
			switch info := p.Info(); {
			case info.State != api.ProcessRunning:
			case info.Background: // whose output nobody may ever read
				_ = p.stopAndWait(context.Background(), api.StopTerminate, api.EndTimedOut)
			default:
				_ = p.stop(context.Background(), api.StopTerminate, api.EndTimedOut)
			}
		})
		p.mu.Unlock()
	}
	p.supervisor.add(p)
	if spec.Started != nil {
		spec.Started(p.Info())
	}
	go p.follow()
}

// after runs f later, unless the process is done by then. The lock is held.
func (p *Process) after(delay time.Duration, f func()) {
	p.timers = append(p.timers, time.AfterFunc(delay, f))
}

func (p *Process) follow() {
	err := p.remote.Copy(p.output.streams[0], p.output.streams[1], p.exit)
	if errors.Is(err, wire.ErrDetached) && p.detaching.Load() { // unasked, it is the guest's failure
		p.leave()
		return
	}
	_ = p.remote.Close()
	p.output.flush()
	p.finish(err)
}

func (p *Process) exit(exit wire.Exit) {
	p.mu.Lock()
	p.info.ExitCode, p.info.Signal = &exit.Code, exit.Signal
	p.exitedAt = p.spool.length()
	// Under a stop the survivors are about to end too, and the answer waits.
	lingers := len(exit.Survivors) > 0 && p.stopping == ""
	if lingers {
		p.info.State, p.info.Survivors = api.ProcessLingering, exit.Survivors
	}
	p.mu.Unlock()
	if lingers {
		p.Background()
		close(p.settled)
	}
}

func (p *Process) exitCursor() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.exitedAt
}

func (p *Process) lingers() bool { return p.Info().State == api.ProcessLingering }

func (p *Process) finish(failure error) {
	p.mu.Lock()
	for _, timer := range p.timers {
		timer.Stop()
	}
	lingered := p.info.State == api.ProcessLingering
	switch {
	case p.stopping != "":
		p.info.Reason = p.stopping
	case failure != nil:
		p.info.Reason, p.failure = api.EndFailed, failure
	case !p.interrupted.IsZero() &&
		(p.info.Signal == "SIGINT" || time.Since(p.interrupted) < p.supervisor.options.Grace):
		// One that shrugged an interrupt off and ended much later just exited.
		p.info.Reason = api.EndInterrupted
	default:
		p.info.Reason = api.EndExited
	}
	p.info.State, p.info.Ended, p.info.Survivors = api.ProcessEnded, time.Now(), nil
	p.mu.Unlock()

	info := p.Info()
	if p.supervisor.owns() { // else the next owner may have called it lost
		p.spool.describe(info)
	}
	p.supervisor.tryLog(completedEvent(info))
	p.spec.Release()
	if info.Background && p.spec.Notify != nil {
		p.spec.Notify(info)
	}
	p.supervisor.trim()
	p.spool.close()
	close(p.done)
	if !lingered {
		close(p.settled)
	}
}

// Handle is the process's opaque name.
func (p *Process) Handle() string { return p.handle }

// Info describes the process as it is now.
func (p *Process) Info() api.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	info := p.info
	info.OutputBytes, info.Reserved.Write = p.spool.length(), slices.Clone(info.Reserved.Write)
	return info
}

func (p *Process) refresh(ctx context.Context) {
	if !p.lingers() {
		return
	}
	members, err := p.remote.Members(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.info.State == api.ProcessLingering {
		p.info.Survivors = members
	}
}

// Exited is closed when the process lingers or is done. All that its first
// process printed can be read by then.
func (p *Process) Exited() <-chan struct{} { return p.settled }

// Done is closed when nothing of the process is left.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for [Process.Exited]. The end of the context does not stop the
// process. It fails with outcome_unknown if the sandbox died, and when output
// was lost because a writer of the spec failed.
func (p *Process) Wait(ctx context.Context) (api.Process, error) {
	select {
	case <-p.settled:
	case <-ctx.Done():
		return p.Info(), ctx.Err()
	}
	info := p.Info()
	p.mu.Lock()
	defer p.mu.Unlock()
	if info.ExitCode != nil {
		return info, p.lostOutput
	}
	return info, p.failure
}

// Background says that the starter has stopped waiting. It reports false if the
// process has ended already, in which case Spec.Notify is not called.
func (p *Process) Background() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.info.State == api.ProcessEnded {
		return false
	}
	if !p.info.Background {
		p.info.Background = true
		// Under the lock, so that it cannot follow the event of the end.
		p.supervisor.tryLog(event(p.info, "backgrounded", nil))
	}
	return true
}
