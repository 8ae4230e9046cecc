// Package readiness runs a workspace's contract: it proves the workspace ready,
// validates its work and keeps its services running. Every command goes through
// the guest, with the environment and the home that an agent's commands get.
package readiness

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/network"
	"github.com/berth/berth/internal/prepare/setupcache"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/provider"
)

// The time limits of steps that the contract gives none.
const (
	longStep     = 30 * time.Minute // set-up and validation
	shortStep    = 10 * time.Minute // checks and data hooks
	serviceStart = 2 * time.Minute
)

// Options are what a runner needs of the live workspace.
type Options struct {
	Lease     *lease.Lease
	Guest     *wire.Client
	Instance  provider.Instance
	Processes *process.Supervisor
	Network   *network.Network
	// Env is what every command starts from.
	Env   []string
	Ports Ports
	// Images is true when services that have an image run as sidecars.
	Images  bool
	Secrets func(ctx context.Context) (env, values []string)
	// Logins are the user's for registries that commands can use.
	Logins []managers.Login
	// SetupSecrets gives a set-up step the secrets that nothing else gets.
	SetupSecrets func(ctx context.Context, spec *process.Spec) error
	// Uncacheable returns texts that keep an output out of the cache.
	Uncacheable func(ctx context.Context) []string
	// Pristine reports that nothing but berth's own set-up has run in the tree.
	Pristine func() bool
	// Changes runs f and reports whether that changed what checkpoints hold.
	Changes func(ctx context.Context, label string, f func()) bool
	// Admit must be held while a service is started outside a step.
	Admit func() (leave func(), err error)
}

// Runner runs the contract of one live workspace. Its caller runs one proof or
// validation at a time, under a permit.
type Runner struct {
	Options
	contract contract.Contract
	// tree is that of the repository that the contract came from.
	tree     string
	services []*service
	// starting is held, as a semaphore, while services are being started.
	starting chan struct{}
	mu       sync.Mutex
}

// New starts nothing.
func New(opts Options) *Runner {
	w := opts.Lease.Record()
	r := &Runner{Options: opts, contract: w.Contract, tree: w.First().Path, starting: make(chan struct{}, 1)}
	for _, s := range w.Contract.Services {
		r.services = append(r.services, &service{Service: s, port: opts.Ports.Of(s), state: api.ServiceStopped})
	}
	return r
}

// Proof says how to prove.
type Proof struct {
	api.ReadyRequest
	// Cache is not used if its budget is zero.
	Cache setupcache.Cache
	// Reached is told of each step as it begins.
	Reached func(api.Progress)
}

// Idle reports whether a proof would have nothing to run.
func (r *Runner) Idle() bool { return len(r.proofTasks(Proof{})) == 0 }

// Prove runs the contract. A step that fails is part of the result. An error
// means that the proof was cut short, and so is evidence of nothing.
func (r *Runner) Prove(ctx context.Context, proof Proof) (api.Readiness, error) {
	tasks := r.proofTasks(proof)
	for i, t := range tasks {
		tasks[i].run = func(ctx context.Context) api.Step {
			proof.Reached(api.Progress{Kind: api.ProgressStatus, Message: t.label(), Step: i + 1, Steps: len(tasks)})
			return t.run(ctx)
		}
	}
	return r.perform(ctx, "readiness", tasks)
}

func (r *Runner) proofTasks(proof Proof) (tasks []task) {
	c, setups := r.contract, &setups{Runner: r, proof: proof}
	for i, step := range c.Setup {
		run := func(ctx context.Context) api.Step { return setups.run(ctx, i) }
		tasks = append(tasks, task{api.PhaseSetup, step.Command, run})
	}
	tasks = append(tasks, r.serviceTasks(false)...)
	if c.Data.Clone != "" {
		again := proof.Reset && c.Data.Reset == ""
		run := func(ctx context.Context) api.Step { return r.clone(ctx, again) }
		tasks = append(tasks, task{api.PhaseClone, r.hook(c.Data.Clone), run})
	}
	if proof.Reset {
		tasks = append(tasks, r.hookTask(api.PhaseReset, c.Data.Reset)...)
	}
	tasks = append(tasks, r.hookTask(api.PhaseMigrate, c.Data.Migrate)...)
	tasks = append(tasks, r.serviceTasks(true)...)
	for _, venv := range r.Lease.Record().Editable {
		tasks = append(tasks, r.importTask(venv))
	}
	for _, check := range c.Checks {
		tasks = append(tasks, r.commandTask(api.PhaseCheck, check, shortStep))
	}
	return append(tasks, r.hookTask(api.PhaseSkewCheck, c.Data.SkewCheck)...)
}

// Validate runs one round of the contract's validation.
func (r *Runner) Validate(ctx context.Context) (api.Readiness, error) {
	var tasks []task
	if c := r.contract; len(c.Validate) > 0 && c.Data.ResetBetweenRounds {
		tasks = r.hookTask(api.PhaseReset, c.Data.Reset)
	}
	for _, line := range r.contract.Validate {
		command := contract.Command{Run: line, Timeout: r.contract.ValidateTimeout}
		tasks = append(tasks, r.commandTask(api.PhaseValidate, command, longStep))
	}
	return r.perform(ctx, "validation", tasks)
}

func (r *Runner) commandTask(phase api.Phase, c contract.Command, usual time.Duration) task {
	return task{phase, c, func(ctx context.Context) api.Step { return r.shell(ctx, phase, c, usual) }}
}

func (r *Runner) dir(c contract.Command) string { return filepath.Join(r.tree, c.Dir) }
