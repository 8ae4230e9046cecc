package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
)

// Adopt makes a workspace of a linked worktree that stays the user's.
func (m *Manager) Adopt(ctx context.Context, tenant string, req api.AdoptRequest) (record.Workspace, error) {
	cfg, err := m.settings.Current()
	if err != nil {
		return record.Workspace{}, err
	}
	if err := record.CheckName(req.Name); err != nil {
		return record.Workspace{}, err
	}
	dir, err := realPath(req.Dir)
	if err != nil {
		return record.Workspace{}, err
	}
	holds := func(site statedir.Site) bool { return sandbox.Within(dir, string(site)) }
	if slices.ContainsFunc(m.state.Sites(), holds) || m.state.WorkspaceAt(dir) != "" {
		return record.Workspace{}, fault.New(fault.Ownership, "%s overlaps berth's own directories", dir).
			WithHint("adopt a worktree that you made with git worktree add")
	}
	scope, err := git.CommonDir(ctx, dir)
	if err != nil {
		return record.Workspace{}, err
	}
	return m.ensure(ctx, wanted{
		tenant: tenant, scope: scope, name: req.Name,
		differs: func(w record.Workspace) string {
			if w.Root != dir {
				return "is at " + w.Root
			}
			return ""
		},
		draft: func() (record.Workspace, error) { return m.draftAdopted(ctx, cfg, tenant, req.Name, dir) },
	})
}

func (m *Manager) draftAdopted(ctx context.Context, cfg config.Config, tenant, name, dir string) (record.Workspace, error) {
	env := caller.Env(ctx)
	w := m.blank(tenant, name, opAdopt)
	w.Owned, w.Dir, w.Root, w.Env = false, m.newTree(name), dir, sandbox.Pinned(env)
	w.Provider, w.Level = "local", cmp.Or(cfg.Sandbox.Require, env.Get("BERTH_SANDBOX"))
	if err := cfg.Roots.AdmitTree(env, dir); err != nil {
		return w, err
	}
	worktrees, err := git.Describe(ctx, m.worktreeSpec(w, record.Repo{Repo: api.Repo{Path: dir}, Rel: "."}))
	if err != nil {
		return w, err
	}
	u := worktrees[0]
	u.Repo = u.Repo.Plain() // the store is still to be made
	if err := m.admit(ctx, cfg, u.Repo); err != nil {
		return w, err
	}
	// The plan is of a branch that will not be made. It tells where the main
	// checkout's work goes, and which repository this is.
	plan, err := u.Repo.Plan(ctx, git.PlanRequest{Branch: "berth-" + w.ID})
	if err != nil {
		return w, err
	}
	w.Scope, w.Request = u.Repo.CommonDir, api.CreateRequest{Name: name, Dir: dir, Sandbox: env.Get("BERTH_SANDBOX")}
	w.Repos = []record.Repo{{
		Repo: api.Repo{
			ID: repoID(u.Repo, nil), Root: cmp.Or(u.Repo.Root, u.Repo.CommonDir), Path: dir,
			Branch: u.Branch, Base: u.Base, Head: u.Base, Target: plan.Target, State: api.RepoUnknown,
		},
		Git: u.Repo, Rel: ".", Fingerprint: plan.Fingerprint,
	}}
	w.Intent.Like = worktrees
	err = m.pin(ctx, &w)
	return w, err
}

// adoptWorktree takes the worktrees that the draft described.
func adoptWorktree(ctx context.Context, w record.Workspace) ([]git.Worktree, error) {
	var errs []error
	for _, u := range w.Intent.Like {
		errs = append(errs, u.Adopt(ctx))
	}
	return w.Intent.Like, errors.Join(errs...)
}
