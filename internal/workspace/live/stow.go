package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/store"
)

// origins knows which of a sandbox's caches berth can produce again: those that
// its first set-up left, for as long as nothing in any of them changes.
type origins struct {
	mu sync.Mutex
	// used is true once anything but the contract has run.
	used bool
	// unpacked came from the store, and made from the host's tree or from set-up.
	unpacked, made []string
	// changed is when the last of made was written.
	changed int64
}

// touch notes a use of the workspace by anything but its contract, and reports
// whether it is the first.
func (o *Workspace) touch() (first bool) {
	o.contract.untouched.Store(false)
	o.origins.mu.Lock()
	defer o.origins.mu.Unlock()
	first, o.origins.used = !o.origins.used, true
	return first
}

// noteMade follows a proof that passed. After a failure nothing counts as made,
// and so all is kept.
func (o *Workspace) noteMade(ctx context.Context) {
	g := &o.origins
	g.mu.Lock()
	defer g.mu.Unlock()
	if !o.separate() || g.used {
		return
	}
	caches, err := o.checkpoints.Caches(ctx)
	if caches = without(caches, g.unpacked); err != nil || len(caches) == 0 {
		return
	}
	if changed, err := o.lastChange(ctx, caches); err == nil {
		g.made, g.changed = caches, changed
	}
}

func (o *Workspace) lastChange(ctx context.Context, paths []string) (int64, error) {
	extent, err := wire.MeasureTree.Call(ctx, o.guest, wire.MeasureRequest{Root: o.Record().Root, Paths: paths})
	return extent.Changed, err
}

// sortCaches tells the caches that have to be kept from those that can be made
// again. Set-up may overwrite any that it made, so it is all of those or none.
func (o *Workspace) sortCaches(ctx context.Context) (keep, rebuild []string, _ error) {
	caches, err := o.checkpoints.Caches(ctx)
	g := &o.origins
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil || len(g.made) == 0 {
		return caches, nil, err
	}
	if changed, err := o.lastChange(ctx, g.made); err != nil || changed != g.changed {
		return caches, nil, nil
	}
	return without(caches, g.made), g.made, nil
}

func without(paths, others []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return slices.Contains(others, path) })
}

// Stow ends the processes of a sandbox that keeps no files, and saves all that
// it would take with it. The owner then admits no step, and is to be closed.
// After a failure it goes on as before, and one that can be foreseen has ended no
// process. For any other sandbox Stow does nothing.
func (o *Workspace) Stow(ctx context.Context) (err error) {
	if !o.ephemeral || o.Ended() || o.stowed {
		return nil
	}
	defer func() {
		if err != nil {
			o.steps.reopen()
		}
	}()
	if o.Busy() {
		if err := o.refuseToLose(o.rehearseStow(ctx)); err != nil {
			return err
		}
	}
	return o.refuseToLose(o.stow(ctx))
}

func (o *Workspace) refuseToLose(unsaved []string, err error) error {
	name := o.Record().Name
	if err != nil {
		return fmt.Errorf("%s could not be saved, and its sandbox keeps no files; it was not stopped: %w", name, err)
	}
	if len(unsaved) == 0 {
		return nil
	}
	return fault.New(fault.Unsaved, "%s has work that cannot be saved (%s), and its sandbox keeps no files; it was not stopped", name, git.Few(unsaved)).
		WithHint("delete what you can do without in berth shell %s, or raise the budget under [checkpoints] in config.toml", name)
}

// rehearseStow stores none of the home, which has the logins of running agents.
func (o *Workspace) rehearseStow(ctx context.Context) ([]string, error) {
	unsaved, err := o.SaveSeparate(ctx)
	if err != nil {
		return nil, err
	}
	keep, _, err := o.sortCaches(ctx)
	if err != nil {
		return nil, err
	}
	more, err := o.checkpoints.CheckFolders(ctx, checkpoint.Folders{Home: true, Caches: keep})
	return append(unsaved, more...), err
}

// stow saves as much as it can, and names the rest.
func (o *Workspace) stow(ctx context.Context) ([]string, error) {
	stopping, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if err := o.quiesce(stopping); err != nil {
		return nil, err
	}
	unsaved, err := o.SaveSeparate(ctx)
	if err != nil {
		return nil, err
	}
	keep, rebuild, err := o.sortCaches(ctx)
	if err != nil {
		return nil, err
	}
	if err := o.awaitLogins(stopping); err != nil {
		return nil, err
	}
	folders := checkpoint.Folders{Home: true, Caches: keep, Rebuild: len(rebuild) > 0}
	if len(unsaved) > 0 { // the sandbox may live on, and outdate them
		folders = checkpoint.Folders{Home: true, Partial: true}
	}
	caller.Status(ctx, "saving the home and the caches of %s", o.Record().Name)
	more, err := o.checkpoints.SaveFolders(ctx, folders)
	if unsaved = append(unsaved, more...); err != nil || len(unsaved) > 0 {
		return unsaved, err
	}
	o.stowed = true
	attrs := map[string]string{"kept": listed(append([]string{"~"}, keep...)), "dropped": listed(rebuild)}
	return nil, o.opts.Lease.Log(ctx, api.Event{Type: "workspace.stowed", Attrs: attrs})
}

// listed bounds a list of paths for an event.
func listed(paths []string) string {
	const most = 20
	if len(paths) > most {
		paths = append(paths[:most:most], fmt.Sprintf("and %d more", len(paths)-most))
	}
	return strings.ToValidUTF8(strings.Join(paths, ", "), "?")
}

// awaitLogins waits until the agents that have ended have given theirs back.
func (o *Workspace) awaitLogins(ctx context.Context) error {
	for {
		o.loans.mu.Lock()
		lent := len(o.loans.files)
		o.loans.mu.Unlock()
		if lent == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return fault.New(fault.Busy, "an agent's login is still in the home of %s", o.Record().Name)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// SaveSeparate takes a full checkpoint of a guest with files of its own, whatever
// has become of the host's tree, and names what that cannot hold. For any other
// guest it does nothing.
func (o *Workspace) SaveSeparate(ctx context.Context) (unsaved []string, _ error) {
	if !o.separate() || o.Ended() {
		return nil, nil
	}
	c, err := o.checkpoints.Take(ctx, checkpoint.Options{Full: true, Live: o.Busy()})
	if err != nil {
		return nil, err
	}
	if err := o.advance(ctx, c); err != nil {
		return nil, err
	}
	if err = o.git.Stow(ctx); fault.Is(err, fault.Unsaved) {
		return append(c.Unsaved, err.Error()), nil
	}
	return c.Unsaved, err
}

// KeepCaches does for a sandbox with files of its own what the trash does for a
// tree on the host. It follows [Workspace.Seal], which a failure takes back.
func (o *Workspace) KeepCaches(ctx context.Context) (err error) {
	if !o.separate() {
		return nil
	}
	defer func() {
		if err != nil {
			o.steps.reopen()
		}
	}()
	keep, _, err := o.sortCaches(ctx)
	if err != nil {
		return err
	}
	expires := time.Now().Add(time.Duration(o.Config().Trash.Keep))
	unsaved, err := o.checkpoints.SaveFolders(ctx, checkpoint.Folders{Caches: keep, Expires: expires})
	switch {
	case err != nil:
		return fmt.Errorf("%s could not be saved, so nothing was removed: %w", git.Few(keep), err)
	case len(unsaved) > 0:
		caller.Note(ctx, "the budget for checkpoints has no room for these caches, so they are not kept: %s", git.Few(unsaved))
	case len(keep) > 0:
		caller.Note(ctx, "berth revive brings back %s until %s", git.Few(keep), expires.Format(time.DateOnly))
	}
	return nil
}

// reviveCaches brings back the caches that the workspace's removal saved, unless
// it has been worked in since. It follows set-up, which would overwrite them.
func (o *Workspace) reviveCaches(ctx context.Context) error {
	if !o.separate() || !o.checkpoints.Archive().HasRemovedFolders(ctx) {
		return nil
	}
	if first := o.touch(); !first {
		return nil
	}
	leave, err := o.admit()
	if err != nil {
		return err
	}
	defer leave()
	release, err := o.permits.Acquire(ctx, permit.Request{Kind: permit.Command})
	if err != nil {
		return err
	}
	defer release()
	done, err := o.checkpoints.UnpackFolders(ctx)
	if err != nil {
		return err
	}
	o.origins.mu.Lock()
	o.origins.made = nil
	o.origins.mu.Unlock()
	return o.opts.Lease.Apply(ctx, []store.Change{done.Spent})
}
