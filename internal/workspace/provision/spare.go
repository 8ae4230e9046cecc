package provision

import (
	"context"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
)

// suitsSpares reports whether a workspace is of the kind that spares are: one
// repository, on this machine, and set up as any other.
func suitsSpares(m *workspace.Manager, w record.Workspace) bool {
	can := m.Capabilities(w)
	ownSetUp := w.AffectSetUp() && len(w.Contract.Setup) > 0
	return w.Owned && len(w.Repos) == 1 && can.SharedFiles && can.HostTools && !ownSetUp
}

// pooled reports whether a workspace's tree was a spare, or may become one.
func pooled(m *workspace.Manager, cfg config.Config, w record.Workspace) bool {
	return suitsSpares(m, w) && (cfg.Spares.Count > 0 || spare.HasMeta(w.Dir))
}

// recipe describes spares like a workspace, as its checkout would make them now.
func recipe(w record.Workspace) spare.Recipe {
	r := spare.Recipe{Tenant: w.Tenant, Repo: w.Repos[0].Git, Name: w.Repos[0].ID, Contract: w.Contract, SetUp: w.SetUp}
	if len(w.Worktrees) > 0 {
		r.Repo = w.Worktrees[0].Repo.Plain() // which is never another workspace's tree
	}
	return r
}

// Claim gives a spare, if there is one, to a workspace that is about to be
// recorded. Settle takes the outcome of the recording.
func Claim(ctx context.Context, s *workspace.Slot, w *record.Workspace) (settle func(error)) {
	if !pooled(s.Manager, s.Config, *w) {
		return func(error) {}
	}
	dir, settle := s.Manager.Spares.Claim(ctx, recipe(*w), w.Repos[0].Base, w.Key, w.Dir)
	if dir != "" {
		w.SetDir(dir)
	}
	return settle
}

// Refill makes up for the spare that a workspace took, or did not find.
func Refill(ctx context.Context, m *workspace.Manager, w record.Workspace) {
	if suitsSpares(m, w) {
		m.Spares.Refill(ctx, recipe(w))
	}
}

// Recycle offers the tree of a removed workspace to the pool.
func Recycle(ctx context.Context, m *workspace.Manager, w record.Workspace) {
	if suitsSpares(m, w) && w.Intent.Step == record.StepSaved {
		m.Spares.Recycle(ctx, recipe(w), w.Dir)
	}
}
