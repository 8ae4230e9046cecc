package live

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/prepare/carry"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/prepare/setupcache"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
)

// Contract runs the workspace's berth.toml: its set-up, services, checks and
// validation.
type Contract struct {
	ws     *Workspace
	runner *readiness.Runner
	// pristine is true from [Contract.MarkPristine] to the first use or the end
	// of the first proof.
	pristine atomic.Bool
	// lapsed is true while the recorded evidence is about a sandbox that has since
	// lost what set-up made.
	lapsed atomic.Bool
	// proving is held, as a semaphore, until a proof's evidence is recorded.
	proving chan struct{}
	// reached is the step that a proof has come to, until its evidence is recorded.
	reached atomic.Pointer[api.Progress]
}

// newContract starts nothing. Env is what every command starts from.
func newContract(ws *Workspace, env []string) *Contract {
	c := &Contract{ws: ws, proving: make(chan struct{}, 1)}
	c.runner = readiness.New(readiness.Options{
		Lease: ws.Lease, Guest: ws.Guest, Instance: ws.Instance, Processes: ws.Processes, Network: ws.Network,
		Env: env, Ports: ws.ports, Images: ws.opts.Provider.Capabilities().Images,
		Secrets: ws.Secrets, SetupSecrets: ws.giveSetupSecrets, Uncacheable: ws.uncacheable,
		Pristine: c.pristine.Load, Changes: c.changes, Admit: ws.admit, Logins: ws.lent,
	})
	return c
}

// MarkPristine says that no agent has had a hand in the tree, so that its first
// set-up may fill the cache.
func (c *Contract) MarkPristine() { c.pristine.Store(true) }

func (c *Contract) setupCache() setupcache.Cache {
	return setupcache.Cache{Dir: c.ws.opts.State.Join("setup"), Budget: int64(c.ws.Config().Setup.CacheBudget)}
}

// Prove runs the contract and records the evidence. A step that fails is no
// error. A proof that is cut short leaves the workspace not ready.
func (c *Contract) Prove(ctx context.Context, req api.ReadyRequest) (api.Readiness, error) {
	return c.prove(ctx, req, false)
}

// EnsureReady is [Contract.Prove], unless the workspace is ready, which a proof
// that is under way may yet make it.
func (c *Contract) EnsureReady(ctx context.Context) (api.Readiness, error) {
	result, err := c.prove(ctx, api.ReadyRequest{}, true)
	if err != nil {
		return result, err
	}
	return result, c.ws.Tree.reviveCaches(ctx)
}

func (c *Contract) prove(ctx context.Context, req api.ReadyRequest, once bool) (result api.Readiness, err error) {
	select {
	case c.proving <- struct{}{}:
		defer func() { <-c.proving }()
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	earlier := c.ws.Record().Readiness
	if c.lapsed.Load() {
		earlier = nil
	}
	if once && earlier != nil && earlier.Outcome == api.OutcomeReady {
		return *earlier, nil
	}
	defer c.pristine.Store(false)
	defer c.reached.Store(nil)
	began := false
	run := func(ctx context.Context) (err error) {
		began = true
		before := c.ws.Record().SetUp
		result, err = c.runner.Prove(ctx, readiness.Proof{
			ReadyRequest: req, Cache: c.setupCache(), Reached: func(p api.Progress) { c.reached.Store(&p) },
		})
		if c.pristine.Load() && !slices.Equal(before, c.ws.Record().SetUp) {
			c.ws.Tree.afterFirstSetUp()
		}
		return err
	}
	switch {
	case !c.runner.Idle():
		err = c.ws.Step(ctx, Step{
			Label: "berth ready", Access: permit.Request{Exclusive: true}, Setup: once && earlier == nil,
			contractOnly: true,
		}, run)
	case once:
		err = run(ctx) // there is nothing to run: the sandbox has passed its self-test
	default:
		err = c.ws.Step(ctx, Step{Label: "berth ready", contractOnly: true}, run)
	}
	if !began {
		return result, err
	}
	evidence := c.stamp(&result)
	if err != nil {
		evidence = nil
	} else if result.Outcome == api.OutcomeReady {
		c.ws.Tree.afterReady(ctx)
	}
	if ctx.Err() == nil {
		c.lapsed.Store(false)
	}
	recorded := c.ws.Lease.Update(context.WithoutCancel(ctx), func(w *record.Workspace) { w.Readiness = evidence })
	return result, errors.Join(err, recorded)
}

// Preparing returns the step that a proof has reached, or nil while none is under way.
func (c *Contract) Preparing() *api.Progress { return c.reached.Load() }

// stamp says what a result is evidence of.
func (c *Contract) stamp(result *api.Readiness) *api.Readiness {
	result.Commit, result.Sandbox, result.Time = c.ws.Record().First().Head, c.ws.Instance.Level, time.Now()
	return result
}

// changes runs f within a proof, and reports whether it changed what
// checkpoints hold. When that cannot be told, the answer is no.
func (c *Contract) changes(ctx context.Context, label string, f func()) bool {
	opts := checkpoint.Options{Step: "berth ready", Setup: c.ws.Record().Readiness == nil}
	before, failed := c.ws.Capture(ctx, opts)
	f()
	opts.Step = label
	after, err := c.ws.Capture(ctx, opts)
	return failed == nil && err == nil && after.ID != before.ID
}

// Validate runs one round of the contract's validation. The caller is in a step,
// unless the sandbox is a scratch one.
func (c *Contract) Validate(ctx context.Context) (api.Readiness, error) {
	result, err := c.runner.Validate(ctx)
	return *c.stamp(&result), err
}

// ResumeServices brings back the services that a stop or a restore has ended,
// and waits until they are healthy. A sandbox that has lost its files goes through
// the whole contract again, so the caller must not be in a step.
func (c *Contract) ResumeServices(ctx context.Context) {
	if c.lapsed.Load() {
		result, err := c.EnsureReady(ctx)
		if err != nil || result.Outcome != api.OutcomeReady {
			caller.Note(ctx, "%s was rebuilt from its last checkpoint and is not ready; berth ready says why",
				c.ws.Record().Name)
		}
	}
	c.runner.Resume(ctx)
}

// StopServices ends the services, so that [Contract.ResumeServices] starts them afresh.
func (c *Contract) StopServices(ctx context.Context) error {
	return process.StopEach(ctx, c.runner.Running(), api.EndShutdown)
}

// Services describes the contract's services as they are now.
func (c *Contract) Services() []api.Service { return c.runner.Services() }

// rebuild is [checkpoint.Config.Rebuild]. It produces a folder in the way that
// the tree first got it: by a set-up step, or from the user's checkout.
func (c *Contract) rebuild(ctx context.Context, folder string) error {
	w := c.ws.Record()
	caller.Status(ctx, "putting back %s", folder)
	if inTree, err := filepath.Rel(w.First().Rel, folder); err == nil {
		found, err := c.runner.Remake(ctx, c.setupCache(), inTree)
		if err != nil {
			return err
		}
		if found { // the evidence, which a set-up step withdraws, holds again
			return c.ws.Lease.Update(ctx, func(now *record.Workspace) { now.Readiness = w.Readiness })
		}
	}
	if !slices.Contains(w.Carried, folder) {
		return checkpoint.ErrCannotRebuild
	}
	return c.carryAgain(ctx, folder)
}

func (c *Contract) carryAgain(ctx context.Context, folder string) error {
	w := c.ws.Record()
	path := filepath.Join(w.Root, folder)
	for _, worktree := range slices.Backward(c.ws.opts.Worktrees) {
		if worktree.Repo.Root == "" || !subpath.Within(worktree.Tree, path) {
			continue
		}
		scratch := filepath.Join(w.Dir.Host(), "carrying")
		if err := c.ws.opts.Discard(scratch); err != nil {
			return err
		}
		if err := os.Mkdir(scratch, 0o700); err != nil {
			return err
		}
		defer func() { _ = c.ws.opts.Discard(scratch) }() // or the next time does
		dir := path[len(worktree.Tree)+1:]
		if err := carry.Again(ctx, worktree, dir, scratch, w.Dir.Home()); err != nil {
			return err
		}
		return c.ws.Tree.moveIn(ctx, scratch, dir, worktree.Tree)
	}
	return checkpoint.ErrCannotRebuild
}
