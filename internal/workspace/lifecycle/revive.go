package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/store"
)

// Revive builds a removed workspace again from its saved work. Reviving one
// that is in use does nothing.
func (m *Manager) Revive(ctx context.Context, key store.Key) error {
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	err = m.revive(ctx, s)
	w := s.lease.Record()
	m.leave(s)
	if err == nil {
		w, err = m.prove(ctx, w)
	}
	if err != nil {
		return err
	}
	return m.restoreOutputs(ctx, w)
}

func (m *Manager) revive(ctx context.Context, s *slot) error {
	if err := m.finish(ctx, s); err != nil {
		return err
	}
	w := s.lease.Record()
	if w.State != api.Closed {
		return nil
	}
	others, err := m.all(ctx, store.Query{Tenant: w.Tenant, States: inUse()})
	if err != nil {
		return err
	}
	if limit := s.config.Limits.Workspaces; len(others) >= limit {
		return fault.New(fault.Limit, "the limit of %s is reached; nothing was revived", count(limit, "workspace")).
			WithHint("remove one, or raise limits.workspaces in config.toml")
	}
	repos, notes := slices.Clone(w.Repos), []string(nil)
	for i := range repos {
		r := &repos[i]
		note, err := reviveBranch(ctx, r)
		if err != nil {
			return err
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	again := w
	again.Owned, again.Repos = true, slices.Clone(repos)
	place(&again, m.nextDir(w))
	settle := func(error) {}
	if !m.bin(w).Exists() { // a spare's sources could be older than the build results there
		settle = m.claim(ctx, s, &again)
	}
	err = s.lease.Update(ctx, func(w *record.Workspace) {
		w.Intent = record.Intent{Op: opRevive, Step: stepCheckout, Source: w.ID, Checkpoint: w.Saved, Like: w.Worktrees}
		w.State, w.Owned, w.Repos, w.Notes, w.Prepared = api.Provisioning, true, repos, notes, record.Prepared{}
		place(w, again.Dir)
	})
	if settle(err); fault.Is(err, fault.Exists) {
		return fault.New(fault.Exists, "another workspace is called %s now; nothing was changed", w.Name).
			WithHint("put that one away first (berth rm %s), then: berth revive %s", w.Name, w.ID)
	} else if err != nil {
		return err
	}
	crashpoint.Reach("revive.recorded")
	return m.build(ctx, s)
}

// reviveBranch leaves a branch alone that the user has moved or checked out
// since the removal, and gives the workspace another.
func reviveBranch(ctx context.Context, r *record.Repo) (note string, err error) {
	r.BranchKept = false
	plan, err := planBranch(ctx, *r)
	switch {
	case err != nil && !fault.Is(err, fault.Exists):
		return "", err
	case err == nil && !plan.Exists:
		r.NewBranch = true
		return "", nil
	case err == nil && plan.Base == r.Head:
		return "", nil
	}
	old := r.Branch
	r.Branch, r.NewBranch = old+"-"+statedir.NewID()[:4], true
	return fmt.Sprintf("the branch %s has moved or is checked out elsewhere, so the work is now on %s", old, r.Branch), nil
}

// reviveGit brings back what a checkpoint does not hold: private branches and
// stashes, and a HEAD that the user had moved off the branch. The workspace
// goes on from that HEAD if the branch loses nothing by following it.
func reviveGit(ctx context.Context, o *owner.Owner) error {
	for _, r := range o.Record().Repos {
		if r.Stray.Commit == "" {
			continue
		}
		ahead, err := worktreeOf(o.Record(), r).Repo.Contains(ctx, r.Stray.Commit, r.Head)
		if err != nil {
			return err
		}
		if !ahead {
			caller.Note(ctx, "the files are back on %s, but the tree had been on another commit; to go there: git reset %s", r.Branch, r.Stray.Commit)
			continue
		}
		r.Stray.Head = "refs/heads/" + r.Branch
		if err := o.Git().Restore(ctx, []git.State{r.Stray}); err != nil {
			return err
		}
	}
	return o.Git().Revive(ctx)
}
