package readiness

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/record"
)

const (
	// maxRestarts is how many times in a row a service is started again after
	// it has lasted less than steady.
	maxRestarts = 5
	steady      = time.Minute
)

// service is one of the contract's services. The runner's mutex guards the
// fields after port.
type service struct {
	contract.Service
	// watched is true while a goroutine looks after its sidecar. Runner.starting guards it.
	watched bool
	port    int

	state    api.ServiceState
	process  *process.Process
	address  string
	restarts int
}

// Services describes the services as they are now.
func (r *Runner) Services() (list []api.Service) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.services {
		view := api.Service{Name: s.Name, State: s.now(), Port: s.port}
		if view.State == api.ServiceRunning && s.address != "" {
			view.URL, view.Address = "http://"+s.address, s.address
		}
		if s.process != nil {
			view.Handle = s.process.Handle()
		}
		list = append(list, view)
	}
	return list
}

// now does not wait for the supervising goroutine to notice an end.
func (s *service) now() api.ServiceState {
	if s.state != api.ServiceRunning || s.process == nil {
		return s.state
	}
	switch s.process.Info().Reason {
	case "":
		return api.ServiceRunning
	case api.EndExited:
		return api.ServiceStarting
	default:
		return api.ServiceStopped
	}
}

// resumable is false for a service that runs, has failed or was ended on purpose.
func (s *service) resumable() bool {
	state := s.now()
	shutDown := s.process == nil || s.process.Info().Reason == api.EndShutdown
	return state == api.ServiceStarting || state == api.ServiceStopped && shutDown
}

func (r *Runner) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *Runner) serviceTasks(afterData bool) (tasks []task) {
	for _, s := range r.services {
		if s.AfterData == afterData {
			run := func(ctx context.Context) api.Step { return r.proveService(ctx, s) }
			tasks = append(tasks, task{api.PhaseService, s.Command, run})
		}
	}
	return tasks
}

func (r *Runner) proveService(ctx context.Context, s *service) api.Step {
	r.locked(func() { s.restarts = 0 })
	step := r.ensure(ctx, s, r.serviceSpec(ctx, s))
	if step.ExitCode != 0 || slices.Contains(r.Lease.Record().Started, s.Name) {
		return step
	}
	err := r.Lease.Update(ctx, func(w *record.Workspace) { w.Started = append(w.Started, s.Name) })
	if err != nil {
		return broken(err)
	}
	return step
}

// down returns the services that Resume has to start, in the order of a proof.
func (r *Runner) down() (down []*service) {
	started := r.Lease.Record().Started
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, afterData := range []bool{false, true} {
		for _, s := range r.services {
			if s.AfterData == afterData && slices.Contains(started, s.Name) && s.resumable() {
				down = append(down, s)
			}
		}
	}
	return down
}

// Resume starts the services that a proof had started and that a stop or a
// restore has ended since, and waits until they are healthy. The caller is told
// of one that fails, which is not tried again before the next proof.
func (r *Runner) Resume(ctx context.Context) {
	for _, s := range r.down() {
		caller.Status(ctx, "starting the service %s", s.Name)
		step := r.ensure(ctx, s, r.serviceSpec(ctx, s))
		if step.ExitCode != 0 && ctx.Err() == nil {
			caller.Note(ctx, "the service %s did not come back: it %s; berth ready tries again and shows its output",
				s.Name, step.Summary)
		}
	}
}

// Running returns the processes of the services that run.
func (r *Runner) Running() (running []*process.Process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.services {
		if s.process != nil && s.process.Info().State != api.ProcessEnded {
			running = append(running, s.process)
		}
	}
	return running
}

func (r *Runner) serviceSpec(ctx context.Context, s *service) process.Spec {
	spec := r.spec(ctx, api.PhaseService, s.Command)
	spec.Background = true
	if s.port != 0 {
		spec.Env = append(spec.Env, "PORT="+strconv.Itoa(s.port))
	}
	spec.Env = append(spec.Env, Expand(s.Env, slices.Concat(r.Env, spec.Env, []string{"PWD=" + r.tree}))...)
	return spec
}

// ensure starts a service unless it is running, and waits until it is healthy.
// One that does not become so is ended.
func (r *Runner) ensure(ctx context.Context, s *service, spec process.Spec) (step api.Step) {
	select {
	case r.starting <- struct{}{}:
		defer func() { <-r.starting }()
	case <-ctx.Done():
		return broken(ctx.Err())
	}
	p, err := r.launch(ctx, s, spec)
	switch sidecar := r.Images && s.Image != ""; {
	case err != nil:
		step = broken(err)
	case p == nil && !sidecar:
		step = api.Step{
			ExitCode: exitOther, Summary: "has only an image, which this provider cannot run", Party: api.PartyOperator,
			Hint: "make the workspace with --provider docker, or give the service a run command",
		}
	default:
		step = r.awaitHealth(ctx, s, p, spec)
	}
	state, address := api.ServiceRunning, ""
	if step.ExitCode != 0 {
		state = api.ServiceFailed
		if ctx.Err() != nil {
			state = api.ServiceStopped
		}
		if p != nil {
			_ = p.Stop(context.WithoutCancel(ctx), api.StopTerminate) // it fails only if the guest has ended
		}
	} else {
		address = r.forward(ctx, s)
		if p == nil {
			r.watchSidecar(ctx, s, spec)
		}
	}
	r.locked(func() {
		s.state, s.address = state, address
		if state == api.ServiceStopped {
			s.process, s.restarts = nil, 0
		}
	})
	r.recordHealth(s)
	step.Command = cmp.Or(s.Run, s.Image)
	if p != nil {
		step.Output = tail(p, step.ExitCode) + step.Output
	} else if r.Images {
		step.Command = cmp.Or(s.Image, s.Run)
	}
	return step
}

// forward makes a service's port reachable on the host, if it has one.
func (r *Runner) forward(ctx context.Context, s *service) string {
	if s.port == 0 {
		return ""
	}
	forward, err := r.Network.ForwardService(s.port)
	if err != nil {
		caller.Note(ctx, "the service %s has no address: %v", s.Name, err)
	}
	return strings.TrimPrefix(forward.URL, "http://")
}

// launch returns the service's running process, or nil if it has no command.
func (r *Runner) launch(ctx context.Context, s *service, spec process.Spec) (p *process.Process, err error) {
	r.locked(func() {
		p = s.process
		if s.now() != api.ServiceRunning {
			p, s.process, s.state = nil, nil, api.ServiceStarting
		}
	})
	if p != nil || s.Run == "" || r.Images && s.Image != "" {
		return p, nil
	}
	leave, err := r.Admit()
	if err != nil {
		return nil, err
	}
	defer leave()
	p, err = r.Processes.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	r.locked(func() { s.process = p })
	go r.supervise(s, p, spec)
	return p, nil
}

// supervise starts a service again that was healthy and has ended by itself.
func (r *Runner) supervise(s *service, p *process.Process, spec process.Spec) {
	<-p.Done()
	info := p.Info()
	if info.Reason != api.EndExited {
		return
	}
	var wait time.Duration
	// A pending health check gets to report the exit first.
	r.starting <- struct{}{}
	r.locked(func() {
		if s.process != p || s.state != api.ServiceRunning && s.restarts == 0 {
			return
		}
		if info.Ended.Sub(info.Started) > steady {
			s.restarts = 0
		}
		s.restarts++
		if s.restarts > maxRestarts {
			s.state = api.ServiceFailed
			return
		}
		s.state, wait = api.ServiceStarting, 50*time.Millisecond<<s.restarts
	})
	r.recordHealth(s)
	<-r.starting
	if wait == 0 {
		return
	}
	select {
	case <-time.After(wait):
		_ = r.Lease.Log(context.Background(),
			api.Event{Type: "service.restarted", Attrs: map[string]string{"service": s.Name}})
		r.ensure(context.Background(), s, spec)
	case <-r.Guest.Done():
	}
}
