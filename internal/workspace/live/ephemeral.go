package live

import (
	"context"
	"fmt"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/provider"
)

// ephemeralTree is a remote tree that no stop leaves behind, so its home and its
// caches have to be saved too.
type ephemeralTree struct {
	remoteTree
	// saved is true once the sandbox has nothing left to lose.
	saved bool
	// warned has the paths that the caller has been told are not being saved.
	warned sync.Map
}

func (t *ephemeralTree) beforeClose(ctx context.Context, mode provider.Mode) error {
	switch {
	case t.saved:
		return nil
	case mode == provider.Hibernate:
		return t.refuseToLose(t.saveAll(ctx))
	}
	return t.remoteTree.beforeClose(ctx, mode)
}

func (t *ephemeralTree) SaveForStop(ctx context.Context) (err error) {
	if t.ws.Ended() || t.saved {
		return nil
	}
	defer func() {
		if err != nil {
			t.ws.steps.reopen()
		}
	}()
	if t.ws.Busy() {
		if err := t.refuseToLose(t.rehearse(ctx)); err != nil {
			return err
		}
	}
	return t.refuseToLose(t.saveAll(ctx))
}

func (t *ephemeralTree) refuseToLose(unsaved []string, err error) error {
	name := t.ws.Record().Name
	if err != nil {
		return fmt.Errorf("%s could not be saved, and its sandbox keeps no files; it was not stopped: %w", name, err)
	}
	if len(unsaved) == 0 {
		return nil
	}
	return fault.New(fault.Unsaved,
		"%s has work that cannot be saved (%s), and its sandbox keeps no files; it was not stopped",
		name, git.Few(unsaved)).
		WithHint("delete what you can do without in berth shell %s, "+
			"or raise the budget under [checkpoints] in config.toml", name)
}

// rehearse names what saveAll would leave unsaved. It stores none of the home,
// which has the logins of running agents.
func (t *ephemeralTree) rehearse(ctx context.Context) ([]string, error) {
	unsaved, err := t.SaveRemote(ctx)
	if err != nil {
		return nil, err
	}
	keep, _, err := t.sortCaches(ctx)
	if err != nil {
		return nil, err
	}
	more, err := t.ws.Checkpoints.CheckFolders(ctx, checkpoint.Folders{Home: true, Caches: keep})
	return append(unsaved, more...), err
}

// saveAll saves as much as it can, and names the rest.
func (t *ephemeralTree) saveAll(ctx context.Context) ([]string, error) {
	stopping, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	if err := t.ws.quiesce(stopping); err != nil {
		return nil, err
	}
	unsaved, err := t.SaveRemote(ctx)
	if err != nil {
		return nil, err
	}
	keep, rebuild, err := t.sortCaches(ctx)
	if err != nil {
		return nil, err
	}
	if !t.ws.Home.AwaitReturns(stopping) {
		return nil, fault.New(fault.Busy, "an agent's login is still in the home of %s", t.ws.Record().Name)
	}
	// They are unpacked over the home, so they must not be the older.
	if err := t.ws.SaveConversations(ctx); err != nil {
		return nil, err
	}
	folders := checkpoint.Folders{Home: true, Caches: keep, Rebuild: len(rebuild) > 0}
	if len(unsaved) > 0 { // the sandbox may live on, and outdate them
		folders = checkpoint.Folders{Home: true, Partial: true}
	}
	caller.Status(ctx, "saving the home and the caches of %s", t.ws.Record().Name)
	more, err := t.ws.Checkpoints.SaveFolders(ctx, folders)
	unsaved = append(unsaved, more...)
	if err != nil || len(unsaved) > 0 {
		return unsaved, err
	}
	t.saved = true
	attrs := map[string]string{"kept": listed(append([]string{"~"}, keep...)), "dropped": listed(rebuild)}
	// From here the sandbox has to end: what a further step wrote would not be saved.
	err = t.ws.Lease.Log(ctx, api.Event{Type: "workspace.stowed", Attrs: attrs})
	if err != nil {
		t.ws.opts.Logger.Warn("could not log what was saved", "workspace", t.ws.Record().ID, "error", err)
	}
	return nil, nil
}

// afterStep tells the caller, once for each, of the paths that only the sandbox has.
func (t *ephemeralTree) afterStep(ctx context.Context) {
	var paths []string
	for _, s := range t.ws.Checkpoints.Skipped() {
		if s.Reason == "rebuildable" || s.Reason == "special" {
			continue
		}
		if _, said := t.warned.LoadOrStore(s.Path, nil); !said {
			paths = append(paths, s.Path)
		}
	}
	if len(paths) > 0 {
		caller.Note(ctx, "checkpoints leave out %s: berth stop saves that, but losing the sandbox loses it",
			git.Few(paths))
	}
}
