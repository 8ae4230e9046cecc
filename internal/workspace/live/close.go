package live

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/provider"
)

// closeTimeout bounds each stage of closing, so that a stuck guest cannot hold up
// a workspace, or a daemon that is shutting down.
const closeTimeout = time.Minute

// Close ends the processes and the guest. To hibernate, it first saves what they
// leave, and if that fails where the sandbox has the only copy, the sandbox stays.
// A caller that can take no for an answer calls [Tree.SaveForStop] first. The
// lease is the caller's to release.
func (ws *Workspace) Close(ctx context.Context, mode provider.Mode) error {
	if mode == provider.Keep || ws.Ended() {
		return ws.tearDown(ctx, mode)
	}
	saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	if err := ws.Tree.beforeClose(saving, mode); err != nil {
		return errors.Join(err, ws.tearDown(ctx, provider.Keep))
	}
	return ws.tearDown(ctx, mode)
}

// windDown ends the processes of a sandbox whose files outlast a hibernation. It
// only logs a failure to save them, since the next use can still do that.
func (ws *Workspace) windDown(ctx context.Context, mode provider.Mode) {
	err := ws.quiesce(ctx)
	if err == nil && mode == provider.Hibernate {
		_, err = ws.Capture(ctx, checkpoint.Options{})
	}
	if err != nil {
		ws.opts.Logger.Warn("could not save before closing", "workspace", ws.Record().ID, "error", err)
	}
}

func (ws *Workspace) tearDown(ctx context.Context, mode provider.Mode) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	defer ws.ports.Release()
	if ws.Guest != nil {
		_ = ws.Guest.Close()
	} else {
		_ = ws.Instance.Stream.Close()
	}
	return ws.opts.Provider.Teardown(ctx, ws.opts.Place, mode)
}

// quiesce admits no more steps, ends the processes and waits for the steps.
func (ws *Workspace) quiesce(ctx context.Context) error {
	return ws.drain(ctx, func(ctx context.Context) error { return ws.Processes.StopAll(ctx, api.EndShutdown) })
}

// drain admits no more steps, and waits for those under way, whose processes stop ends.
func (ws *Workspace) drain(ctx context.Context, stop func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	drained := ws.steps.shut()
	for {
		// A step that was waiting for its permit may start one more process.
		if err := stop(ctx); err != nil {
			return err
		}
		select {
		case <-drained:
			return stop(ctx)
		case <-ctx.Done():
			return fault.New(fault.Busy, "a step in %s did not end: %w", ws.Record().Name, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Work is what a workspace holds beyond its branches.
type Work struct {
	// Checkpoint has all of it but Unsaved.
	Checkpoint  string
	Uncommitted []string
	Unsaved     []string
}

// SaveForRemoval ends the processes and saves everything, for the last time:
// whatever the outcome, no step is admitted until [Workspace.CancelRemoval].
// Judge may refuse. It is asked before any process is ended, so that a refusal
// changes nothing, and again if one was. Unless everyName is set, the work's
// Uncommitted may be only a part of it.
func (ws *Workspace) SaveForRemoval(
	ctx context.Context, everyName bool, judge func(Work) error,
) (work Work, err error) {
	quiet := false
	select {
	case <-ws.steps.shut():
		quiet = ws.Processes.Running() == 0
	default:
	}
	work, err = ws.assess(ctx, everyName)
	if err != nil {
		return work, err
	}
	if err := judge(work); err != nil || quiet {
		return work, err
	}
	if err := ws.quiesce(ctx); err != nil {
		return work, err
	}
	work, err = ws.assess(ctx, everyName)
	if err != nil {
		return work, err
	}
	return work, judge(work)
}

// CancelRemoval admits steps again, after a removal that did not go ahead.
func (ws *Workspace) CancelRemoval() { ws.steps.reopen() }

func (ws *Workspace) assess(ctx context.Context, everyName bool) (Work, error) {
	c, err := ws.Capture(ctx, checkpoint.Options{Full: true})
	if err != nil {
		return Work{}, err
	}
	snapshot, err := c.Snapshot(ctx, ws.opts.Worktrees)
	if err != nil {
		return Work{}, err
	}
	edited, err := ws.Tree.editedOnHost()
	if err != nil {
		return Work{}, err
	}
	work := Work{Checkpoint: c.ID, Unsaved: append(edited, c.Unsaved...)}
	if ws.Record().Empty() {
		work.Uncommitted = snapshot.Files()
		return work, nil
	}
	var listing errgroup.Group
	list := snapshot.SomeUncommitted
	if everyName {
		list = snapshot.Uncommitted
	}
	listing.Go(func() (err error) {
		work.Uncommitted, err = list(ctx)
		return err
	})
	err = ws.Git.Save(ctx)
	if fault.Is(err, fault.Unsaved) {
		work.Unsaved, err = append(work.Unsaved, err.Error()), nil
	}
	err = cmp.Or(listing.Wait(), err)
	return work, err
}
