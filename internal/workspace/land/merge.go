package land

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// Merge commits what is uncommitted and merges every repository into its
// target. Nothing moves until all of them have been computed and checked.
//
// The workspace takes the new commits before any target does. A repeat after a
// crash therefore finds the same heads, and merges those that are still missing.
func Merge(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.MergeRequest,
) (result api.Merge, err error) {
	if strings.ContainsRune(req.Message, 0) {
		return result, fault.New(fault.Invalid, "a commit message cannot hold a NUL byte")
	}
	req.Message = strings.TrimSpace(req.Message)
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return result, err
	}
	defer release()
	req.NoValidate = req.NoValidate || len(ws.Record().Contract.Validate) == 0
	if !req.NoValidate {
		ws.Contract.ResumeServices(ctx)
	}
	err = ws.Step(ctx, live.Step{Label: "berth merge", Access: permit.Request{Exclusive: true}},
		func(ctx context.Context) error {
			result, err = merge(ctx, ws, req)
			return explainFullDisk(err)
		})
	return result, err
}

func merge(ctx context.Context, ws *live.Workspace, req api.MergeRequest) (api.Merge, error) {
	w := ws.Record()
	caller.Status(ctx, "merging %s", w.Name)
	point, err := present(ctx, ws)
	if err != nil {
		return api.Merge{}, err
	}
	_, works, err := worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
	if err != nil {
		return api.Merge{}, err
	}
	if err := checkSettled(w, works, "merged"); err != nil {
		return api.Merge{}, err
	}
	// The work was fixed above, so what validation leaves behind is not merged.
	if !req.NoValidate {
		if err := validate(ctx, ws); err != nil {
			return api.Merge{}, err
		}
	}
	works, err = git.Commit(ctx, works, cmp.Or(req.Message, workMessage(w)))
	if err != nil {
		return api.Merge{}, err
	}
	var repos []git.Repo
	for _, r := range w.Repos {
		repos = append(repos, r.Git)
	}
	unlock, err := git.LockMerges(ctx, repos)
	if err != nil {
		return api.Merge{}, err
	}
	defer unlock()
	merges, err := prepareMerges(ctx, w, works, req)
	if err != nil {
		return api.Merge{}, err
	}
	// A person's shell holds no permit, and may have committed meanwhile.
	now, err := ws.Git.Sync(ctx)
	if err != nil {
		return api.Merge{}, err
	}
	if !slices.Equal(now, point.States) {
		return api.Merge{}, fault.New(fault.Busy, "git was used in %s during the merge; nothing was merged", w.Name).
			WithHint("repeat the command")
	}
	noteLeftOut(ctx, works)
	result := api.Merge{Name: w.Name, Already: w.Intent.Op != record.OpMerge}
	result.Autoruns, err = mergedAutoruns(ctx, w, works, req.Into)
	if err != nil {
		return api.Merge{}, err
	}
	for i, m := range merges {
		result.Already = result.Already && m.After == m.Before
		result.Repos = append(result.Repos,
			api.RepoMerge{ID: w.Repos[i].ID, Into: m.Into, Head: m.Head, Before: m.Before, After: m.After})
	}
	return result, applyMerges(context.WithoutCancel(ctx), ws, works, merges, result.Already)
}

// prepareMerges returns a merge for each repository, or all of their conflicts.
func prepareMerges(
	ctx context.Context, w record.Workspace, works []git.Work, req api.MergeRequest,
) ([]*git.Merge, error) {
	var (
		merges    []*git.Merge
		conflicts *git.ConflictError
	)
	for _, r := range w.Repos {
		work, into := workOf(works, r.Rel), cmp.Or(req.Into, r.Target)
		if into == "" {
			return nil, fault.New(fault.Invalid, "%s was not started from a branch of %s, so it has none to go back to",
				w.Name, r.Root).
				WithHint("name one: berth merge %s --into BRANCH", w.Name)
		}
		m, err := work.Worktree.PrepareMerge(ctx, git.MergeRequest{
			Head: work.State.Commit, Into: into, Squash: req.Squash, Message: req.Message,
			Repeated: w.Intent.Op == record.OpMerge,
		})
		if conflict, ok := errors.AsType[*git.ConflictError](err); ok {
			if conflicts != nil {
				conflict.Paths = append(conflicts.Paths, conflict.Paths...)
			}
			conflicts = conflict
		} else if err != nil {
			return nil, err
		}
		merges = append(merges, m)
	}
	if conflicts != nil {
		return nil, fault.New(fault.MergeConflict, "%s %w; nothing was merged", w.Name, conflicts).
			WithHint("resolve it in the workspace: commit there, then\n  berth exec %s -- git merge %s",
				w.Name, shellword.Quote(conflicts.Into))
	}
	return merges, nil
}

func applyMerges(ctx context.Context, ws *live.Workspace, works []git.Work, merges []*git.Merge, already bool) error {
	lease := ws.Lease
	err := lease.Update(ctx, func(w *record.Workspace) { w.Intent = record.Intent{Op: record.OpMerge} })
	if err != nil {
		return err
	}
	crashpoint.Reach("merge.recorded")
	states := make([]git.State, len(works))
	for i, work := range works {
		states[i], err = work.Committed(ctx)
		if err == nil && work.Worktree.Branch == "" {
			err = work.Worktree.KeepMerged(ctx, work.State.Commit)
		}
		if err != nil {
			return err
		}
	}
	if err := ws.Git.Restore(ctx, states); err != nil {
		return err
	}
	crashpoint.Reach("merge.committed")
	for i, m := range merges {
		err := lease.Check(ctx)
		if err == nil {
			err = m.Apply(ctx)
		}
		if err != nil {
			return unfinished(ws.Record(), merges[:i], err)
		}
		crashpoint.Reach("merge.moved")
	}
	var events []api.Event
	if !already {
		events = append(events, api.Event{
			Type: "workspace.merged", Attrs: map[string]string{"into": merges[0].Into, "commit": merges[0].After},
		})
	}
	err = lease.Update(ctx, func(w *record.Workspace) {
		w.Intent = record.Intent{}
		for i, m := range merges {
			if r := &w.Repos[i]; m.Head != "" && !slices.Contains(r.Merged, m.Head) {
				r.Head, r.Merged = m.Head, append(r.Merged, m.Head)
			}
		}
	}, events...)
	crashpoint.Reach("merge.done")
	return record.Unrecorded(err, "%s was merged into %s", ws.Record().Name, merges[0].Into)
}

// unfinished says which targets had moved when one could not.
func unfinished(w record.Workspace, applied []*git.Merge, cause error) error {
	var moved []string
	for i, m := range applied {
		if m.After != m.Before {
			moved = append(moved, w.Repos[i].ID)
		}
	}
	if len(moved) == 0 {
		return cause
	}
	return fault.New(fault.OutcomeUnknown, "%s was merged in %s, but not in %s: %w",
		w.Name, git.Few(moved), w.Repos[len(applied)].ID, cause).
		WithHint("remove the cause, then repeat the command to merge the rest")
}

// validate refuses work that does not pass. The caller is in a step.
func validate(ctx context.Context, ws *live.Workspace) error {
	result, err := ws.Contract.ValidateWithin(ctx)
	if err != nil || result.Outcome == api.OutcomeReady {
		return err
	}
	why, details := explain.Failure(result)
	return fault.New(fault.NotReady, "%s did not pass validation: %s; nothing was merged", ws.Record().Name, why).
		WithHint("%sto merge all the same: berth merge %s --no-validate", details, ws.Record().Name)
}
