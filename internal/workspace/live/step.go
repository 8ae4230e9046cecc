package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
)

// Step is one thing that may change the workspace.
type Step struct {
	// Label names it in the log.
	Label  string
	Access permit.Request
	// Writes is for a step in which berth itself writes files that Access does
	// not name. It is called under the permit, and returns their paths.
	Writes func(context.Context) ([]string, error)
	// Setup marks berth's own preparation, which undo does not go back over.
	Setup bool
	// own marks a step that runs nothing but the contract.
	own bool
}

// Step runs a change under its permit and between two checkpoints. The first
// holds edits made from outside, so that undoing the step keeps them; the
// second is taken whether or not run succeeds.
//
// Both hold the files that berth itself writes, whatever their size, and such a
// step does not go ahead without the first. A command does, with a note, because
// a command is how a full disk gets repaired; unless the checkpoints are the only
// lasting copy of the files.
func (o *Workspace) Step(ctx context.Context, step Step, run func(context.Context) error) error {
	if !step.own {
		o.touch()
	}
	leave, err := o.admit()
	if err != nil {
		return err
	}
	defer leave()
	release, err := o.permits.Acquire(ctx, step.Access)
	if err != nil {
		return err
	}
	defer release()

	writes := step.Access.Paths
	if step.Writes != nil {
		if writes, err = step.Writes(ctx); err != nil {
			return err
		}
	}
	strict := len(writes) > 0 || o.separate()
	before, err := o.Capture(ctx, checkpoint.Options{Hold: writes})
	if err != nil {
		if strict || ctx.Err() != nil || o.Ended() || fault.Is(err, fault.Fenced) || fault.Is(err, fault.Missing) {
			return fmt.Errorf("the workspace could not be saved first, so nothing was done: %w", err)
		}
		caller.Note(ctx, "no checkpoint was taken before this step: %v", err)
	}
	if len(before.Unsaved) > 0 {
		return fault.New(fault.Unsaved, "no copy of %s could be kept, so nothing was written", git.Few(before.Unsaved)).
			WithHint("move it out of the way, or raise the budgets under [checkpoints] in config.toml")
	}
	if !step.Setup && len(writes) == 0 {
		defer o.checkpoints.Protect(ctx, step.Label)()
	}
	if !step.Setup {
		defer o.checkpoints.Underway(step.Label)()
	}
	runErr := run(ctx)
	after := checkpoint.Options{Step: cmp.Or(step.Label, "step"), Setup: step.Setup, Hold: writes}
	if _, err := o.Capture(context.WithoutCancel(ctx), after); err != nil {
		if runErr == nil && (strict || fault.Is(err, fault.Fenced)) {
			return fault.New(fault.OutcomeUnknown, "the step ran, but what it changed could not be saved: %w", err).
				WithHint("%s", cmp.Or(fault.From(err).Hint, "look at the workspace before repeating it"))
		}
		caller.Note(ctx, "no checkpoint was taken after this step: %v", err)
	}
	o.noteExposed(ctx)
	return runErr
}

// Capture takes a checkpoint without a permit, and advances the recorded heads.
func (o *Workspace) Capture(ctx context.Context, opts checkpoint.Options) (checkpoint.Checkpoint, error) {
	// A tree that was deleted from outside must not be saved as an empty one.
	w := o.Record()
	for _, u := range o.opts.Worktrees {
		if u.Branch == "" {
			continue
		}
		if _, err := os.Lstat(u.Tree); errors.Is(err, fs.ErrNotExist) {
			return checkpoint.Checkpoint{}, w.MissingTree(u.Tree)
		}
	}
	opts.Live = opts.Live || o.processes.Running() > 0
	c, err := o.checkpoints.Take(ctx, opts)
	if err != nil {
		return c, err
	}
	return c, o.advance(ctx, c)
}

func (o *Workspace) advance(ctx context.Context, c checkpoint.Checkpoint) error {
	o.heads.Lock()
	defer o.heads.Unlock()
	moved := map[int]string{}
	for i, r := range o.Record().Repos {
		for _, state := range c.States {
			if state.Worktree == r.Rel && state.Operation == "" && state.Commit != r.Head {
				moved[i] = state.Commit
			}
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return o.opts.Lease.Update(ctx, func(w *record.Workspace) {
		for i, head := range moved {
			w.Repos[i].Head = head
		}
	})
}

// Admit registers work that a stop or a removal has to wait for. It fails with
// busy once one of them has begun. Step admits itself.
func (o *Workspace) Admit() (leave func(), err error) {
	o.touch()
	return o.admit()
}

func (o *Workspace) admit() (leave func(), err error) {
	if !o.steps.enter() {
		return nil, fault.New(fault.Busy, "%s is being stopped or removed; nothing was done", o.Record().Name).WithHint("repeat the command")
	}
	return sync.OnceFunc(o.steps.leave), nil
}

// quiesce admits no more steps, ends the processes and waits for the steps.
func (o *Workspace) quiesce(ctx context.Context) error {
	drained := o.steps.shut()
	for {
		// A step that was waiting for its permit may start one more process.
		if err := o.processes.StopAll(ctx, api.EndShutdown); err != nil {
			return err
		}
		select {
		case <-drained:
			return o.processes.StopAll(ctx, api.EndShutdown)
		case <-ctx.Done():
			return fault.New(fault.Busy, "a step in %s did not end: %w", o.Record().Name, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
