package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/git/private"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/provider"
)

// The steps of building a workspace. Nobody has its path before it is active,
// so until then its tree holds no work and can be thrown away.
const (
	// stepCheckout makes the trees. Repeating it finishes them.
	stepCheckout = "checkout"
	// stepStart has the worktrees on record, and starts the first guest.
	stepStart = "start"
)

// build takes a record from provisioning to active, or undoes it.
func (m *Manager) build(ctx context.Context, s *slot) error {
	err := m.construct(ctx, s)
	if err == nil {
		return m.finishBuilt(ctx, s.owner.Load())
	}
	if fault.Is(err, fault.Fenced) {
		return err
	}
	if undone := m.abandon(context.WithoutCancel(ctx), s); undone != nil {
		m.warn(s, "undo a failed build", undone)
		caller.Note(ctx, "what was made so far could not be undone (%v); berth gc tries again", undone)
	}
	return err
}

func (m *Manager) construct(ctx context.Context, s *slot) error {
	op := s.lease.Record().Intent.Op
	if s.lease.Record().Intent.Step == stepStart {
		if err := m.startOver(ctx, s); err != nil {
			return err
		}
	}
	defer m.expect(s.lease.Record().Provider, m.placeOf(s), s.lease.Record().Level)()
	leftOut := m.leftOut(ctx, s.lease.Record())
	err := m.checkOut(ctx, s)
	if errors.Is(err, git.ErrUnfit) {
		if err = m.startOver(ctx, s); err == nil {
			err = m.checkOut(ctx, s)
		}
	}
	if err != nil {
		return err
	}
	crashpoint.Reach(op + ".checked-out")
	placed, err := m.carryIn(ctx, s)
	if err != nil {
		return err
	}

	caller.Status(ctx, "starting the sandbox")
	o, err := m.start(ctx, s, s.lease.Record().Worktrees)
	if err != nil {
		return err
	}
	crashpoint.Reach(op + ".started")
	if (op == opNew || op == opFork) && m.sharesFiles(o.Record()) {
		o.Checkpoints().Fresh(placed)
	}
	if err := m.seed(ctx, o); err != nil {
		return err
	}
	if err := settleCarried(ctx, o); err != nil {
		return err
	}
	crashpoint.Reach(op + ".seeded")

	if err := m.state.Link(s.lease.Record()); err != nil {
		return err
	}
	notes := <-leftOut
	event := map[string]string{opNew: "created", opFork: "forked", opAdopt: "adopted", opRevive: "revived"}[op]
	err = s.lease.Update(ctx, func(w *record.Workspace) {
		w.State, w.Intent, w.Obtained, w.Saved, w.Unmerged = api.Active, record.Intent{}, time.Now(), "", false
		w.Notes = append(w.Notes, notes...)
		describeSandbox(w, o.Instance())
		for i := range w.Repos {
			w.Repos[i].State = api.RepoActive
		}
	}, api.Event{Type: "workspace." + event, Attrs: map[string]string{"provider": o.Record().Provider, "sandbox": o.Instance().Level}})
	crashpoint.Reach(op + ".active")
	o.Checkpoints().Watch(ctx, m.spares.Relieve(o.Record().Dir))
	return err
}

// expect lets a provider that can do so start a place's guest ahead of time.
func (m *Manager) expect(kind string, at provider.Place, level string) (cancel func()) {
	p, ok := m.providers[kind].(interface {
		Expect(at provider.Place, level string) (cancel func())
	})
	if !ok {
		return func() {}
	}
	return p.Expect(at, level)
}

func (m *Manager) sharesFiles(w record.Workspace) bool {
	p, err := m.provider(w.Provider)
	return err == nil && p.Capabilities().SharedFiles
}

func describeSandbox(w *record.Workspace, instance provider.Instance) {
	w.Level, w.Lacks = instance.Level, nil
	for _, guarantee := range instance.Lacks {
		w.Lacks = append(w.Lacks, string(guarantee))
	}
}

// leftOut looks, while the trees are being made, for uncommitted changes that
// the user may expect to find in them.
func (m *Manager) leftOut(ctx context.Context, w record.Workspace) <-chan []string {
	found := make(chan []string, 1)
	go func() {
		var notes []string
		defer func() { found <- notes }()
		if w.Intent.Op != opNew || w.Request.Dirty {
			return
		}
		for _, r := range w.Repos {
			if r.Git.Root == "" || r.Git.Sandboxed() {
				continue
			}
			switch paths, err := m.lookout.Uncommitted(ctx, r.Git); {
			case err != nil:
				notes = append(notes, fmt.Sprintf("any uncommitted changes in %s were left out; they could not be listed: %v", r.Root, err))
			case len(paths) > 0:
				notes = append(notes, fmt.Sprintf("uncommitted changes in %s were left out (%s); berth new --dirty starts from them", r.Root, git.Few(paths)))
			}
		}
	}()
	return found
}

// checkOut makes the workspace's directory and trees, and records their worktrees.
func (m *Manager) checkOut(ctx context.Context, s *slot) error {
	w := s.lease.Record()
	if err := statedir.Furnish(w.Dir, w.ID); err != nil {
		return statedir.Unusable(err)
	}
	var (
		worktrees []git.Worktree
		notes     []string
		setUp     []string
		err       error
	)
	switch {
	case m.pooled(s.config, w):
		worktrees, notes, setUp, err = m.addStocked(ctx, w)
	case w.Owned:
		worktrees, notes, err = m.addWorktrees(ctx, w)
	default:
		worktrees, err = adoptWorktree(ctx, w)
	}
	crashpoint.Reach(w.Intent.Op + ".registered")
	// What was made goes on record also after a failure, to be undone.
	recorded := s.lease.Update(context.WithoutCancel(ctx), func(w *record.Workspace) {
		w.Worktrees, w.SetUp, w.Intent.Step = worktrees, setUp, stepStart
		addNotes(w, notes)
	})
	if recorded != nil && !fault.Is(recorded, fault.Fenced) {
		m.warn(s, "unregister unrecorded trees", unregister(context.WithoutCancel(ctx), w, worktrees))
	}
	return errors.Join(err, recorded)
}

// addNotes leaves out those that an interrupted attempt has added already.
func addNotes(w *record.Workspace, notes []string) {
	for _, note := range notes {
		if !slices.Contains(w.Notes, note) {
			w.Notes = append(w.Notes, note)
		}
	}
}

func (m *Manager) addWorktrees(ctx context.Context, w record.Workspace) (worktrees []git.Worktree, notes []string, err error) {
	for _, r := range w.Repos {
		caller.Status(ctx, "checking out %s", r.ID)
		made, said, err := r.Git.AddWorktree(ctx, m.worktreeSpec(w, r))
		if worktrees, notes = append(worktrees, made...), append(notes, said...); err != nil {
			return worktrees, notes, err
		}
	}
	return worktrees, notes, nil
}

func (m *Manager) worktreeSpec(w record.Workspace, r record.Repo) git.WorktreeSpec {
	return git.WorktreeSpec{
		Path: r.Path, Rel: r.Rel, Branch: r.Branch, Base: r.Base, Reason: lockReason(w),
		PrivateRoot: w.Dir.Git(), Anchors: "refs/berth/" + w.ID + "/", Stores: m.stores(w.ID), Like: w.Intent.Like,
	}
}

// lockReason is what git worktree list shows, and how berth knows its own lock.
func lockReason(w record.Workspace) string {
	return fmt.Sprintf("berth workspace %s (%s)", w.Name, w.ID)
}

// startOver throws away a tree that an interrupted build had begun to use.
func (m *Manager) startOver(ctx context.Context, s *slot) error {
	if err := m.scrap(ctx, s); err != nil {
		return err
	}
	return s.lease.Update(ctx, func(w *record.Workspace) {
		w.Intent.Step = stepCheckout
		if w.Owned {
			place(w, m.nextDir(*w))
		}
	})
}

// scrap destroys the sandbox, the registrations and the directory.
func (m *Manager) scrap(ctx context.Context, s *slot) error {
	if err := m.destroy(ctx, s); err != nil {
		return err
	}
	w := s.lease.Record()
	if err := unregister(ctx, w, w.Worktrees); err != nil {
		return err
	}
	return errors.Join(m.state.Unlink(w), m.discard(string(w.Dir)))
}

// unregister takes trees out of git's list, or hands adopted ones back.
func unregister(ctx context.Context, w record.Workspace, worktrees []git.Worktree) error {
	var errs []error
	if !w.Owned {
		errs = append(errs, private.Unseal(worktrees))
	}
	for _, u := range slices.Backward(worktrees) {
		if w.Owned {
			errs = append(errs, u.Unregister(ctx))
		} else {
			errs = append(errs, u.Release(ctx))
		}
	}
	return errors.Join(errs...)
}

// abandon undoes a build that will not be finished: only what it made. A failed
// revival goes back to closed, with its saved work.
func (m *Manager) abandon(ctx context.Context, s *slot) error {
	if err := m.scrap(ctx, s); err != nil {
		return err
	}
	w := s.lease.Record()
	if w.Intent.Op == opRevive {
		return s.lease.Update(ctx, func(w *record.Workspace) {
			w.Worktrees = w.Intent.Like
			markClosed(w)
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
	if err := dropAnchors(ctx, w.Worktrees); err != nil {
		return err
	}
	return s.lease.Delete(ctx)
}

func dropAnchors(ctx context.Context, worktrees []git.Worktree) error {
	var errs []error
	for _, u := range worktrees {
		errs = append(errs, u.DropAnchors(ctx))
	}
	return errors.Join(errs...)
}

// abandonInterrupted undoes a build that was killed.
func (m *Manager) abandonInterrupted(ctx context.Context, s *slot) error {
	// Which submodules it had registered is not on record. Finishing the step
	// finds out, and a step that fails has taken back its own work.
	if s.lease.Record().Intent.Step == stepCheckout {
		m.warn(s, "finish an interrupted checkout", m.checkOut(ctx, s))
	}
	return m.abandon(ctx, s)
}
