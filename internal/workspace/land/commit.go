package land

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/rules"
	"github.com/berth/berth/store"
)

// Commit commits what is uncommitted in every repository and submodule, as one
// step. If a hook refuses or signing fails, none of them gets a commit.
func Commit(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.CommitRequest,
) (result api.Commit, err error) {
	if strings.ContainsRune(req.Message, 0) {
		return result, fault.New(fault.Invalid, "a commit message cannot hold a NUL byte")
	}
	if err := m.NeedRepository(ctx, key, "berth commit"); err != nil {
		return result, err
	}
	req.Message = strings.TrimSpace(req.Message)
	if req.DryRun {
		return draftCommit(ctx, m, key, req.Message)
	}
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return result, err
	}
	defer release()
	if !req.NoVerify {
		rules.ResumeServices(ctx, ws)
	}
	step := live.Step{Label: "berth commit", Access: permit.Request{Exclusive: true}}
	err = ws.Step(ctx, step, func(ctx context.Context) error {
		result, err = commit(ctx, ws, req)
		return ExplainFullDisk(err)
	})
	return result, err
}

func draftCommit(ctx context.Context, m *workspace.Manager, key store.Key, message string) (api.Commit, error) {
	w, err := m.WithStores(ctx, key)
	if err != nil {
		return api.Commit{}, err
	}
	result := api.Commit{Name: w.Name, Repos: []api.RepoCommit{}}
	err = lookAt(ctx, m, w, "", func(point checkpoint.Checkpoint) error {
		_, works, err := worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
		if err != nil {
			return err
		}
		if err := CheckSettled(w, works, "committed"); err != nil {
			return err
		}
		result.Message, err = rules.Draft(ctx, w.Name, works)
		return err
	})
	result.Already = result.Message == ""
	if !result.Already {
		result.Message = cmp.Or(message, result.Message)
	}
	return result, err
}

func commit(ctx context.Context, ws *live.Workspace, req api.CommitRequest) (api.Commit, error) {
	w := ws.Record()
	point, err := present(ctx, ws)
	if err != nil {
		return api.Commit{}, err
	}
	_, before, err := worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
	if err != nil {
		return api.Commit{}, err
	}
	if err := CheckSettled(w, before, "committed"); err != nil {
		return api.Commit{}, err
	}
	if !req.AllowMarkers {
		if err := checkUncommittedMarkers(ctx, w.Name, before); err != nil {
			return api.Commit{}, err
		}
	}
	noteLeftOut(ctx, before)
	works, err := rules.Commit(ctx, ws, before, rules.Options{Message: req.Message, NoVerify: req.NoVerify})
	if err != nil {
		return api.Commit{}, err
	}
	states := make([]git.State, len(works))
	for i, work := range works {
		states[i], err = work.Committed(ctx)
		if err != nil {
			return api.Commit{}, err
		}
	}
	result := api.Commit{Name: w.Name}
	for _, r := range w.Repos {
		work := workOf(works, r.Rel)
		subject, _, _ := strings.Cut(work.Message, "\n")
		result.Message = cmp.Or(result.Message, work.Message)
		result.Repos = append(result.Repos, api.RepoCommit{ID: r.ID, Head: work.State.Commit, Subject: subject})
	}
	result.Already = result.Message == ""
	return result, advance(ctx, ws, point.States, states, "committed")
}

// checkUncommittedMarkers stands in for git's refusal of unmerged files, since
// the conflicts that a sync leaves show only in their text.
func checkUncommittedMarkers(ctx context.Context, name string, works []git.Work) error {
	var changes []git.Comparison
	for _, work := range works {
		changes = append(changes, git.Comparison{Worktree: work.Worktree, From: work.State.Commit, To: work.Tree})
	}
	marked, err := git.AddedMarkers(ctx, changes)
	if err != nil || len(marked) == 0 {
		return err
	}
	return fault.New(fault.MergeConflict, "%s adds unresolved conflict markers (%s); nothing was committed",
		name, git.Few(marked)).
		WithHint("resolve them:       berth shell %s\nif they are meant:  berth commit %[1]s --allow-markers", name)
}

// advance takes the workspace's HEADs and indexes from some states to others.
func advance(ctx context.Context, ws *live.Workspace, from, to []git.State, verb string) error {
	if slices.Equal(from, to) {
		return nil
	}
	// A person's shell holds no permit, and may have committed meanwhile.
	now, err := ws.Git.Sync(ctx)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(now, from, func(a, b git.State) bool { return a.WithoutRefs() == b.WithoutRefs() }) {
		return fault.New(fault.Busy, "git was used in %s meanwhile; nothing was %s", ws.Record().Name, verb).
			WithHint("repeat the command")
	}
	for i := range to {
		to[i] = to[i].WithoutRefs()
	}
	return ws.Git.Restore(context.WithoutCancel(ctx), to)
}
