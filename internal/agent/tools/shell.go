package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

const (
	origin        = "tool"
	progressEvery = 2 * time.Second
	// maxEnded bounds the ended processes whose output a session holds on to.
	maxEnded = 16
)

// shell runs a session's commands, and remembers how far it has read each.
type shell struct {
	options Options
	// noBash is set once bash has turned out to be missing.
	noBash atomic.Bool

	mu   sync.Mutex
	jobs map[string]*job
}

// run starts a command and waits until it has exited or the deadline, if there
// is one, has passed. A command that is waited for has the workspace to itself.
func (s *shell) run(ctx context.Context, w workspace, c command, deadline time.Time) (j *job, err error) {
	// The command runs under the call's context: the step's only bounds the wait for a permit.
	startAndWait := func(context.Context) (err error) {
		j, err = s.start(ctx, w, c)
		if err != nil {
			return err
		}
		if c.background {
			deadline = time.Now().Add(backgroundPatience)
		} else if c.terminal && time.Until(deadline) > terminalPatience {
			deadline = time.Now().Add(terminalPatience)
		}
		return j.wait(ctx, deadline)
	}
	if c.readOnly {
		leave, err := w.live.Admit()
		if err != nil {
			return nil, err
		}
		defer leave()
		err = startAndWait(ctx)
		return j, err
	}
	queued := ctx
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		queued, cancel = context.WithDeadline(ctx, deadline.Add(defaultPatience/8))
		defer cancel()
	}
	step := live.Step{Label: label(ctx), Command: c.line, Access: permit.Request{Exclusive: !c.background}}
	if c.dir != w.Root() {
		step.Command = "cd " + c.dir + "\n" + c.line
	}
	err = w.live.Step(queued, step, startAndWait)
	if j == nil && err != nil && queued.Err() != nil && ctx.Err() == nil {
		return nil, fault.New(fault.Busy, "other commands kept the workspace busy; nothing was run").
			WithHint("repeat the call")
	}
	return j, err
}

func (s *shell) start(ctx context.Context, w workspace, c command) (*job, error) {
	spec := process.Spec{
		Dir: c.dir, Origin: origin, Timeout: c.timeout, Background: c.background, Stdin: c.background && !c.terminal,
	}
	spec.Call = tool.Current(ctx).Ref()
	spec.Hide = w.Policy.Places.Globs(gate.Read, w.Policy.Rules.Deny)
	if s.options.Env != nil {
		spec.Env = slices.Clone(s.options.Env())
	}
	secretEnv, secrets := w.live.Secrets(ctx)
	spec.Env, spec.Secrets = append(spec.Env, secretEnv...), secrets
	if s.options.Secrets != nil {
		spec.Secrets = append(spec.Secrets, s.options.Secrets()...)
	}
	if c.terminal {
		spec.Terminal = &api.TerminalSize{Rows: 40, Cols: 120}
	}
	if c.readOnly {
		spec.Confine = &wire.Confinement{}
	} else {
		later := caller.WithProgress(context.WithoutCancel(ctx), nil)
		spec.Notify = func(api.Process) { go w.captureLate(later) }
	}
	j := &job{own: true, timeout: c.timeout}
	startWith := func(program string, spec process.Spec) (err error) {
		spec.Argv = []string{program, "-c", "--", c.line}
		j.blocked, err = w.live.Widen(ctx, &spec, c.extra)
		if err == nil {
			j.Process, err = w.live.Processes.Start(ctx, spec)
		}
		return err
	}
	var err error = wire.ProgramNotFound
	if !s.noBash.Load() {
		err = startWith("bash", spec)
	}
	if errors.Is(err, wire.ProgramNotFound) {
		s.noBash.Store(true)
		err = startWith("/bin/sh", spec)
	}
	if err != nil {
		return nil, err
	}
	s.remember(j)
	return j, nil
}

// captureLate gives what a background command changed a checkpoint of its own.
// If it fails, the next step captures the same.
func (w workspace) captureLate(ctx context.Context) {
	if release, err := w.live.Acquire(ctx, permit.Request{Exclusive: true}); err == nil {
		defer release()
		_, _ = w.live.Capture(ctx, checkpoint.Options{Step: label(ctx)})
	}
}

// wait stops the command if the caller gives up, and leaves it running if the
// deadline passes.
func (j *job) wait(ctx context.Context, deadline time.Time) error {
	var due <-chan time.Time
	if !deadline.IsZero() {
		due = time.After(time.Until(deadline))
	}
	for tick := time.Tick(progressEvery); ; {
		select {
		case <-j.Exited():
			_, err := j.Wait(context.WithoutCancel(ctx))
			return err
		case <-due:
			j.Background()
			return nil
		case <-ctx.Done():
			return errors.Join(ctx.Err(), j.Stop(context.WithoutCancel(ctx), api.StopTerminate))
		case <-tick:
			j.progress(ctx)
		}
	}
}

func (s *shell) remember(j *job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.jobs[j.Handle()] = j
	ended := slices.DeleteFunc(slices.Collect(maps.Values(s.jobs)), func(j *job) bool { return !j.reported })
	if len(ended) > maxEnded {
		oldest := slices.MinFunc(ended, func(a, b *job) int { return a.Info().Ended.Compare(b.Info().Ended) })
		delete(s.jobs, oldest.Handle())
	}
}

// find returns one of the session's own processes, or another of the workspace.
func (s *shell) find(ctx context.Context, w workspace, handle string) (*job, error) {
	s.mu.Lock()
	j := s.jobs[handle]
	s.mu.Unlock()
	if j != nil {
		return j, nil
	}
	all, err := w.processes(ctx)
	if err != nil {
		return nil, err
	}
	p, err := all.Get(handle)
	if err != nil {
		return nil, fault.From(err).WithHint("it may have ended long ago, or with an earlier run of the sandbox")
	}
	j = &job{Process: p}
	s.remember(j)
	return j, nil
}

// report describes a process for a result, so that its end needs no notice.
func (s *shell) report(j *job) api.Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := j.Info()
	j.reported = info.State == api.ProcessEnded
	return info
}

// blocked names, once each, the hosts that were refused while a command ran.
func (s *shell) blocked(j *job) (text string) {
	const most = 10
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.blocked == nil {
		return ""
	}
	for _, b := range j.blocked() {
		if slices.Contains(j.told, b.Target) || len(j.told) == most {
			continue
		}
		j.told = append(j.told, b.Target)
		line := fmt.Sprintf("[The sandbox blocked %s because %s.", b.Target, b.Reason)
		if len(b.Hosts) > 0 && !s.options.ReadOnly {
			hosts, _ := json.Marshal(b.Hosts) // strings
			line += fmt.Sprintf(" If the command needs it, repeat it with hosts=%s.", hosts)
		}
		text = withLine(text, line+"]")
	}
	// Whatever is blocked after its end is some other command's doing.
	if j.reported {
		j.blocked = nil
	}
	return text
}

// News names, once each, the session's background processes that have ended.
func (k *Kit) News() (text string) {
	k.shell.mu.Lock()
	defer k.shell.mu.Unlock()
	for _, handle := range slices.Sorted(maps.Keys(k.shell.jobs)) {
		j := k.shell.jobs[handle]
		info := j.Info()
		if j.reported || info.State != api.ProcessEnded {
			continue
		}
		j.reported = true
		if j.own && info.Background {
			text += fmt.Sprintf("\n[The background process %s has ended: %s. ProcessOutput has its output.]",
				handle, ending(info))
		}
	}
	return text
}

// Drain ends the processes that the session started and left running.
func (k *Kit) Drain(ctx context.Context) error {
	k.shell.mu.Lock()
	jobs := slices.Collect(maps.Values(k.shell.jobs))
	k.shell.mu.Unlock()
	errs := make([]error, len(jobs))
	var stopping sync.WaitGroup
	for i, j := range jobs {
		if j.own && j.Info().State != api.ProcessEnded {
			stopping.Go(func() { errs[i] = j.Stop(ctx, api.StopTerminate) })
		}
	}
	stopping.Wait()
	return errors.Join(errs...)
}
