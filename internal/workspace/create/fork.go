package create

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/ready"
	"github.com/berth/berth/store"
)

// Fork makes a workspace that starts from another's present or checkpoint.
func Fork(ctx context.Context, m *workspace.Manager, key store.Key, req api.ForkRequest) (record.Workspace, error) {
	if err := record.CheckName(req.Name); err != nil {
		return record.Workspace{}, err
	}
	ctx, forget := git.CacheConfig(ctx)
	defer forget()
	source, err := m.Records.Get(ctx, key)
	if err != nil {
		return record.Workspace{}, err
	}
	chosen, err := forkChoices(ctx, m.Settings.LastValid(), source, req)
	if err == nil && req.Reach != nil {
		chosen.OnlyHosts = req.Reach.OnlyHosts
		chosen.Hosts, err = ready.NewHosts(ctx, m, source.Allowed, req.Reach.Hosts)
	}
	if err != nil {
		return record.Workspace{}, err
	}
	return ensure(ctx, m, wanted{
		tenant: key.Tenant, scope: source.Scope, name: req.Name,
		differs: func(w record.Workspace) string {
			if w.Parent != source.ID || w.ForkedAt != req.Checkpoint {
				return "is not this fork of " + source.Name
			}
			return choiceDifference(w, api.CreateRequest{
				Env: chosen.Env, Labels: chosen.Labels, OnlyHosts: req.Reach != nil && req.Reach.OnlyHosts,
			})
		},
		draft: func() (record.Workspace, error) {
			w, err := draftFork(ctx, m, source, req)
			choose(ctx, &w, chosen)
			return w, err
		},
	})
}

func draftFork(
	ctx context.Context, m *workspace.Manager, source record.Workspace, req api.ForkRequest,
) (record.Workspace, error) {
	from, err := forkPoint(ctx, m, source, req.Checkpoint)
	if err != nil {
		return record.Workspace{}, err
	}
	w := blank(source.Tenant, req.Name, record.OpFork)
	w.Scope, w.Parent, w.ForkedAt = source.Scope, source.ID, req.Checkpoint
	w.Request = api.CreateRequest{
		Name: req.Name, Dir: source.Request.Dir, Repos: source.Request.Repos, Sandbox: source.Request.Sandbox,
		URL: source.Request.URL,
	}
	w.Provider, w.Level, w.Env, w.Contract = source.Provider, source.Level, source.Env, source.Contract
	w.DataInTree = source.DataInTree
	w.Intent.Source, w.Intent.Checkpoint, w.Intent.Like = source.ID, from.ID, source.Worktrees
	if len(from.Unsaved) > 0 {
		w.Notes = append(w.Notes, fmt.Sprintf("%s could not be copied: %s",
			english.Plural(len(from.Unsaved), "file", ""), git.Few(from.Unsaved)))
	}
	for _, r := range source.Repos {
		r.SandboxBase = r.OnSandboxWork()
		r.Branch, r.NewBranch = record.DefaultBranch(req.Name), true
		r.BranchKept, r.Merged, r.Stray = false, nil, git.State{}
		plan, err := r.PlanBranch(ctx)
		if err != nil {
			return w, err
		}
		if plan.Exists {
			return w, fault.New(fault.Exists, "the branch %s exists already; nothing was forked", r.Branch).
				WithHint("choose another name")
		}
		if i := slices.IndexFunc(from.States, func(s git.State) bool { return s.Worktree == r.Rel }); i >= 0 {
			r.Head = from.States[i].Commit
		}
		w.Repos = append(w.Repos, r)
	}
	w.SetDir(m.Dirs.NewTree(w.Name))
	return w, nil
}

func forkPoint(
	ctx context.Context, m *workspace.Manager, source record.Workspace, id string,
) (checkpoint.Checkpoint, error) {
	if id != "" {
		return m.Archive(source.Key).Get(ctx, id)
	}
	ws, release, err := m.Use(ctx, source.Key)
	if err != nil {
		return checkpoint.Checkpoint{}, err
	}
	defer release()
	// It takes no permit, so that the source is not held up, nor the fork by it.
	return ws.Capture(ctx, checkpoint.Options{Full: true, Watched: true})
}

// ForkNameTaken reports whether a fork of that name would meet a branch or a
// workspace, or hide a removed workspace from a revival by name.
func ForkNameTaken(ctx context.Context, m *workspace.Manager, key store.Key, name string) (bool, error) {
	source, err := m.Records.Get(ctx, key)
	if err != nil {
		return false, err
	}
	if _, err := m.Store.Find(ctx, key.Tenant, source.Scope, name); !fault.Is(err, fault.NotFound) {
		return true, err
	}
	for _, r := range source.Repos {
		r.Branch = record.DefaultBranch(name)
		if plan, err := r.PlanBranch(ctx); err != nil || plan.Exists {
			return true, err
		}
	}
	return false, nil
}
