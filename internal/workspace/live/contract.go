package live

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/prepare/setupcache"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
)

// contractState is what running the contract adds to an owner.
type contractState struct {
	runner *readiness.Runner
	ports  readiness.Ports
	// env is added to every command's.
	env []string
	// untouched is true from [Workspace.Vouch] to the first use or the end of the
	// first proof.
	untouched atomic.Bool
	// proven is true once this owner has taken a proof to its end.
	proven atomic.Bool
	// proving is held, as a semaphore, until a proof's evidence is recorded.
	proving chan struct{}
}

// openContract starts nothing.
func (o *Workspace) openContract() (err error) {
	c, w := &o.contract, o.Record()
	if o.SharesLocalhost() {
		if c.ports, err = readiness.LeasePorts(o.opts.State.Join("ports"), w.Contract.Services); err != nil {
			return err
		}
	}
	c.env, c.proving = readiness.Environment(w, o.instance.Env, c.ports), make(chan struct{}, 1)
	c.runner = readiness.New(readiness.Options{Host: o, Ports: c.ports, Images: o.opts.Provider.Capabilities().Images, Admit: o.admit})
	return nil
}

// Vouch says that no agent has had a hand in the tree, so that its first set-up
// may fill the cache. That set-up gets a head start in the sandbox, so the host
// must have finished scanning the tree.
func (o *Workspace) Vouch(ctx context.Context) {
	o.contract.untouched.Store(true)
	o.contract.runner.Anticipate(ctx)
}

// Untouched reports whether what [Workspace.Vouch] said still holds.
func (o *Workspace) Untouched() bool { return o.contract.untouched.Load() }

func (o *Workspace) setupCache() setupcache.Cache {
	return setupcache.Cache{Dir: o.opts.State.Join("setup"), Budget: int64(o.Config().Setup.CacheBudget)}
}

// Prove runs the contract and records the evidence. A step that fails is no
// error. A proof that is cut short leaves the workspace not ready.
func (o *Workspace) Prove(ctx context.Context, req api.ReadyRequest) (api.Readiness, error) {
	return o.prove(ctx, req, false)
}

// EnsureReady is [Workspace.Prove], unless the workspace is ready by its turn.
func (o *Workspace) EnsureReady(ctx context.Context) (api.Readiness, error) {
	result, err := o.prove(ctx, api.ReadyRequest{}, true)
	if err != nil {
		return result, err
	}
	return result, o.reviveCaches(ctx)
}

func (o *Workspace) prove(ctx context.Context, req api.ReadyRequest, once bool) (result api.Readiness, err error) {
	select {
	case o.contract.proving <- struct{}{}:
		defer func() { <-o.contract.proving }()
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	earlier := o.Record().Readiness
	if o.lapsed() {
		earlier = nil
	}
	if once && earlier != nil && earlier.Outcome == api.OutcomeReady {
		return *earlier, nil
	}
	defer o.contract.untouched.Store(false)
	began := false
	run := func(ctx context.Context) (err error) {
		began = true
		before := o.Record().SetUp
		result, err = o.contract.runner.Prove(ctx, readiness.Proof{ReadyRequest: req, Cache: o.setupCache()})
		o.sealOutputs(before)
		return err
	}
	switch {
	case !o.contract.runner.Idle():
		err = o.Step(ctx, Step{Label: "berth ready", Access: permit.Request{Kind: permit.Command}, Setup: once && earlier == nil, own: true}, run)
	case once:
		err = run(ctx) // there is nothing to run: the sandbox passed its canary
	default:
		err = o.Step(ctx, Step{Label: "berth ready", own: true}, run)
	}
	if !began {
		return result, err
	}
	evidence := o.stamp(&result)
	if err != nil {
		evidence = nil
	}
	if err == nil && result.Outcome == api.OutcomeReady {
		o.noteMade(ctx)
	}
	o.contract.proven.Store(o.contract.proven.Load() || ctx.Err() == nil)
	return result, errors.Join(err, o.opts.Lease.Update(context.WithoutCancel(ctx), func(w *record.Workspace) { w.Readiness = evidence }))
}

// stamp says what a result is evidence of.
func (o *Workspace) stamp(result *api.Readiness) *api.Readiness {
	result.Commit, result.Sandbox, result.Time = o.Record().Repos[0].Head, o.instance.Level, time.Now()
	return result
}

// SetUp runs the set-up steps that can be done before a tree is claimed.
func (o *Workspace) SetUp(ctx context.Context) (result api.Readiness, err error) {
	err = o.Step(ctx, Step{Label: "set-up", Access: permit.Request{Kind: permit.Command}, Setup: true, own: true}, func(ctx context.Context) error {
		result, err = o.contract.runner.SetUp(ctx, o.setupCache())
		return err
	})
	return result, err
}

// Changes runs f within a proof, and reports whether it changed what
// checkpoints hold. When that cannot be told, the answer is no.
func (o *Workspace) Changes(ctx context.Context, label string, f func()) bool {
	opts := checkpoint.Options{Step: "berth ready", Setup: o.Record().Readiness == nil}
	before, failed := o.Capture(ctx, opts)
	f()
	opts.Step = label
	after, err := o.Capture(ctx, opts)
	return failed == nil && err == nil && after.ID != before.ID
}

// Validate runs one round of the contract's validation, as a step.
func (o *Workspace) Validate(ctx context.Context) (result api.Readiness, err error) {
	err = o.Step(ctx, Step{Label: "berth validate", Access: permit.Request{Kind: permit.Command}}, func(ctx context.Context) error {
		result, err = o.ValidateWithin(ctx)
		return err
	})
	return result, err
}

// ValidateWithin is [Workspace.Validate] for a caller that is in a step already.
func (o *Workspace) ValidateWithin(ctx context.Context) (api.Readiness, error) {
	result, err := o.contract.runner.Validate(ctx)
	return *o.stamp(&result), err
}

// ResumeServices brings back the services that a stop or a restore has ended,
// and waits until they are healthy. A place that has lost its files goes through
// the whole contract again, so the caller must not be in a step.
func (o *Workspace) ResumeServices(ctx context.Context) {
	if o.lapsed() {
		if result, err := o.EnsureReady(ctx); err != nil || result.Outcome != api.OutcomeReady {
			caller.Note(ctx, "%s was rebuilt from its last checkpoint and is not ready; berth ready says why", o.Record().Name)
		}
	}
	o.contract.runner.Resume(ctx)
}

// lapsed reports that the evidence is of a place that has been lost.
func (o *Workspace) lapsed() bool { return o.refilled && !o.contract.proven.Load() }

// Services describes the contract's services as they are now.
func (o *Workspace) Services() []api.Service { return o.contract.runner.Services() }
