package create

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
)

// resolveStarts returns a request's starts, at most one for each repository, with the
// directory by which that repository is in dirs. Scopes are those of dirs.
func resolveStarts(
	ctx context.Context, m *workspace.Manager, tenant string, req api.CreateRequest, dirs, scopes []string,
) ([]api.RepoStart, error) {
	if len(req.Starts) > 2*len(dirs) {
		return nil, fault.New(fault.Invalid,
			"%d starts are too many for the workspace's repositories; nothing was created",
			len(req.Starts)).WithHint("give each repository one base and one branch")
	}
	var starts []api.RepoStart
	for _, start := range req.Starts {
		dir := start.Repo
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(req.Dir, dir)
		}
		dir, err := workspace.RealPath(dir)
		if err != nil {
			return nil, err
		}
		scope, err := m.Records.Scope(ctx, tenant, dir)
		if err != nil {
			return nil, err
		}
		i := slices.Index(scopes, scope)
		if i < 0 {
			return nil, fault.New(fault.Invalid, "%s is not one of the workspace's repositories; nothing was created",
				start.Repo).WithHint("add it with --repo")
		}
		start.Repo = dirs[i]
		earlier := slices.IndexFunc(starts, func(s api.RepoStart) bool { return s.Repo == start.Repo })
		if earlier < 0 {
			starts = append(starts, start)
			continue
		}
		both := &starts[earlier]
		both.From, both.Branch = cmp.Or(both.From, start.From), cmp.Or(both.Branch, start.Branch)
		if cmp.Or(start.From, both.From) != both.From || cmp.Or(start.Branch, both.Branch) != both.Branch {
			return nil, fault.New(fault.Invalid, "%s was given two bases or two branches; nothing was created", dir).
				WithHint("give each repository one base and one branch")
		}
	}
	return starts, nil
}

// startOf returns what a normalized request asks of the repository in dir.
func startOf(req api.CreateRequest, dir string) api.RepoStart {
	var own api.RepoStart
	if i := slices.IndexFunc(req.Starts, func(s api.RepoStart) bool { return s.Repo == dir }); i >= 0 {
		own = req.Starts[i]
	}
	return api.RepoStart{Repo: dir, From: cmp.Or(own.From, req.From), Branch: cmp.Or(own.Branch, req.Branch)}
}

// startDifference says which repository of a workspace does not start as a request
// asks, or returns "".
func startDifference(w record.Workspace, req api.CreateRequest) string {
	dirs := []string{req.Dir}
	if len(req.Repos) > 0 {
		dirs = append(dirs, w.Request.Repos...)
	}
	for i, r := range w.Repos[:min(len(dirs), len(w.Repos))] {
		want, from, where := startOf(req, dirs[i]), w.From(r), ""
		if len(w.Repos) > 1 {
			where = " in " + r.ID
		}
		switch {
		case want.From != "" && want.From != from && want.From != r.Base:
			return fmt.Sprintf("starts from %s%s, not %s", cmp.Or(from, fmt.Sprintf("%.12s", r.Base)), where, want.From)
		case want.Branch != "" && want.Branch != r.Branch:
			return fmt.Sprintf("is on the branch %s%s, not %s", r.Branch, where, want.Branch)
		}
	}
	return ""
}
