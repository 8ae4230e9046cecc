package live

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
)

// Work is what a workspace holds beyond its branches.
type Work struct {
	// Checkpoint has all of it but Unsaved.
	Checkpoint  string
	Uncommitted []string
	Unsaved     []string
}

// Seal ends the workspace's processes and saves everything, for the last time:
// no step is admitted afterwards. Judge may refuse. It is asked before any
// process is ended, so that a refusal changes nothing, and again if one was.
// Unless everyName is set, the work's Uncommitted may be only a part of it.
func (o *Workspace) Seal(ctx context.Context, everyName bool, judge func(Work) error) (work Work, err error) {
	defer func() {
		if err != nil {
			o.steps.reopen()
		}
	}()
	quiet := false
	select {
	case <-o.steps.shut():
		quiet = o.processes.Running() == 0
	default:
	}
	if work, err = o.assess(ctx, everyName); err != nil {
		return work, err
	}
	if err := judge(work); err != nil || quiet {
		return work, err
	}
	stopping, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if err := o.quiesce(stopping); err != nil {
		return work, err
	}
	if work, err = o.assess(ctx, everyName); err != nil {
		return work, err
	}
	return work, judge(work)
}

func (o *Workspace) assess(ctx context.Context, everyName bool) (Work, error) {
	c, err := o.Capture(ctx, checkpoint.Options{Full: true})
	if err != nil {
		return Work{}, err
	}
	snapshot, err := c.Snapshot(ctx, o.opts.Worktrees)
	if err != nil {
		return Work{}, err
	}
	edited, err := o.editedOnHost()
	if err != nil {
		return Work{}, err
	}
	work := Work{Checkpoint: c.ID, Unsaved: append(edited, c.Unsaved...)}
	var listing errgroup.Group
	list := snapshot.SomeUncommitted
	if everyName {
		list = snapshot.Uncommitted
	}
	listing.Go(func() (err error) {
		work.Uncommitted, err = list(ctx)
		return err
	})
	if err = o.git.Save(ctx); fault.Is(err, fault.Unsaved) {
		work.Unsaved, err = append(work.Unsaved, err.Error()), nil
	}
	err = cmp.Or(listing.Wait(), err)
	return work, err
}
