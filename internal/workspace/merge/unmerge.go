package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// TakeBack moves the targets back to where a workspace's last merge found them.
// The workspace may have been removed since.
//
// The work is on its branch again, and no longer counts as merged, before any target
// moves. A repeat after a crash moves those that are left.
func TakeBack(
	ctx context.Context, m *workspace.Manager, key store.Key, req api.UnmergeRequest,
) (result api.Unmerge, err error) {
	w, err := m.WithStores(ctx, key)
	if err == nil {
		err = w.NeedRepository("a merge")
	}
	if err != nil {
		return result, err
	}
	var repos []git.Repo
	for _, r := range w.Repos {
		repos = append(repos, r.Git)
	}
	release, err := awaitTurn(ctx, m, key.Tenant, repos)
	if err != nil {
		return result, err
	}
	defer release()
	u := unmerge{m: m}
	if err := u.find(ctx, key); err != nil {
		return result, err
	}
	result = api.Unmerge{Name: w.Name, Already: u.landing.TakenBack}
	for _, move := range u.landing.Moves {
		result.Repos = append(result.Repos,
			api.RepoUnmerge{ID: move.Repo, Branch: move.Into, From: move.After, To: move.Before})
	}
	if result.Already {
		return result, nil
	}
	moves, err := u.prepare(ctx)
	if err == nil && len(moves) > 0 && u.landing.Unproven != nil && !req.NoValidate {
		err = u.validate(ctx)
		if err == nil {
			moves, err = u.prepare(ctx) // that took time
		}
	}
	if err == nil {
		err = u.apply(ctx, moves)
	}
	return result, err
}

type unmerge struct {
	m       *workspace.Manager
	w       record.Workspace
	landing record.Landing
}

func (u *unmerge) repo(move record.Move) record.Repo {
	return u.w.Repos[slices.IndexFunc(u.w.Repos, func(r record.Repo) bool { return r.ID == move.Repo })]
}

// find picks the last merge, which is an interrupted one if that has moved a target.
func (u *unmerge) find(ctx context.Context, key store.Key) (err error) {
	u.w, err = u.m.Records.Get(ctx, key)
	if err != nil {
		return err
	}
	u.landing = u.w.LastMerge
	for _, move := range u.w.Intent.Landing.Moves {
		repo := u.repo(move).Git
		tip, err := repo.Tip(ctx, move.Into)
		if err != nil {
			return err
		}
		// git fails for a commit that never reached the repository.
		if moved, _ := repo.IsAncestor(ctx, move.After, tip); moved {
			u.landing = u.w.Intent.Landing
		}
	}
	if len(u.landing.Moves) == 0 {
		return fault.New(fault.NotFound, "berth has no merge of %s to take back", u.w.Name).
			WithHint("for one that was made with git or by an earlier berth, use git revert")
	}
	return ctx.Err()
}

// prepare checks every target, and returns the moves of those that are not back yet.
func (u *unmerge) prepare(ctx context.Context) (moves []*git.Merge, _ error) {
	for _, move := range u.landing.Moves {
		r := u.repo(move)
		if err := r.Git.RecoverMerge(ctx, move.Into, u.landing.TakingBack); err != nil {
			return nil, err
		}
		tip, err := r.Git.Tip(ctx, move.Into)
		if err != nil {
			return nil, err
		}
		if tip == move.Before {
			continue
		}
		if tip != move.After {
			return nil, u.refuse(ctx, "%s has moved on since %s was merged", move.Into, u.w.Name)
		}
		if move.Before == "" {
			return nil, u.refuse(ctx, "%s had no commit before %s was merged", move.Into, u.w.Name)
		}
		// After a fast-forward, the workspace's own branch has the same commit.
		remote, err := r.Git.PushedTo(ctx, move.Into, move.After, move.After == move.Head)
		if err != nil {
			return nil, err
		}
		if remote != "" {
			return nil, u.refuse(ctx, "the merge of %s has been pushed to %s", u.w.Name, remote)
		}
		back, err := u.w.WorktreeOf(r).PrepareUnmerge(ctx, move.Into, move.After, move.Before)
		if err != nil {
			refusal := fault.From(err)
			refusal.Message = strings.NewReplacer("the merge would", "the unmerge would", "was merged", "was changed").
				Replace(refusal.Message)
			return nil, refusal
		}
		moves = append(moves, back)
	}
	return moves, nil
}

// refuse says how to revert the merge instead.
func (u *unmerge) refuse(ctx context.Context, format string, args ...any) error {
	hint := "revert it with new commits instead:"
	for _, move := range u.landing.Moves {
		r := u.repo(move)
		command := "git"
		if len(u.w.Repos) > 1 {
			command += " -C " + shellword.Quote(r.Root)
		}
		hint += fmt.Sprintf("\n  on %s:  %s", move.Into, r.Git.RevertCommand(ctx, command, move.Before, move.After))
	}
	return fault.New(fault.Mismatched, format+"; nothing was changed", args...).WithHint("%s", hint)
}

// validate tries the trees that the targets would go back to.
func (u *unmerge) validate(ctx context.Context) error {
	t := trial{like: u.w, contract: *u.landing.Unproven}
	for _, r := range u.w.Repos {
		commit, err := r.Git.Tip(ctx, r.Target)
		for _, move := range u.landing.Moves {
			if move.Repo == r.ID {
				commit = move.Before
			}
		}
		if commit == "" {
			commit = r.Base
		}
		tree, treeErr := r.Git.TreeOf(ctx, commit)
		if err := errors.Join(err, treeErr); err != nil {
			return err
		}
		t.commits, t.trees = append(t.commits, commit), append(t.trees, tree)
	}
	box := &sandbox{m: u.m, trial: t}
	defer box.drop()
	into := u.landing.Moves[0].Into
	_, failed, err := box.validate(ctx, into+" without "+u.w.Name)
	if failed == nil {
		return err
	}
	return fault.New(fault.NotReady, "%s does not pass validation without %s: %s; nothing was changed",
		into, u.w.Name, failed.why).
		WithHint("%sto take it back all the same: berth unmerge %s --no-validate", failed.details, u.w.Name)
}

func (u *unmerge) apply(ctx context.Context, moves []*git.Merge) error {
	s, err := u.m.Hold(ctx, u.w.Key)
	if err != nil {
		return err
	}
	defer s.Leave()
	ctx = context.WithoutCancel(ctx)
	u.w, u.landing.TakingBack = s.Lease.Record(), true
	if err := s.Lease.Update(ctx, u.disown); err != nil {
		return err
	}
	crashpoint.Reach("unmerge.recorded")
	if err := u.restoreBranches(ctx); err != nil {
		return err
	}
	crashpoint.Reach("unmerge.kept")
	for i, move := range moves {
		err := move.Apply(ctx)
		if err != nil && i > 0 {
			return fault.New(fault.OutcomeUnknown, "the merge of %s was taken back in only some repositories: %w",
				u.w.Name, err).
				WithHint("remove the cause, then repeat the command")
		} else if err != nil {
			return err
		}
		crashpoint.Reach("unmerge.moved")
	}
	first := u.landing.Moves[0]
	event := api.Event{Type: "workspace.unmerged", Attrs: map[string]string{"into": first.Into, "commit": first.Before}}
	err = s.Lease.Update(ctx, func(w *record.Workspace) {
		w.LastMerge.TakingBack, w.LastMerge.TakenBack = false, true
	}, event)
	crashpoint.Reach("unmerge.done")
	return record.Unrecorded(err, "the merge of %s was taken back", u.w.Name)
}

// disown makes the work count as unmerged, so that rm and forget keep it.
func (u *unmerge) disown(w *record.Workspace) {
	w.LastMerge = u.landing
	if w.Intent.Op == record.OpMerge {
		w.Intent = record.Intent{}
	}
	for _, move := range u.landing.Moves {
		r := &w.Repos[slices.IndexFunc(w.Repos, func(r record.Repo) bool { return r.ID == move.Repo })]
		r.Merged = slices.DeleteFunc(r.Merged, func(head string) bool { return head == move.Head })
		r.BranchKept = r.BranchKept || w.State == api.Closed
	}
}

// restoreBranches makes again those that a removal deleted because they had landed.
func (u *unmerge) restoreBranches(ctx context.Context) error {
	for _, move := range u.landing.Moves {
		r := u.repo(move)
		store := u.w.WorktreeOf(r).Store()
		// The workspace may have left the commit behind, and its name may be another's.
		if err := store.Pin(ctx, "unmerged", move.Head); err != nil {
			return err
		}
		tip, err := r.Git.Tip(ctx, r.Branch)
		if err != nil {
			return err
		}
		if tip != "" || u.w.State != api.Closed {
			continue
		}
		if err := store.Publish(ctx, []string{r.Head}); err != nil {
			return err
		}
		err = r.Git.UpdateRefs(ctx, git.RefUpdate{Name: "refs/heads/" + r.Branch, New: r.Head, Create: true})
		if err != nil {
			return err
		}
	}
	return nil
}
