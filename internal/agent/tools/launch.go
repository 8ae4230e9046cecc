package tools

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

// prepared implements [tool.Prepared], for Bash and for custom tools.
type prepared struct {
	shell   *shell
	w       workspace
	request tool.ProcessSpec
	spec    process.Spec
	step    live.Step
	// blocked is set if it has a proxy of its own.
	blocked func() []proxy.Blocked
	// began is when it was asked for, or when a custom tool came to start it.
	began time.Time
	// watch is how long its step waits for a background command to fail at once.
	watch time.Duration
	// used is set by the first Start or Close.
	used atomic.Bool
}

// prepare takes what a command that has passed the gate needs to run. Its
// directory is resolved already.
func (s *shell) prepare(ctx context.Context, w workspace, request tool.ProcessSpec) (*prepared, error) {
	if s.options.ReadOnly {
		request.Reserve = api.Reservation{ReadOnly: true}
	}
	p := &prepared{
		shell: s, w: w, request: request, spec: s.specOf(ctx, w, request),
		step:  live.Step{Label: label(ctx), Command: request.Line},
		began: time.Now(),
	}
	if request.Dir != w.Root() {
		p.step.Command = "cd " + request.Dir + "\n" + request.Line
	}
	if !request.Reserve.IsZero() {
		err := p.queue(ctx, func(queued context.Context, _ func() bool) error {
			return w.live.Reserve(queued, &p.spec, request.Reserve, p.step.Label)
		})
		if err != nil {
			return nil, err
		}
	}
	if len(request.Grants) == 0 {
		return p, nil
	}
	var err error
	p.blocked, err = w.live.Widen(ctx, &p.spec, extraAccess(request.Grants))
	if err != nil {
		p.spec.Release()
		return nil, err
	}
	return p, nil
}

func (s *shell) specOf(ctx context.Context, w workspace, request tool.ProcessSpec) process.Spec {
	spec := process.Spec{
		Argv: []string{"bash", "-c", "--", request.Line}, Fallback: plainShell, Dir: request.Dir, Origin: origin,
		Timeout: request.Timeout, Background: request.Foreground == 0, Call: tool.Current(ctx).Ref(),
		Stdin: request.Stdin && request.Terminal == nil,
		Hide:  w.Policy.Places.Globs(gate.Read, w.Policy.Rules.Deny),
	}
	if s.noBash.Load() {
		spec.Argv[0], spec.Fallback = plainShell, ""
	}
	if request.Terminal != nil {
		spec.Terminal = new(*request.Terminal)
	}
	if s.options.Env != nil {
		spec.Env = w.live.Conceal(ctx, s.options.Env())
	}
	secretEnv, secrets := w.live.Secrets(ctx)
	spec.Env, spec.Secrets = append(spec.Env, secretEnv...), secrets
	if s.options.Secrets != nil {
		spec.Secrets = append(spec.Secrets, s.options.Secrets()...)
	}
	if !request.Reserve.ReadOnly {
		later := caller.WithProgress(context.WithoutCancel(ctx), nil)
		spec.Notify = func(api.Process) { go w.live.CaptureLate(later, label(later)) }
	}
	return spec
}

func extraAccess(grants []gate.Requirement) (extra live.ExtraAccess) {
	for _, r := range grants {
		switch r.Kind {
		case gate.Network:
			extra.Hosts = append(extra.Hosts, r.Target)
		case gate.Read:
			extra.Read = append(extra.Read, r.Target)
		case gate.Write:
			extra.Write = append(extra.Write, r.Target)
		}
	}
	return extra
}

// queue bounds a wait for other commands, so that the call is answered in time.
// Calling through says that the wait is over.
func (p *prepared) queue(ctx context.Context, wait func(queued context.Context, through func() bool) error) error {
	queued, cancel := context.WithCancel(live.WithPatience(ctx, p.shell.options.Patience))
	defer cancel()
	limit := p.shell.options.Patience + defaultPatience/8 - time.Since(p.began)
	if p.request.Foreground == forever {
		limit = forever
	}
	giveUp := time.AfterFunc(limit, cancel)
	defer giveUp.Stop()
	err := wait(queued, giveUp.Stop)
	if fault.Is(err, fault.Canceled) && ctx.Err() == nil {
		return fault.New(fault.Busy, "other commands kept the workspace busy; nothing was run").
			WithHint("repeat the call")
	}
	return err
}

func (p *prepared) Access() tool.Access {
	reserved := p.spec.Reserved
	reserved.Write = slices.Clone(reserved.Write)
	return tool.Access{Dir: p.request.Dir, Reserved: reserved, Grants: slices.Clone(p.request.Grants)}
}

func (p *prepared) Close() error {
	if !p.used.Swap(true) {
		p.spec.Release()
	}
	return nil
}

func (p *prepared) Start(ctx context.Context) (tool.Process, error) {
	if p.used.Swap(true) {
		return nil, fault.New(fault.Invalid, "this process has been started or closed already").
			WithHint("prepare another")
	}
	p.began = time.Now()
	j, err := p.start(ctx)
	if err != nil {
		if j != nil && !j.GoOn() { // the tool gets no handle to stop it by
			err = errors.Join(err, j.Stop(context.WithoutCancel(ctx), api.StopTerminate))
		}
		return nil, err
	}
	return started{j, p.shell}, nil
}

// start starts the command as a step, and waits in that step until it has exited
// or it is time to leave it in the background.
func (p *prepared) start(ctx context.Context) (j *job, err error) {
	defer func() {
		if j == nil {
			p.spec.Release()
		}
	}()
	spawnAndWait := func() (err error) {
		j, err = p.spawn(ctx)
		switch {
		case err != nil:
			return err
		case !p.spec.Background:
			return j.wait(ctx, p.leaveAt())
		case p.watch > 0:
			return j.wait(ctx, time.Now().Add(p.watch))
		}
		return nil
	}
	if p.spec.Reserved.ReadOnly {
		leave, err := p.w.live.Admit()
		if err != nil {
			return nil, err
		}
		defer leave()
		err = spawnAndWait()
		return j, err
	}
	step := p.step
	step.Reserved = len(p.spec.Reserved.Write) > 0
	if !p.spec.Background {
		step.Access = permit.Request{Exclusive: !step.Reserved, Paths: p.spec.Reserved.Write}
	}
	err = p.queue(ctx, func(queued context.Context, through func() bool) error {
		if p.spec.Background && !step.Reserved {
			if err := p.w.live.AwaitReservations(queued); err != nil {
				return err
			}
		}
		return p.w.live.Step(queued, step, func(context.Context) error {
			through()
			return spawnAndWait()
		})
	})
	return j, err
}

// leaveAt is when a command that starts now goes to the background. One that may
// stay for no more than the session's patience has its time in the queue counted
// against that, so that the call is answered in time.
func (p *prepared) leaveAt() time.Time {
	stay, patience := p.request.Foreground, p.shell.options.Patience
	if stay <= patience {
		stay = min(stay, patience-time.Since(p.began))
	}
	return time.Now().Add(stay)
}

func (p *prepared) spawn(ctx context.Context) (_ *job, err error) {
	s, spec := p.shell, p.spec
	j := &job{own: true, timeout: spec.Timeout, blocked: p.blocked}
	if j.blocked == nil {
		j.blocked = p.w.live.Network.Proxy.Watch()
	}
	var pipes []*process.Pipe
	if p.request.Lossless {
		pipes = []*process.Pipe{process.NewPipe(), process.NewPipe()}
		spec.Stdout, spec.Stderr = pipes[0], pipes[1]
	}
	if paths := spec.Reserved.Write; len(paths) > 0 {
		s.seen.invalidate(paths)
		spec.Defer(func() { s.seen.invalidate(paths) })
	}
	j.Process, err = p.w.live.Processes.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	if j.Info().Command[0] == plainShell {
		s.noBash.Store(true)
	}
	j.stdout, j.stderr = j.Reader(), strings.NewReader("")
	if p.request.Lossless {
		j.stdout, j.stderr = pipes[0], pipes[1]
	}
	for _, pipe := range pipes {
		go pipe.CloseAfter(j.Process)
	}
	s.remember(j)
	return j, nil
}

// started implements [tool.Process]. It lists its methods, so that a type
// assertion leads to no others.
type started struct {
	j     *job
	shell *shell
}

func (p started) Handle() string { return p.j.Handle() }

func (p started) Stdout() io.Reader { return struct{ io.Reader }{p.j.stdout} }

func (p started) Stderr() io.Reader { return struct{ io.Reader }{p.j.stderr} }

func (p started) Write(ctx context.Context, data []byte) error { return p.j.Write(ctx, data) }

func (p started) CloseStdin(ctx context.Context) error { return p.j.CloseStdin(ctx) }

func (p started) Resize(ctx context.Context, size api.TerminalSize) error {
	return p.j.Resize(ctx, size)
}

func (p started) Stop(ctx context.Context, mode api.StopMode) error {
	defer p.noteEnd(ctx)
	return p.j.Stop(ctx, mode)
}

// noteEnd spares the model the news of an end that one of its calls has seen.
func (p started) noteEnd(ctx context.Context) {
	if tool.Current(ctx).ID != "" && ctx.Err() == nil && p.j.Info().State == api.ProcessEnded {
		p.shell.report(p.j)
	}
}

func (p started) Wait(ctx context.Context) (api.Process, error) {
	defer p.noteEnd(ctx)
	select {
	case <-p.j.Done():
		return p.j.Wait(context.WithoutCancel(ctx))
	case <-ctx.Done():
		return p.j.Info(), ctx.Err()
	}
}
