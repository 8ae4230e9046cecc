package merge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/land"
)

// link is a candidate merged onto the targets, or onto the link before it.
type link struct {
	*candidate
	// onto and merges have one for each repository.
	onto   []string
	merges []*git.Merge
	// refusal is why it cannot land there.
	refusal error
	// contractFile is the merged tree's.
	contractFile []byte
	// submodules are the commits that land in those, by the index of the repository.
	submodules map[int][]api.MergedCommit
	autoruns   []api.Autorun
}

// newLink merges a candidate onto the targets' tips, or onto a link if there is one.
func newLink(ctx context.Context, c *candidate, after *link, onto []string, req api.MergeRequest) *link {
	l := &link{candidate: c, onto: onto, submodules: map[int][]api.MergedCommit{}}
	l.refusal = l.compute(ctx, after, req)
	if l.refusal == nil {
		l.refusal = l.inspect(ctx, req)
	}
	return l
}

// compute fails with the conflicts of all repositories.
func (l *link) compute(ctx context.Context, after *link, req api.MergeRequest) error {
	var conflicts *git.ConflictError
	for i, r := range l.w.Repos {
		work := l.workOf(r)
		request := git.MergeRequest{
			Head: work.State.Commit, Into: l.into[i], Squash: req.Squash, Message: req.Message,
			Repeated: l.w.Intent.Op == record.OpMerge, DryRun: req.DryRun,
		}
		if after != nil {
			request.Onto = after.merges[i]
		}
		m, err := work.Worktree.PrepareMerge(ctx, request)
		if conflict, ok := errors.AsType[*git.ConflictError](err); ok {
			if conflicts != nil {
				conflict.Paths = append(conflicts.Paths, conflict.Paths...)
			}
			conflicts = conflict
		} else if err != nil {
			return err
		}
		l.merges = append(l.merges, m)
	}
	switch {
	case conflicts == nil:
		return nil
	case req.DryRun && after != nil: // the target itself may have no conflict yet
		return fault.New(fault.MergeConflict, "%s %w, once %s is merged", l.w.Name, conflicts, after.w.Name).
			WithHint("merge the ones before it, and then %s", l.conflictHint(conflicts.Into))
	}
	return fault.New(fault.MergeConflict, "%s %w; nothing was merged", l.w.Name, conflicts).
		WithHint("%s", l.conflictHint(conflicts.Into))
}

func (l *link) conflictHint(into string) string {
	if slices.ContainsFunc(l.w.Repos, func(r record.Repo) bool { return r.Target == into }) {
		return "resolve it in the workspace: berth sync " + l.w.Name + " --markers"
	}
	return fmt.Sprintf("resolve it in the workspace: commit there, then\n  berth exec %s -- git merge %s",
		l.w.Name, shellword.Quote(into))
}

// inspect looks at all that the link changes, which is more than the workspace's
// diff if that began on commits which the target lacks.
func (l *link) inspect(ctx context.Context, req api.MergeRequest) (err error) {
	changes, err := l.changes(ctx)
	if err != nil {
		return err
	}
	if !req.AllowMarkers {
		if err := l.checkMarkers(ctx, changes); err != nil {
			return err
		}
	}
	l.autoruns, err = land.AutorunsIn(ctx, changes)
	if err != nil || req.NoValidate {
		return err
	}
	repo, first := l.workOf(l.w.Repos[0]).Worktree.Repo, l.merges[0]
	l.contractFile, err = contractFile(ctx, repo, first.After)
	if err != nil || l.contractFile == nil {
		return err
	}
	before, err := contractFile(ctx, repo, first.Before)
	if err != nil || bytes.Equal(before, l.contractFile) {
		return err
	}
	if _, err := parseContract(l.contractFile); err != nil {
		return fault.New(fault.NotReady, "%s breaks the contract: %w; nothing was merged", l.w.Name, err).
			WithHint("repair it: berth shell %s", l.w.Name)
	}
	return nil
}

// changes also notes the commits of submodules.
func (l *link) changes(ctx context.Context) (changes []git.Comparison, err error) {
	if !l.moves() {
		return nil, nil
	}
	targets := map[string]string{}
	for i, r := range l.w.Repos {
		m := l.merges[i]
		targets[r.Rel] = m.Into
		changes = append(changes, git.Comparison{Worktree: l.workOf(r).Worktree, From: m.Before, To: m.After})
	}
	if len(l.works) == len(l.w.Repos) {
		return changes, nil
	}
	starts, err := git.ForkPoints(ctx, l.works, targets)
	if err != nil {
		return nil, err
	}
	repo := -1
	for i, work := range l.works {
		if work.Worktree.Branch != "" {
			repo++
			continue
		}
		changes = append(changes, git.Comparison{Worktree: work.Worktree, From: starts[i], To: work.Tree})
		log, err := work.Worktree.Log(ctx, starts[i], work.State.Commit)
		if err != nil {
			return nil, err
		}
		l.submodules[repo] = append(l.submodules[repo], commits(log, work.Worktree.Rel)...)
	}
	return changes, nil
}

func (l *link) checkMarkers(ctx context.Context, changes []git.Comparison) error {
	marked, err := git.AddedMarkers(ctx, changes)
	if err != nil || len(marked) == 0 {
		return err
	}
	return fault.New(fault.MergeConflict, "%s adds unresolved conflict markers (%s); nothing was merged",
		l.w.Name, git.Few(marked)).
		WithHint("resolve them:       berth shell %s\nif they are meant:  berth merge %[1]s --allow-markers", l.w.Name)
}

// moves is false when what it is merged onto has the work already.
func (l *link) moves() bool {
	return slices.ContainsFunc(l.merges, func(m *git.Merge) bool { return m.After != m.Before })
}

// tips are where the link leaves the targets.
func (l *link) tips() (commits []string) {
	for _, m := range l.merges {
		commits = append(commits, m.After)
	}
	return commits
}

func (l *link) trees() (trees []string) {
	for _, m := range l.merges {
		trees = append(trees, m.Tree)
	}
	return trees
}

// describe says what lands with the link.
func (l *link) describe(ctx context.Context) (api.Merge, error) {
	result := api.Merge{
		Name: l.w.Name, Already: !l.moves() && l.w.Intent.Op != record.OpMerge,
		Validation: api.ValidationNotRun, Autoruns: l.autoruns,
	}
	for i, m := range l.merges {
		log, err := m.Commits(ctx)
		if err != nil {
			return result, err
		}
		repo := api.RepoMerge{
			ID: l.w.Repos[i].ID, Into: m.Into, Head: m.Head, Before: m.Before, After: m.After,
			Commits: slices.Concat(l.submodules[i], commits(log, "")),
		}
		if m.MakesCommit() {
			repo.Message = strings.TrimSpace(m.Message)
		}
		result.Repos = append(result.Repos, repo)
	}
	return result, nil
}

func commits(log []git.LogEntry, submodule string) (all []api.MergedCommit) {
	for _, e := range log {
		all = append(all, api.MergedCommit{
			ID: e.ID, Author: e.Author, Subject: e.Subject, Inherited: e.Inherited, Submodule: submodule,
		})
	}
	return all
}

// announce says once what the link brings, while there is still time for Ctrl-C.
// Unless a validation is to come, it names only what no diff has shown the user.
func (l *link) announce(ctx context.Context, validating bool) error {
	if l.announced {
		return nil
	}
	l.announced = true
	result, err := l.describe(ctx)
	var own, unseen []string
	for _, r := range result.Repos {
		for _, c := range r.Commits {
			if c.Inherited {
				unseen = append(unseen, fmt.Sprintf("%.10s %s (%s)", c.ID, explain.FirstLine(c.Subject), c.Author))
			} else {
				own = append(own, explain.FirstLine(c.Subject))
			}
		}
	}
	if len(unseen) > 0 {
		caller.Note(ctx, "%s began on %s that %s lacks and berth diff does not show: %s", l.w.Name,
			english.Plural(len(unseen), "commit", ""), strings.Join(git.Distinct(l.into...), " or "), git.Few(unseen))
	}
	if len(own) > 0 && validating {
		line := fmt.Sprintf("%s brings %s: %s", l.w.Name, english.Plural(len(own), "commit", ""), git.Few(own))
		caller.Report(ctx, api.Progress{Kind: api.ProgressStep, Message: line})
	}
	return err
}
