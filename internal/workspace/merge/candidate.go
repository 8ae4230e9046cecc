package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/rules"
)

// candidate is a workspace's work, fixed as commits that no ref names yet. The
// workspace is free to go on meanwhile.
type candidate struct {
	w record.Workspace
	// into has the target of each of w.Repos.
	into []string
	// works are committed, and found are the git states that they were made from.
	works []git.Work
	found []git.State
	// link is its place in the last chain, which stays good while nothing before it changes.
	link *link
	// announced is true once the user has seen what it brings.
	announced bool

	settled bool
	result  api.Merge
	err     error
}

// step is how a merge works in a workspace.
func step() live.Step {
	return live.Step{Label: "berth merge", Access: permit.Request{Exclusive: true}}
}

// take fixes the work.
func (c *candidate) take(ctx context.Context, m *workspace.Manager, req api.MergeRequest) error {
	if err := cmp.Or(c.w.Usable(), c.w.NeedRepository("a merge")); err != nil {
		return err
	}
	for _, r := range c.w.Repos {
		into := cmp.Or(req.Into, r.Target)
		if into == "" {
			return fault.New(fault.Invalid, "%s was not started from a branch of %s, so it has none to go back to",
				c.w.Name, r.Root).
				WithHint("name one: berth merge %s --into BRANCH", c.w.Name)
		}
		c.into = append(c.into, into)
	}
	caller.Status(ctx, "merging %s", c.w.Name)
	if req.DryRun {
		return c.preview(ctx, m, req)
	}
	ws, release, err := m.Use(ctx, c.w.Key)
	if err != nil {
		return err
	}
	defer release()
	if !req.NoVerify {
		rules.ResumeServices(ctx, ws)
	}
	return ws.Step(ctx, step(), func(ctx context.Context) error { return c.commit(ctx, ws, req) })
}

// commit is called in a step.
func (c *candidate) commit(ctx context.Context, ws *live.Workspace, req api.MergeRequest) error {
	works, err := land.WorkToMerge(ctx, ws)
	if err != nil {
		return err
	}
	c.w, c.found, c.link = ws.Record(), nil, nil
	for _, work := range works {
		c.found = append(c.found, work.State.WithoutRefs())
	}
	c.works, err = rules.Commit(ctx, ws, works, rules.Options{Message: req.Message, NoVerify: req.NoVerify})
	return err
}

// preview is [candidate.commit] without hooks and signatures.
func (c *candidate) preview(ctx context.Context, m *workspace.Manager, req api.MergeRequest) (err error) {
	c.w, err = m.WithStores(ctx, c.w.Key)
	if err != nil {
		return err
	}
	works, err := land.SavedWorkToMerge(ctx, m, c.w)
	if err != nil {
		return err
	}
	draft, err := rules.Draft(ctx, c.w.Name, works)
	if err != nil {
		return err
	}
	c.works, err = git.Commit(ctx, works, cmp.Or(req.Message, draft))
	return err
}

// travelsWith reports whether one validation can stand for both.
func (c *candidate) travelsWith(other *candidate) bool {
	sameRepo := func(a, b record.Repo) bool { return a.Git.CommonDir == b.Git.CommonDir }
	return slices.EqualFunc(c.w.Repos, other.w.Repos, sameRepo) && slices.Equal(c.into, other.into) &&
		c.w.Provider == other.w.Provider && c.w.Level == other.w.Level && slices.Equal(c.w.Allowed, other.w.Allowed)
}

func (c *candidate) workOf(r record.Repo) git.Work {
	return c.works[slices.IndexFunc(c.works, func(work git.Work) bool { return work.Worktree.Rel == r.Rel })]
}
