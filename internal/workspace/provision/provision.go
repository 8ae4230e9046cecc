// Package provision takes a recorded workspace to its first sandbox: it checks
// out the trees, carries files in and starts the history. It also undoes that.
package provision

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
)

// Build takes a record from provisioning to active, or undoes it.
func Build(ctx context.Context, s *workspace.Slot) error {
	err := construct(ctx, s)
	if err == nil {
		return finishBuilt(ctx, s.Manager, s.Live())
	}
	if fault.Is(err, fault.Fenced) {
		return err
	}
	if undone := abandon(context.WithoutCancel(ctx), s); undone != nil {
		s.Warn("undo a failed build", undone)
		caller.Note(ctx, "what was made so far could not be undone (%v); berth gc tries again", undone)
	}
	return err
}

func construct(ctx context.Context, s *workspace.Slot) error {
	m := s.Manager
	op := s.Lease.Record().Intent.Op
	if s.Lease.Record().Intent.Step == record.StepStart {
		if err := startOver(ctx, s); err != nil {
			return err
		}
	}
	leftOut := make(chan []uncommitted, 1) // the checkout is searched while the trees are being made
	go func(w record.Workspace) { leftOut <- findLeftOut(ctx, m, w) }(s.Lease.Record())
	err := checkOut(ctx, s)
	if errors.Is(err, git.ErrUnfit) {
		err = startOver(ctx, s)
		if err == nil {
			err = checkOut(ctx, s)
		}
	}
	if err != nil {
		return err
	}
	crashpoint.Reach(op + ".checked-out")
	added, err := carryIn(ctx, s)
	if err != nil {
		return err
	}
	built, err := copyBuilds(ctx, s)
	if err != nil {
		return err
	}

	caller.Status(ctx, "starting the sandbox")
	ws, err := s.Start(ctx)
	if err != nil {
		return err
	}
	crashpoint.Reach(op + ".started")
	if (op == record.OpNew || op == record.OpFork) && ws.Tree.Shared() {
		ws.Checkpoints.Fresh(slices.Concat(added, built.Copied))
	}
	if err := seed(ctx, m, ws); err != nil {
		return err
	}
	if err := built.date(ctx, ws); err != nil {
		return err
	}
	if err := settleCarried(ctx, ws); err != nil {
		return err
	}
	crashpoint.Reach(op + ".seeded")

	if err := m.State.Link(s.Lease.Record()); err != nil {
		return err
	}
	notes := leftOutNotes(<-leftOut, ws.Record().Carried)
	if missing := ws.MissingPrograms(ctx); len(missing) > 0 {
		notes = append(notes, "the sandbox lacks "+git.Few(missing)+", so the git hooks, filters or virtualenvs that "+
			"name that will fail; open its folder with read under [sandbox] in berth.toml, or add it to the image")
	}
	if err := s.StartTTL(ctx, ws.Record().TTL, ws.Record().OnExpiry); err != nil {
		return err
	}
	verbs := map[string]string{
		record.OpNew: "created", record.OpFork: "forked", record.OpAdopt: "adopted", record.OpRevive: "revived",
	}
	attrs := map[string]string{"provider": ws.Record().Provider, "sandbox": ws.Instance.Level}
	err = s.Lease.Update(ctx, func(w *record.Workspace) {
		w.State, w.Intent, w.Obtained, w.Saved, w.Unmerged = api.Active, record.Intent{}, time.Now(), "", false
		w.Notes = append(w.Notes, notes...)
		workspace.DescribeSandbox(w, ws.Instance)
		for i := range w.Repos {
			w.Repos[i].State = api.RepoActive
		}
	}, api.Event{Type: "workspace." + verbs[op], Attrs: attrs})
	crashpoint.Reach(op + ".active")
	ws.Checkpoints.Watch(ctx, m.Spares.TakeWatcher(ws.Record().Dir))
	return err
}

// uncommitted are the changes in one checkout, or why they could not be listed.
type uncommitted struct {
	repo  record.Repo
	paths []string
	err   error
}

// findLeftOut lists the changes that the user may expect to find in the new trees.
func findLeftOut(ctx context.Context, m *workspace.Manager, w record.Workspace) (all []uncommitted) {
	if w.Intent.Op != record.OpNew || w.Request.Dirty {
		return nil
	}
	for _, r := range w.Repos {
		if r.Git.Root != "" && !r.Git.Sandboxed() {
			paths, err := m.CheckoutWatcher.Uncommitted(ctx, r.Git)
			all = append(all, uncommitted{r, paths, err})
		}
	}
	return all
}

// leftOutNotes tells of those that were not carried.
func leftOutNotes(all []uncommitted, carried []string) (notes []string) {
	for _, u := range all {
		paths := slices.DeleteFunc(slices.Clone(u.paths), func(name string) bool {
			return subpath.WithinAny(carried, path.Join(u.repo.Rel, name))
		})
		if u.err != nil {
			notes = append(notes, fmt.Sprintf(
				"any uncommitted changes in %s were left out; they could not be listed: %v", u.repo.Root, u.err))
		} else if len(paths) > 0 {
			notes = append(notes, fmt.Sprintf(
				"uncommitted changes in %s were left out (%s); berth new --dirty starts from them",
				u.repo.Root, git.Few(paths)))
		}
	}
	return notes
}

// addNotes leaves out those that an interrupted attempt has added already.
func addNotes(w *record.Workspace, notes []string) {
	for _, note := range notes {
		if !slices.Contains(w.Notes, note) {
			w.Notes = append(w.Notes, note)
		}
	}
}

// startOver throws away a tree that an interrupted build had begun to use.
func startOver(ctx context.Context, s *workspace.Slot) error {
	if err := scrap(ctx, s); err != nil {
		return err
	}
	return s.Lease.Update(ctx, func(w *record.Workspace) {
		w.Intent.Step = record.StepCheckout
		if w.Owned {
			w.SetDir(s.Manager.Dirs.NextDir(*w))
		}
	})
}

// scrap destroys the sandbox, the registrations and the directory.
func scrap(ctx context.Context, s *workspace.Slot) error {
	if err := s.Destroy(ctx); err != nil {
		return err
	}
	w := s.Lease.Record()
	if err := Unregister(ctx, w, w.Worktrees); err != nil {
		return err
	}
	return errors.Join(s.Manager.State.Unlink(w), s.Manager.Dirs.Discard(string(w.Dir)))
}

// abandon undoes a build that will not be finished: only what it made. A failed
// revival goes back to closed, with its saved work.
func abandon(ctx context.Context, s *workspace.Slot) error {
	if err := scrap(ctx, s); err != nil {
		return err
	}
	w := s.Lease.Record()
	if w.Intent.Op == record.OpRevive {
		return s.Lease.Update(ctx, func(w *record.Workspace) {
			w.Worktrees = w.Intent.Like
			w.MarkClosed()
		})
	}
	for _, r := range w.Repos {
		if !r.NewBranch || !slices.ContainsFunc(w.Worktrees, func(u git.Worktree) bool { return u.Rel == r.Rel }) {
			continue
		}
		for _, ours := range slices.Compact([]string{r.Base, r.Head}) {
			if ours == "" {
				continue
			}
			if _, err := r.Git.DeleteBranch(ctx, r.Branch, ours); err != nil {
				return err
			}
		}
	}
	if err := DropPins(ctx, w.Worktrees); err != nil {
		return err
	}
	return s.Lease.Delete(ctx)
}

// DropPins lets go of the git objects that were kept for the worktrees.
func DropPins(ctx context.Context, worktrees []git.Worktree) error {
	var errs []error
	for _, u := range worktrees {
		errs = append(errs, u.Store().Drop(ctx))
	}
	return errors.Join(errs...)
}

// Abandon undoes a build that was killed.
func Abandon(ctx context.Context, s *workspace.Slot) error {
	// Which submodules it had registered is not on record. Finishing the step
	// finds out, and a step that fails has taken back its own work.
	if s.Lease.Record().Intent.Step == record.StepCheckout {
		s.Warn("finish an interrupted checkout", checkOut(ctx, s))
	}
	return abandon(ctx, s)
}
