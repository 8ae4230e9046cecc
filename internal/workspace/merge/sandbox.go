package merge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/scratch"
)

// sandbox is where a trial's commits run. It starts only when something needs it.
type sandbox struct {
	m *workspace.Manager
	trial
	// publish, if set, gives the repositories the commits.
	publish func(context.Context) error

	ws    *live.Workspace
	setUp api.Readiness
	end   func()
}

// pass says whether a tree is known to be good, and from when.
type pass int

const (
	noPass pass = iota
	freshPass
	rememberedPass
)

// failure says in a phrase why a tree did not pass, and in whole lines what was printed.
type failure struct{ why, details string }

func (f failure) refuse(l *link, t trial) error {
	details := f.details
	if t.amended {
		details += fmt.Sprintf("the work changes %s, but has to pass the validate commands of %s too\n",
			contract.FileName, l.into[0])
	}
	return fault.New(fault.NotReady, "%s did not pass validation when merged into %s: %s; nothing was merged",
		l.w.Name, git.Few(git.Distinct(l.into...)), f.why).
		WithHint("%sto look into it:        berth sync %s && berth validate %[2]s\n"+
			"to merge all the same:  berth merge %[2]s --no-validate", details, l.w.Name)
}

// open starts the sandbox and runs the contract up to its validation.
func (s *sandbox) open(ctx context.Context) (err error) {
	if s.ws != nil {
		return nil
	}
	if s.publish != nil {
		if err := s.publish(ctx); err != nil {
			return err
		}
	}
	s.ws, s.end, err = scratch.Open(ctx, s.m, scratch.Spec{Like: s.like, Commits: s.commits, Contract: s.contract})
	if err != nil {
		return fmt.Errorf("no sandbox could be made for the merged tree: %w", err)
	}
	s.setUp, err = s.ws.Contract.EnsureReady(ctx)
	crashpoint.Reach("merge.set-up")
	return err
}

// drop is idempotent.
func (s *sandbox) drop() {
	if s.end != nil {
		s.end()
		s.ws, s.end = nil, nil
	}
}

// validate says how the trial has passed, or why not. It says neither if the contract
// has no validation. What names the tree for the user.
func (s *sandbox) validate(ctx context.Context, what string) (pass, *failure, error) {
	if len(s.contract.Validate) == 0 {
		return noPass, nil, nil
	}
	// A failure is tried again, since its cause may have lain outside the tree.
	known, _, err := verdict.Lookup(ctx, s.m.Store, s.subject())
	if err != nil {
		return noPass, nil, err
	}
	if known.Passed && known.Clean {
		return rememberedPass, nil, nil
	}
	caller.Report(ctx, api.Progress{Kind: api.ProgressStep, Message: "validating " + what})
	failed, err := s.run(ctx)
	if err != nil {
		return noPass, nil, err
	}
	crashpoint.Reach("merge.validated")
	err = verdict.Remember(ctx, s.m.Store, s.subject(), verdict.Verdict{Passed: failed == nil, Clean: true})
	crashpoint.Reach("merge.remembered")
	if err != nil || failed != nil {
		return noPass, failed, err
	}
	return freshPass, nil, nil
}

func (s *sandbox) run(ctx context.Context) (*failure, error) {
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	if s.setUp.Outcome != api.OutcomeReady {
		return s.judge(s.setUp)
	}
	rewritten, err := s.rewritten(ctx)
	if err != nil {
		return nil, err
	}
	if len(rewritten) > 0 && s.amended {
		return &failure{why: "its set-up changed tracked files (" + git.Few(rewritten) + ")"}, nil
	} else if len(rewritten) > 0 {
		caller.Note(ctx,
			"the set-up changed tracked files before the validation (%s); they land as they were committed",
			git.Few(rewritten))
	}
	result, err := s.ws.Contract.Validate(ctx)
	if err != nil || result.Outcome == api.OutcomeReady {
		return nil, err
	}
	return s.judge(result)
}

// judge tells a tree that failed from a sandbox that did.
func (s *sandbox) judge(result api.Readiness) (*failure, error) {
	for i, step := range result.Steps {
		result.Steps[i].Hint = s.forUser(step.Hint)
	}
	why, details := explain.Failure(result)
	if slices.ContainsFunc(result.Steps, func(step api.Step) bool { return step.Party == api.PartyProvider }) {
		return nil, fault.New(fault.NotReady, "the merged tree could not be validated: %s; nothing was merged", why).
			WithHint("%sthen repeat the command", details)
	}
	for _, note := range s.ws.Record().Notes {
		if strings.Contains(note, "submodule") {
			details += note + "\n"
		}
	}
	return &failure{why, details}, nil
}

// forUser turns advice about this sandbox, which is about to go, into advice about the workspace.
func (s *sandbox) forUser(advice string) string {
	return strings.ReplaceAll(advice, s.ws.Record().Name, s.like.Name)
}

// rewritten lists the tracked files that the set-up has changed or deleted.
func (s *sandbox) rewritten(ctx context.Context) (paths []string, _ error) {
	if len(s.setUp.Steps) == 0 {
		return nil, nil
	}
	point, err := s.ws.Capture(ctx, checkpoint.Options{Setup: true})
	if err != nil {
		return nil, err
	}
	snapshot, err := point.Snapshot(ctx, s.ws.Record().Worktrees)
	if err != nil {
		return nil, err
	}
	works, err := snapshot.Work(ctx, git.WorkOptions{})
	if err != nil {
		return nil, err
	}
	for _, work := range works {
		files, err := git.Comparison{Worktree: work.Worktree, From: work.Worktree.Base, To: work.Tree}.Files(ctx)
		if err != nil {
			return nil, err
		}
		for _, f := range files {
			if f.Status != 'A' {
				paths = append(paths, f.Path)
			}
		}
		paths = append(paths, work.Hidden...)
	}
	return paths, nil
}
