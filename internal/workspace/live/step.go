package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"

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
	Label string
	// Command is the line that it runs, if Label does not have all of that.
	Command string
	Access  permit.Request
	// Writes is for a step in which berth itself writes files that Access does
	// not name. It is called under the permit, and returns their paths.
	// If a reservation is in their way, it is called again after that has ended.
	Writes func(context.Context) ([]string, error)
	// Yield, if set, is called before the step gives its permit back to wait for a
	// reservation. It lets go of whatever Writes holds.
	Yield func()
	// Reserved marks the step of a process that holds a reservation of Access.
	Reserved bool
	// Setup marks berth's own preparation, which undo does not go back over.
	Setup bool
	// contractOnly marks a step that runs nothing but the contract.
	contractOnly bool
}

// Step runs a change under its permit, once no process has reserved what that
// covers, and between two checkpoints. The first holds edits made from outside, so
// that undoing the step keeps them, and without it nothing is run. The second is
// taken whether or not run succeeds. Both hold the files that berth itself writes,
// whatever their size.
//
// If the second fails after a command in a shared tree, that is only noted: the
// files are safe on the host, and the next step refuses until it has saved them.
func (ws *Workspace) Step(ctx context.Context, step Step, run func(context.Context) error) error {
	if !step.contractOnly {
		ws.noteUse()
	}
	release, writes, err := ws.acquireUnreserved(ctx, step)
	if err != nil {
		return err
	}
	defer release()

	before, err := ws.Capture(ctx, checkpoint.Options{Hold: writes})
	if err != nil {
		return ws.refuseStep(err)
	}
	if len(before.Unsaved) > 0 {
		return fault.New(fault.Unsaved, "no copy of %s could be kept, so nothing was written", git.Few(before.Unsaved)).
			WithHint("move it out of the way, or raise the budgets under [checkpoints] in config.toml")
	}
	if !step.Setup && len(writes) == 0 {
		defer ws.Checkpoints.Protect(ctx, cmp.Or(step.Command, step.Label))()
	}
	if !step.Setup {
		defer ws.Checkpoints.Underway(step.Label)()
	}
	runErr := run(ctx)
	after := checkpoint.Options{Step: cmp.Or(step.Label, "step"), Setup: step.Setup, Hold: writes}
	if _, err := ws.Capture(context.WithoutCancel(ctx), after); err != nil {
		if runErr == nil && (len(writes) > 0 || !ws.Tree.Shared() || fault.Is(err, fault.Fenced)) {
			return fault.New(fault.OutcomeUnknown, "the step ran, but what it changed could not be saved: %w", err).
				WithHint("%s", cmp.Or(fault.From(err).Hint, "look at the workspace before repeating it"))
		}
		caller.Note(ctx, "no checkpoint was taken after this step: %v", err)
	}
	ws.Tree.afterStep(ctx)
	return runErr
}

// refuseStep explains a failure to save first. No command can make room then, so
// the way out must not need one.
func (ws *Workspace) refuseStep(cause error) error {
	refusal := fault.From(fmt.Errorf("the workspace could not be saved first, so nothing was done: %w", cause))
	if refusal.Code != fault.Limit || !ws.Tree.Shared() {
		return refusal
	}
	wayOut := "you can delete its files without berth: they are in " + ws.Record().Root
	return refusal.WithHint("%s", strings.TrimSpace(refusal.Hint+"\n"+wayOut))
}

// Capture takes a checkpoint without a permit, and records the commits that it
// found checked out.
func (ws *Workspace) Capture(ctx context.Context, opts checkpoint.Options) (checkpoint.Checkpoint, error) {
	// A tree that was deleted from outside must not be saved as an empty one.
	w := ws.Record()
	for _, u := range ws.opts.Worktrees {
		if u.Branch == "" {
			continue
		}
		if _, err := os.Lstat(u.Tree); errors.Is(err, fs.ErrNotExist) {
			return checkpoint.Checkpoint{}, w.MissingTree(u.Tree)
		}
	}
	opts.Live = opts.Live || ws.Processes.Running() > 0
	c, err := ws.Checkpoints.Take(ctx, opts)
	if err != nil {
		return c, err
	}
	return c, ws.recordHeads(ctx, c)
}

// CaptureLate saves what a process in the background has changed, once no step is under
// way. With a label, that becomes a step. After a failure, the next step saves it.
func (ws *Workspace) CaptureLate(ctx context.Context, label string) {
	release, err := ws.Acquire(ctx, permit.Request{Exclusive: true})
	if err != nil {
		return
	}
	defer release()
	_, _ = ws.Capture(ctx, checkpoint.Options{Step: label})
}

func (ws *Workspace) recordHeads(ctx context.Context, c checkpoint.Checkpoint) error {
	ws.heads.Lock()
	defer ws.heads.Unlock()
	moved := map[int]string{}
	for i, r := range ws.Record().Repos {
		for _, state := range c.States {
			if state.Worktree == r.Rel && state.Operation == "" && state.Commit != r.Head {
				moved[i] = state.Commit
			}
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return ws.Lease.Update(ctx, func(w *record.Workspace) {
		for i, head := range moved {
			w.Repos[i].Head = head
		}
	})
}

// Acquire is [Workspace.Admit] and then waits for a permit. It is for taking a
// checkpoint between steps: one in the middle of a command would split it for undo.
func (ws *Workspace) Acquire(ctx context.Context, access permit.Request) (release func(), err error) {
	ws.noteUse()
	return ws.acquire(ctx, access)
}

func (ws *Workspace) acquire(ctx context.Context, access permit.Request) (release func(), err error) {
	leave, err := ws.admit()
	if err != nil {
		return nil, err
	}
	giveBack, err := ws.permits.Acquire(ctx, access)
	if err != nil {
		leave()
		return nil, err
	}
	return func() {
		giveBack()
		leave()
	}, nil
}

// Admit registers work that is no step, but that a stop or a removal has to wait
// for. It fails with busy once one of them has begun.
func (ws *Workspace) Admit() (leave func(), err error) {
	ws.noteUse()
	return ws.admit()
}

func (ws *Workspace) admit() (leave func(), err error) {
	if !ws.steps.enter() {
		return nil, fault.New(fault.Busy, "%s is being stopped or removed; nothing was done", ws.Record().Name).
			WithHint("repeat the command")
	}
	return sync.OnceFunc(ws.steps.leave), nil
}

// noteUse precedes anything that runs in the workspace but its contract.
func (ws *Workspace) noteUse() {
	ws.Contract.pristine.Store(false)
	ws.Tree.noteUse()
}
