package create

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/forge"
)

// planStart says where a repository's work starts, and where a push goes back to.
// A pull request is the first repository's.
func planStart(
	ctx context.Context, m *workspace.Manager, source git.Repo, req api.CreateRequest, asked api.RepoStart,
) (plan git.Plan, upstream record.Upstream, err error) {
	start := git.PlanRequest{
		From: asked.From, Branch: cmp.Or(asked.Branch, record.DefaultBranch(req.Name)), Guess: asked.Branch != "",
	}
	switch first := asked.Repo == req.Dir; {
	case req.PR < 0:
		return plan, upstream, fault.New(fault.Invalid, "%d is not the number of a pull request", req.PR)
	case req.PR > 0 && first && (asked.From != "" || req.Dirty):
		return plan, upstream, fault.New(fault.Invalid,
			"a workspace that starts from a pull request has no other start").
			WithHint("leave out --from and --dirty")
	case req.PR > 0 && first:
		return planPullRequest(caller.Outside(ctx, m.Dirs.Site().Trees()), source, start, req.PR)
	}
	plan, err = source.Plan(ctx, start)
	if err != nil || asked.From == "" || asked.Branch != "" {
		return plan, upstream, err
	}
	remotes, err := source.Remotes(ctx)
	if err == nil {
		upstream.Remote, upstream.Branch, err = remotes.TopicBranch(ctx, asked.From)
	}
	if upstream.Branch != "" {
		caller.Note(ctx, "berth push will go back to %s on %s", upstream.Branch, upstream.Remote)
	}
	return plan, upstream, err
}

func planPullRequest(
	ctx context.Context, source git.Repo, start git.PlanRequest, number int,
) (plan git.Plan, upstream record.Upstream, err error) {
	remotes, err := source.Remotes(ctx)
	if err != nil {
		return plan, upstream, err
	}
	remote, fetched, err := fetchPullRequest(ctx, remotes, number)
	if err != nil {
		return plan, upstream, err
	}
	project := forge.At(remote.URL, remote.Expanded)
	project.Kind = forge.GitHub
	if fetched.GitLab {
		project.Kind = forge.GitLab
	}
	upstream = record.Upstream{Remote: remote.Name, Branch: fetched.Branch, PR: number, URL: project.URL(number)}
	pr, err := project.View(ctx, remotes.Dir, number)
	switch {
	case err != nil && !errors.Is(err, forge.ErrUnavailable):
		caller.Note(ctx, "the server was not asked about pull request %d: %v", number, err)
	case pr.Foreign && pr.Fork == "":
		upstream.Branch = ""
	case pr.Branch != "":
		upstream.Branch, upstream.Fork = pr.Branch, pr.Fork
	}
	if upstream.Branch == "" {
		caller.Note(ctx, "the branch of pull request %d is not known, so berth push will need --to", number)
	} else {
		caller.Note(ctx, "berth push will go back to %s on %s",
			git.Quote(upstream.Branch), cmp.Or(upstream.Fork, remote.Name))
	}
	start.From = fetched.Head
	plan, err = source.Plan(ctx, start)
	if fault.Is(err, fault.Exists) {
		return plan, upstream, fault.From(err).WithHint("choose another name, or name a branch with --branch")
	} else if err != nil || pr.Base == "" || pr.Base == plan.Branch {
		return plan, upstream, err
	}
	tip, err := source.Tip(ctx, pr.Base)
	if tip != "" {
		plan.Target = pr.Base
	}
	return plan, upstream, err
}

func fetchPullRequest(ctx context.Context, remotes git.Remotes, number int) (git.Remote, git.PullRequest, error) {
	names := remotes.ForPullRequests()
	for _, name := range names {
		remote, err := remotes.Named(ctx, name)
		if err != nil {
			return remote, git.PullRequest{}, err
		}
		caller.Status(ctx, "fetching pull request %d from %s", number, name)
		fetched, err := remotes.FetchPullRequest(ctx, name, number)
		if err != nil || fetched.Head != "" {
			return remote, fetched, err
		}
	}
	return git.Remote{}, git.PullRequest{},
		fault.New(fault.NotFound, "there is no pull request %d on %s", number, strings.Join(names, " or ")).
			WithHint("check the number; on a server that is neither GitHub nor GitLab, fetch its branch and use --from")
}
