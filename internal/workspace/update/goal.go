package update

import (
	"context"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
)

// round has a goal for each repository that takes part, by Rel.
type round map[string]git.Goal

// goals returns one round, and a second for the upstreams that a fetch has shown to
// have diverged from their targets.
func goals(ctx context.Context, w record.Workspace, req Request) ([]round, error) {
	first, second := round{}, round{}
	for _, r := range w.Repos {
		if r.Target == "" {
			continue
		}
		goal, err := targetOf(ctx, w, r)
		if err != nil {
			return nil, err
		}
		goal.Merge, goal.KeepBase = req.Merge, !r.NewBranch || r.Upstream != record.Upstream{}
		goal.NoDrivers = req.ByModel
		first[r.Rel] = goal
		if !req.Fetch {
			continue
		}
		caller.Status(ctx, "fetching %s of %s", r.Target, r.ID)
		upstream := goal
		upstream.Name, upstream.Commit, err = r.Git.FetchUpstream(ctx, r.Target)
		if err != nil {
			return nil, err
		}
		if upstream.Commit == "" {
			caller.Note(ctx, "%s has no remote to fetch from", r.Root)
		}
		old, err := r.Git.IsAncestor(ctx, upstream.Commit, goal.Commit)
		if err != nil {
			return nil, err
		}
		ahead, err := r.Git.IsAncestor(ctx, goal.Commit, upstream.Commit)
		switch {
		case err != nil:
			return nil, err
		case old:
		case ahead:
			first[r.Rel] = upstream
		default:
			// A rebase would make copies of the target's own commits.
			upstream.Merge = true
			second[r.Rel] = upstream
		}
	}
	if len(first) == 0 {
		return nil, fault.New(fault.Invalid, "%s was not started from a branch, so it has none to sync with", w.Name).
			WithHint("merge one yourself: berth exec %s -- git merge BRANCH", w.Name)
	}
	return []round{first, second}, nil
}

func targetOf(ctx context.Context, w record.Workspace, r record.Repo) (git.Goal, error) {
	tip, err := r.Git.Tip(ctx, r.Target)
	if err == nil && tip == "" && r.Base != "" {
		err = fault.New(fault.NotFound, "%s, the target of %s, is no longer a branch of %s", r.Target, w.Name, r.Root).
			WithHint("make it again with git branch, or merge another: berth exec %s -- git merge BRANCH", w.Name)
	}
	return git.Goal{Commit: tip, Name: r.Target, Target: r.Target}, err
}
