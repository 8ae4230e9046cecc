package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Fork makes a workspace that starts from another's present or checkpoint.
func (m *Manager) Fork(ctx context.Context, key store.Key, req api.ForkRequest) (record.Workspace, error) {
	if err := record.CheckName(req.Name); err != nil {
		return record.Workspace{}, err
	}
	ctx, forget := git.Remember(ctx)
	defer forget()
	source, err := m.Get(ctx, key)
	if err != nil {
		return record.Workspace{}, err
	}
	return m.ensure(ctx, wanted{
		tenant: key.Tenant, scope: source.Scope, name: req.Name,
		differs: func(w record.Workspace) string {
			if w.Parent != source.ID || w.ForkedAt != req.Checkpoint {
				return "is not this fork of " + source.Name
			}
			return ""
		},
		draft: func() (record.Workspace, error) { return m.draftFork(ctx, source, req) },
	})
}

func (m *Manager) draftFork(ctx context.Context, source record.Workspace, req api.ForkRequest) (record.Workspace, error) {
	from, err := m.forkPoint(ctx, source, req.Checkpoint)
	if err != nil {
		return record.Workspace{}, err
	}
	w := m.blank(source.Tenant, req.Name, opFork)
	w.Scope, w.Parent, w.ForkedAt = source.Scope, source.ID, req.Checkpoint
	w.Request = api.CreateRequest{Name: req.Name, Dir: source.Request.Dir, Repos: source.Request.Repos, Sandbox: source.Request.Sandbox}
	w.Provider, w.Level, w.Env, w.Contract = source.Provider, source.Level, source.Env, source.Contract
	w.DataInTree = source.DataInTree
	w.Intent.Source, w.Intent.Checkpoint, w.Intent.Like = source.ID, from.ID, source.Worktrees
	if len(from.Unsaved) > 0 {
		w.Notes = append(w.Notes, fmt.Sprintf("%s could not be copied: %s", count(len(from.Unsaved), "file"), git.Few(from.Unsaved)))
	}
	for _, r := range source.Repos {
		r.Branch, r.NewBranch, r.BranchKept, r.Merged, r.Stray = defaultBranch(req.Name), true, false, nil, git.State{}
		plan, err := planBranch(ctx, r)
		if err != nil {
			return w, err
		}
		if plan.Exists {
			return w, fault.New(fault.Exists, "the branch %s exists already; nothing was forked", r.Branch).WithHint("choose another name")
		}
		if i := slices.IndexFunc(from.States, func(s git.State) bool { return s.Worktree == r.Rel }); i >= 0 {
			r.Head = from.States[i].Commit
		}
		w.Repos = append(w.Repos, r)
	}
	place(&w, m.newTree(w.Name))
	return w, nil
}

func (m *Manager) forkPoint(ctx context.Context, source record.Workspace, id string) (checkpoint.Checkpoint, error) {
	if id != "" {
		return m.Archive(source.Key).Get(ctx, id)
	}
	o, release, err := m.Use(ctx, source.Key)
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer release()
	// It takes no permit, so that the source is not held up, nor the fork by it.
	return o.Capture(ctx, checkpoint.Options{Full: true, Watched: true})
}

// planBranch checks a repository's branch, whether or not the checkout that
// the workspace was made from is still there.
func planBranch(ctx context.Context, r record.Repo) (git.Plan, error) {
	shared := git.Repo{CommonDir: r.Git.CommonDir, GitDir: r.Git.CommonDir, Format: r.Git.Format}
	return shared.Plan(ctx, git.PlanRequest{Branch: r.Branch})
}
