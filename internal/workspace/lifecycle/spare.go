package lifecycle

import (
	"context"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// suitsSpares reports whether a workspace is of the kind that spares are: one
// repository, on this machine.
func (m *Manager) suitsSpares(w record.Workspace) bool {
	p, err := m.provider(w.Provider)
	return err == nil && w.Owned && len(w.Repos) == 1 && p.Capabilities().SharedFiles && p.Capabilities().HostTools
}

// pooled reports whether a workspace's tree was a spare, or may become one.
func (m *Manager) pooled(cfg config.Config, w record.Workspace) bool {
	return m.suitsSpares(w) && (cfg.Spares.Count > 0 || spare.Stocked(w.Dir))
}

// recipe describes spares like a workspace, as its checkout would make them now.
func recipe(w record.Workspace) spare.Recipe {
	r := spare.Recipe{Tenant: w.Tenant, Repo: w.Repos[0].Git, Name: w.Repos[0].ID, Contract: w.Contract, SetUp: w.SetUp}
	if len(w.Worktrees) > 0 {
		r.Repo = w.Worktrees[0].Repo.Plain() // which is never another workspace's tree
	}
	return r
}

// claim places a workspace that is about to be recorded in a spare, if there is
// one. Settle takes the outcome of the recording.
func (m *Manager) claim(ctx context.Context, s *slot, w *record.Workspace) (settle func(error)) {
	if !m.pooled(s.config, *w) {
		return func(error) {}
	}
	dir, settle := m.spares.Claim(ctx, recipe(*w), w.Repos[0].Base, w.Key, w.Dir)
	if dir != "" {
		place(w, dir)
	}
	return settle
}

func (m *Manager) owns(ctx context.Context, key store.Key, dir record.Dir) (bool, error) {
	w, err := m.Get(ctx, key)
	if fault.Is(err, fault.NotFound) {
		return false, nil
	}
	return w.Dir == dir, err
}

// addStocked is addWorktrees for a pooled tree. It also returns the keys of the
// set-up outputs that are there.
func (m *Manager) addStocked(ctx context.Context, w record.Workspace) (worktrees []git.Worktree, notes, setUp []string, err error) {
	r := w.Repos[0]
	var keys []string
	if w.Intent.Op == opFork {
		// A fork takes over its source's word for which steps are done.
		source, _ := m.Get(ctx, store.Key{Tenant: w.Tenant, ID: w.Parent})
		keys = append([]string{}, source.SetUp...)
	}
	if setUp, err = m.spares.Fit(w.Dir, r.Path, w.Contract, keys); err != nil {
		return nil, nil, nil, git.ErrUnfit
	}
	caller.Status(ctx, "checking out %s", r.ID)
	tree := m.worktreeSpec(w, r)
	tree.Stock = spare.GitStock(w.Dir)
	if worktrees, notes, err = r.Git.AddWorktree(ctx, tree); err == nil {
		err = spare.Seal(w.Dir)
	}
	return worktrees, notes, setUp, err
}

// refill makes up for the spare that a workspace took, or did not find.
func (m *Manager) refill(ctx context.Context, w record.Workspace) {
	if m.suitsSpares(w) {
		m.spares.Refill(ctx, recipe(w))
	}
}

// recycle offers the tree of a removed workspace to the pool.
func (m *Manager) recycle(ctx context.Context, w record.Workspace) {
	if m.suitsSpares(w) && w.Intent.Step == stepSaved {
		m.spares.Recycle(ctx, recipe(w), w.Dir)
	}
}
