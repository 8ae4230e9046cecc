package runenv_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/runenv"
)

func TestEndRefusesWhatIsNotTheRunsToEnd(t *testing.T) {
	ctx, root := t.Context(), gittest.Dir(t)
	path := filepath.Join(root, "a")
	made, err := runenv.Placement{Root: root, Factory: claiming(path, true)}.Prepare(ctx, runenv.Request{})
	berthtest.Must(t, err)
	if made.Created().IsZero() {
		t.Error("the run does not say when its environment was made")
	}
	berthtest.Fails(t, made.End(ctx, "pause"), fault.Invalid)
	berthtest.Fails(t, made.End(ctx, api.TeardownHibernate), fault.Unsupported)
	berthtest.Must(t, made.End(ctx, api.TeardownKeep))
	berthtest.Must(t, errors.Join(made.Close(ctx), made.End(ctx, api.TeardownDestroy)))

	for _, p := range []runenv.Placement{
		{Static: directory{path: path}}, {Root: root, Factory: claiming(path, false)},
	} {
		run, err := p.Prepare(ctx, runenv.Request{ParentDir: path})
		berthtest.Must(t, err)
		berthtest.Fails(t, run.End(ctx, api.TeardownDestroy), fault.Ownership)
		berthtest.Must(t, run.Close(ctx))
	}
	if !exists(path) {
		t.Error("the environment was destroyed")
	}
}

func TestWhoeverEndsARunChoosesTheTeardown(t *testing.T) {
	t.Parallel()
	r, repo := berthtest.New(t, ""), gittest.New(t, map[string]string{"README": "hello\n"})
	var ws *berth.Workspace
	req := runenv.Request{Task: "fix"}
	for _, step := range []struct {
		mode  api.TeardownMode
		state api.State
		live  bool
	}{
		{api.TeardownKeep, api.Active, true},
		{api.TeardownHibernate, api.Stopped, false},
		{api.TeardownDestroy, api.Closed, false},
	} {
		run, err := r.Placement(repo).Prepare(r.Ctx, req)
		berthtest.Must(t, err)
		ws, req.ResumeDir = run.Environment.(*berth.Workspace), run.Path()
		r.Sh(ws, "echo "+string(step.mode)+" >> notes")
		berthtest.Must(t, run.End(r.Ctx, step.mode))
		if info := r.Info(ws); info.State != step.state || info.Live != step.live ||
			!info.Created.Equal(run.Created()) {
			t.Fatalf("after %s of a run made at %s: %+v", step.mode, run.Created(), info)
		}
	}
	berthtest.Must(t, ws.Revive(r.Ctx))
	if got := r.Sh(ws, "cat notes"); got != "keep\nhibernate\ndestroy" {
		t.Errorf("the work came back as %q", got)
	}
}

func TestARequestedDirectoryIsHonouredOrNothingIsMade(t *testing.T) {
	t.Parallel()
	r, repo := berthtest.New(t, ""), gittest.New(t, map[string]string{"README": "hello\n"})
	other := gittest.New(t, map[string]string{"README": "other\n"})
	spike, foreign := filepath.Join(gittest.Dir(t), "spike"), filepath.Join(gittest.Dir(t), "foreign")
	gittest.Git(t, repo, "worktree", "add", "-q", "-b", "spike", spike)
	gittest.Git(t, other, "worktree", "add", "-q", "-b", "spike", foreign)
	gittest.Write(t, spike, map[string]string{"mine": "uncommitted\n"})
	place := r.Placement(repo)

	for _, dir := range []string{filepath.Join(gittest.Dir(t), "absent"), gittest.Dir(t), repo, foreign} {
		_, err := place.Prepare(r.Ctx, runenv.Request{Task: "fix", Dir: dir})
		berthtest.Fails(t, err, fault.Mismatched)
	}
	for event, err := range r.Events(r.Ctx, api.EventsRequest{}) {
		t.Fatalf("a refusal came after %+v, %v", event, err)
	}

	failure := errors.New("no model")
	req := runenv.Request{Task: "fix", Dir: spike, Isolated: true}
	_, err := place.Prepare(r.Ctx, req, func(context.Context, *runenv.Run) error { return failure })
	if !errors.Is(err, failure) {
		t.Fatal(err)
	}
	run, err := place.Prepare(r.Ctx, req)
	berthtest.Must(t, err)
	if got := r.Sh(run.Environment.(*berth.Workspace), "pwd"); got != spike {
		t.Errorf("the run is in %s", got)
	}
	_, err = place.Prepare(r.Ctx, runenv.Request{Task: "second", Dir: spike})
	berthtest.Fails(t, err, fault.Mismatched)
	berthtest.Must(t, run.Close(r.Ctx))
	run, err = place.Prepare(r.Ctx, runenv.Request{Task: "second", Dir: spike})
	berthtest.Must(t, err)
	berthtest.Must(t, run.End(r.Ctx, api.TeardownDestroy))
	if gittest.Read(t, spike, "mine") != "uncommitted\n" ||
		gittest.Git(t, spike, "branch", "--show-current") != "spike" {
		t.Error("the user's worktree was changed")
	}
}
