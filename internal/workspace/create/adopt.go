package create

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/provider"
)

// Adopt makes a workspace of a linked worktree that stays the user's.
func Adopt(ctx context.Context, m *workspace.Manager, tenant string, req api.AdoptRequest) (record.Workspace, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return record.Workspace{}, err
	}
	if err := record.CheckName(req.Name); err != nil {
		return record.Workspace{}, err
	}
	dir, err := workspace.RealPath(req.Dir)
	if err != nil {
		return record.Workspace{}, err
	}
	holds := func(site statedir.Site) bool { return subpath.Within(dir, string(site)) }
	if slices.ContainsFunc(m.State.Sites(), holds) || m.State.WorkspaceAt(dir) != "" {
		return record.Workspace{}, fault.New(fault.Ownership, "%s overlaps berth's own directories", dir).
			WithHint("adopt a worktree that you made with git worktree add")
	}
	scope, err := git.CommonDir(ctx, dir)
	if err != nil {
		return record.Workspace{}, err
	}
	return ensure(ctx, m, wanted{
		tenant: tenant, scope: scope, name: req.Name,
		differs: func(w record.Workspace) string {
			if w.Root != dir {
				return "is at " + w.Root
			}
			return ""
		},
		draft: func() (record.Workspace, error) { return draftAdopted(ctx, m, cfg, tenant, req.Name, dir) },
	})
}

func draftAdopted(
	ctx context.Context, m *workspace.Manager, cfg config.Config, tenant, name, dir string,
) (record.Workspace, error) {
	env := caller.Env(ctx)
	w := blank(tenant, name, record.OpAdopt)
	w.Owned, w.Dir, w.Root, w.Env = false, m.Dirs.NewTree(name), dir, managers.Pinned(env)
	w.Provider, w.Level = provider.Local, cmp.Or(cfg.Sandbox.Require, env.Get("BERTH_SANDBOX"))
	if err := cfg.Roots.AdmitTree(env, dir); err != nil {
		return w, err
	}
	worktrees, err := git.Describe(ctx, provision.WorktreeSpec(m, w, record.Repo{Repo: api.Repo{Path: dir}, Rel: "."}))
	if err != nil {
		return w, err
	}
	u := worktrees[0]
	u.Repo = u.Repo.Plain() // the store is still to be made
	if err := admit(ctx, m, cfg, u.Repo); err != nil {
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
	err = readContract(ctx, m, &w)
	return w, err
}
