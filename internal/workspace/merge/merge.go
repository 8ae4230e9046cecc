// Package merge lands workspaces on their targets, and takes that back.
//
// Every merge is a queue, if only of one. Each workspace's work is fixed as commits
// (a candidate). The candidates are merged one onto the next, off to the side (a
// chain of links). The tree at the end of a batch of links is validated in a scratch
// sandbox, and the targets then move there in one step. A batch that fails is halved.
package merge

import (
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/scratch"
	"github.com/berth/berth/store"
)

// maxQueue bounds the workspaces of one request.
const maxQueue = 256

// One merges a workspace.
func One(ctx context.Context, m *workspace.Manager, key store.Key, req api.MergeRequest) (api.Merge, error) {
	w, err := m.Records.Get(ctx, key)
	if err != nil {
		return api.Merge{}, err
	}
	c := &candidate{w: w}
	if _, err := run(ctx, m, []*candidate{c}, req); err != nil {
		return api.Merge{}, err
	}
	if c.err != nil {
		return api.Merge{}, c.err
	}
	return c.result, nil
}

// Queue merges workspaces in order. It fails as a whole only before it has begun,
// as for a name that no workspace has, or when it is interrupted.
func Queue(
	ctx context.Context, m *workspace.Manager, tenant string, req api.MergeQueueRequest,
) (result api.MergeQueue, err error) {
	if len(req.Names) == 0 || len(req.Names) > maxQueue {
		return result, fault.New(fault.Invalid, "a queue cannot have %d workspaces", len(req.Names)).
			WithHint("name 1 to %d", maxQueue)
	}
	var all []*candidate
	for _, name := range req.Names {
		w, err := m.Records.Find(ctx, tenant, req.Dir, name)
		if err != nil {
			return result, err
		}
		if slices.ContainsFunc(all, func(c *candidate) bool { return c.w.Key == w.Key }) {
			return result, fault.New(fault.Invalid, "%s is named twice; nothing was merged", w.Name).
				WithHint("name each workspace once")
		}
		all = append(all, &candidate{w: w})
	}
	result.Validations, err = run(ctx, m, all, req.MergeRequest)
	if err != nil {
		return result, err
	}
	for _, c := range all {
		outcome := api.MergeResult{Name: c.w.Name, Error: fault.From(c.err)}
		if c.err == nil {
			outcome.Merged, outcome.Merge = !req.DryRun, &c.result
		}
		result.Results = append(result.Results, outcome)
	}
	return result, nil
}

// run settles every candidate, and counts the validations that this took.
func run(ctx context.Context, m *workspace.Manager, all []*candidate, req api.MergeRequest) (validations int, _ error) {
	if strings.ContainsRune(req.Message+req.Into, 0) {
		return 0, fault.New(fault.Invalid, "a commit message or a branch cannot hold a NUL byte")
	}
	req.Message = strings.TrimSpace(req.Message)
	// The work is fixed before the wait for a turn, so what lands is what the user last saw.
	var repos []git.Repo
	for _, c := range all {
		if err := c.take(ctx, m, req); ctx.Err() != nil {
			return 0, ctx.Err()
		} else if err != nil {
			c.settle(err)
			continue
		}
		for _, r := range c.w.Repos {
			repos = append(repos, r.Git)
		}
	}
	pending := unsettled(all)
	if len(pending) > 0 && !req.DryRun {
		release, err := awaitTurn(ctx, m, pending[0].w.Tenant, repos)
		if err != nil {
			return 0, err
		}
		defer release()
	}
	for len(pending) > 0 {
		n := 1
		for n < len(pending) && pending[n].travelsWith(pending[0]) {
			n++
		}
		q := queue{m: m, req: req, pending: pending[:n]}
		if err := q.drain(ctx); err != nil {
			return 0, err
		}
		validations, pending = validations+q.validations, pending[n:]
	}
	return validations, nil
}

// awaitTurn waits for the other merges in the repositories, and clears away the
// sandboxes of those that were killed.
func awaitTurn(ctx context.Context, m *workspace.Manager, tenant string, repos []git.Repo) (func(), error) {
	release, err := git.LockMerges(ctx, repos, func() { caller.Status(ctx, "waiting for another merge to finish") })
	if err != nil {
		return nil, err
	}
	var scopes []string
	for _, r := range repos {
		scopes = append(scopes, r.CommonDir)
	}
	for _, scope := range git.Distinct(scopes...) {
		if _, err := scratch.Sweep(ctx, m, tenant, scope); err != nil {
			caller.Note(ctx, "the sandbox of an interrupted merge could not be deleted (%v); berth gc tries again", err)
		}
	}
	return release, nil
}

func unsettled(all []*candidate) []*candidate {
	return slices.DeleteFunc(slices.Clone(all), func(c *candidate) bool { return c.settled })
}

// settle gives the candidate its outcome: its result, or the reason why it has none.
func (c *candidate) settle(err error) { c.settled, c.err = true, land.ExplainFullDisk(err) }
