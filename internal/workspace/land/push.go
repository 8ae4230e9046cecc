package land

import (
	"cmp"
	"context"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/shellword"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/rules"
	"github.com/berth/berth/store"
)

// Push signs each repository's commits and sends them to a remote. Git runs on
// the host, so the caller's credentials never enter the sandbox. Nothing is sent
// until every remote has been asked and every hook has passed.
func Push(ctx context.Context, m *workspace.Manager, key store.Key, req api.PushRequest) (api.Push, error) {
	_, sent, err := push(ctx, m, key, pushOptions{PushRequest: req})
	var result api.Push
	for _, o := range sent {
		result.Repos = append(result.Repos, o.report())
	}
	return result, err
}

type pushOptions struct {
	api.PushRequest
	// forPR leaves out even a lone repository that has nothing to offer.
	forPR bool
	// only, if set, is the Rel of the one repository to push.
	only string
}

// leavesOut reports whether a repository at some head is not pushed.
func (o pushOptions) leavesOut(w record.Workspace, r record.Repo, head string) bool {
	if o.only != "" {
		return r.Rel != o.only
	}
	untouched := head == r.Base && r.NewBranch && r.Upstream == record.Upstream{}
	return head == "" || untouched && (o.forPR || len(w.Repos) > 1)
}

// outgoing is the push of a repository, or of one of its submodules.
type outgoing struct {
	*git.Push
	repo     record.Repo
	worktree git.Worktree
}

func (o outgoing) submodule() bool { return o.worktree.Rel != o.repo.Rel }

func (o outgoing) report() api.RepoPush {
	pushed := api.RepoPush{ID: o.repo.ID, Remote: o.To.String(), Branch: o.Branch, Head: o.Head, Already: o.Already}
	if o.submodule() {
		pushed.ID = o.worktree.Rel
	}
	return pushed
}

func push(
	ctx context.Context, m *workspace.Manager, key store.Key, req pushOptions,
) (w record.Workspace, all []outgoing, err error) {
	if err := m.NeedRepository(ctx, key, "a push"); err != nil {
		return w, nil, err
	}
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return w, nil, err
	}
	defer release()
	w = ws.Record()
	ctx = live.OnHost(ctx, w)
	if !req.NoVerify {
		rules.ResumeServices(ctx, ws)
	}
	step := live.Step{Label: "berth push", Access: permit.Request{Exclusive: true}}
	err = ws.Step(ctx, step, func(ctx context.Context) error {
		point, err := present(ctx, ws)
		if err == nil {
			all, err = preparePushes(ctx, ws, point, req)
		}
		return ExplainFullDisk(err)
	})
	if err == nil {
		err = sendAll(ctx, all)
	}
	if err != nil {
		return w, nil, err
	}
	err = ws.Lease.Log(ctx, api.Event{Type: "workspace.pushed"})
	return w, all, record.Unrecorded(err, "%s was pushed", w.Name)
}

func sendAll(ctx context.Context, all []outgoing) error {
	for i, o := range all {
		caller.Status(ctx, "pushing %s of %s", o.Branch, o.report().ID)
		if err := o.Apply(ctx); err != nil {
			return partlyPushed(all[:i], o, err)
		}
	}
	return nil
}

// preparePushes gives the workspace the signed commits before any is sent, so that
// a repeat after a crash sends the same ones.
func preparePushes(
	ctx context.Context, ws *live.Workspace, point checkpoint.Checkpoint, req pushOptions,
) (all []outgoing, err error) {
	w := ws.Record()
	tips, err := ws.Archive().Tips(ctx)
	if err != nil {
		return nil, err
	}
	snapshot, works, err := worksOf(ctx, point, w.Worktrees, ".", git.WorkOptions{})
	if err != nil {
		return nil, err
	}
	if err := checkPushable(ctx, w, snapshot, works); err != nil {
		return nil, err
	}
	works, err = rules.Sign(ctx, ws, works)
	if err != nil {
		return nil, err
	}
	for _, r := range w.Repos {
		work := workOf(works, r.Rel)
		if req.leavesOut(w, r, work.State.Commit) {
			continue
		}
		to, err := destination(w, r, req.PushRequest)
		if err != nil {
			return nil, err
		}
		to.Head, to.Had = work.State.Commit, tips[r.Rel]
		caller.Status(ctx, "asking the remote of %s", r.ID)
		p, err := work.Worktree.PreparePush(ctx, to)
		if err != nil {
			return nil, err
		}
		inner, err := prepareSubmodules(ctx, r, works, git.PushRequest{Branch: p.Branch, Force: req.Force}, tips)
		if err != nil {
			return nil, err
		}
		all = append(append(all, inner...), outgoing{p, r, work.Worktree})
	}
	if len(all) == 0 {
		return nil, fault.New(fault.NotFound, "%s has no commits to push", w.Name).
			WithHint("commit its work first: berth commit %s", w.Name)
	}
	var states []git.State
	for _, work := range works {
		states = append(states, work.State)
	}
	if err := advance(ctx, ws, point.States, states, "pushed"); err != nil {
		return nil, err
	}
	crashpoint.Reach("push.signed")
	for _, o := range all {
		if !req.NoVerify && !o.Already {
			if err := rules.CheckPush(ctx, ws, o.worktree, o.Push); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// checkPushable refuses a push that would pass for the work and hold none of it.
func checkPushable(ctx context.Context, w record.Workspace, snapshot git.Snapshot, works []git.Work) error {
	if err := CheckSettled(w, works, "pushed"); err != nil {
		return err
	}
	for _, r := range w.Repos {
		if !r.NewBranch && !workOf(works, r.Rel).State.OnBranch() {
			return fault.New(fault.Mismatched, "HEAD in %s is not on %s; nothing was pushed", w.Name, r.Branch).
				WithHint("go back to it: berth exec %s -- git switch %s", w.Name, shellword.Quote(r.Branch))
		}
	}
	uncommitted, err := snapshot.Uncommitted(ctx)
	if err != nil || len(uncommitted) == 0 {
		return err
	}
	starts, err := git.ForkPoints(ctx, works, targets(w))
	if err != nil {
		return err
	}
	files := english.Plural(len(uncommitted), "uncommitted file", "")
	for i, work := range works {
		if work.Worktree.Branch != "" && work.State.Commit != starts[i] {
			caller.Note(ctx, "only commits are pushed, which leaves out %s (%s)", files, git.Few(uncommitted))
			return nil
		}
	}
	return fault.New(fault.Dirty, "%s has no commits to push, only %s (%s)", w.Name, files, git.Few(uncommitted)).
		WithHint("commit its work first: berth commit %s", w.Name)
}

// destination is where the work came from, as far as the request leaves that open.
func destination(w record.Workspace, r record.Repo, req api.PushRequest) (git.PushRequest, error) {
	from := r.Upstream
	to := git.PushRequest{Remote: req.Remote, Branch: cmp.Or(req.To, from.Branch), Force: req.Force}
	if from.PR != 0 && to.Branch == "" {
		return to, fault.New(fault.Invalid, "the branch of pull request %d is not known; nothing was pushed", from.PR).
			WithHint(
				"name it: berth push %s --to BRANCH\nfor a fork, add it with git remote add, and give --remote too",
				w.Name)
	}
	if req.Remote == "" && to.Branch == from.Branch {
		to.Remote, to.Fork = from.Remote, from.Fork
	}
	return to, nil
}

// prepareSubmodules does what push.recurseSubmodules says about commits that a
// repository's push points to, and that no remote has.
func prepareSubmodules(
	ctx context.Context, r record.Repo, works []git.Work, to git.PushRequest, tips map[string][]string,
) (all []outgoing, err error) {
	unpushed, err := git.UnpushedSubmodules(ctx, works, r.Rel)
	if err != nil || len(unpushed) == 0 {
		return nil, err
	}
	remotes, err := r.Git.Remotes(ctx)
	if err != nil {
		return nil, err
	}
	for _, work := range unpushed {
		sub := work.Worktree
		to.Head, to.Had = work.State.Commit, tips[sub.Rel]
		if err := sub.KeepMerged(ctx, to.Head); err != nil {
			return nil, err
		}
		byHand := "in your copy of it, run: git push REMOTE " + to.Head + ":refs/heads/" + shellword.Quote(to.Branch)
		switch remotes.SubmodulePolicy() {
		case "check":
			return nil, fault.New(fault.Mismatched,
				"the submodule %s has commits that no remote has; nothing was pushed", git.Quote(sub.Rel)).
				WithHint("%s\nor set push.recurseSubmodules to on-demand", byHand)
		case "no":
			caller.Note(ctx, "commits in a submodule are not pushed (%s); %s", git.Quote(sub.Rel), byHand)
			continue
		}
		p, err := sub.PreparePush(ctx, to)
		if err != nil {
			return nil, err
		}
		all = append(all, outgoing{p, r, sub})
	}
	return all, nil
}

// partlyPushed keeps a refusal of one repository from saying that nothing changed.
func partlyPushed(done []outgoing, failed outgoing, cause error) error {
	var pushed []string
	for _, o := range slices.DeleteFunc(slices.Clone(done), func(o outgoing) bool { return o.Already }) {
		pushed = append(pushed, o.report().ID)
	}
	if len(pushed) == 0 {
		return cause
	}
	return fault.New(fault.OutcomeUnknown, "%s was pushed, but %s was not: %w",
		git.Few(pushed), failed.report().ID, cause).
		WithHint("%s", fault.From(cause).Hint)
}
