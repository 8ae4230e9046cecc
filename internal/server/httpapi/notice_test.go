package httpapi

import (
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
)

func background(id, command string) api.ToolCall {
	arguments := fmt.Sprintf(`{"command": %q, "run_in_background": true}`, command)
	return api.ToolCall{ID: id, Tool: "Bash", Arguments: json.RawMessage(arguments)}
}

func TestNoticesResumeByLastEventID(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	session := ws.Session(api.SessionRequest{ID: "chat"})
	next, stop := iter.Pull2(session.Notices(ctx, api.NoticesRequest{Follow: true}))
	defer stop()
	var notices []api.Notice
	for _, id := range []string{"first", "second"} {
		got(session.Call(ctx, background(id, "exit 3")))(t)
		notice, err, _ := next()
		must(t, err)
		notices = append(notices, notice)
	}
	path := "/v1/workspaces/" + ws.ID() + "/sessions/chat/notices"
	_, _, body := r.plain(agent, "GET", path, "", "Last-Event-ID", fmt.Sprint(notices[0].Seq))
	if strings.Contains(body, notices[0].ID) || !strings.Contains(body, notices[1].ID) {
		t.Errorf("after %+v came %s", notices[0], body)
	}
	if status, _, _ := r.plain(reader, "GET", path, ""); status != http.StatusForbidden {
		t.Errorf("a reader got the status %d", status)
	}
}

func TestAnAssignedSessionsNoticesOutlastItsEpoch(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := r.create("fix")
	old := r.bound(1, ws.ID(), api.ExecutionRequest{})
	got(old.Apply(ctx, api.Preparation{Commands: []string{"true"}, Finalize: true}))(t)
	got(old.Call(ctx, background("server", "sleep 600")))(t)

	a := r.bound(2, ws.ID(), api.ExecutionRequest{})
	got(a.Apply(ctx, api.Preparation{Finalize: true}))(t)
	next, stop := iter.Pull2(a.Notices(ctx, api.NoticesRequest{Follow: true}))
	defer stop()
	notice, err, _ := next()
	if err != nil || notice.ToolUse != "server" || notice.Reason != api.EndTerminated {
		t.Fatalf("got %+v, %v", notice, err)
	}
	if setUp := got(ws.Processes(ctx))(t).Processes[0]; setUp.Origin != "preparation" ||
		setUp.Session != notice.Session {
		t.Errorf("the set-up command is %+v", setUp)
	}
	got(a.Release(ctx))(t)
	if _, err, _ := next(); !fault.Is(err, fault.AssignmentStale) {
		t.Errorf("the release ended the subscription with %v", err)
	}
}

func TestAReleaseChoosesTheTeardown(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws := got(r.as(operator).Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"}))(t)
	end := func(a *client.Assignment, mode api.TeardownMode, state api.State) {
		t.Helper()
		for range 2 {
			binding := got(a.End(ctx, api.EndRequest{Teardown: mode}))(t)
			if info := got(ws.Info(ctx))(t); binding.Teardown != mode || info.State != state {
				t.Fatalf("%s gave %+v, and a workspace that is %s", mode, binding, info.State)
			}
		}
	}
	end(r.bound(1, ws.ID(), api.ExecutionRequest{}), api.TeardownKeep, api.Active)

	a := r.bound(2, ws.ID(), api.ExecutionRequest{})
	fails(a.End(ctx, api.EndRequest{Teardown: "pause"}))(t, fault.Invalid)
	fails(a.End(ctx, api.EndRequest{Teardown: api.TeardownDestroy}))(t, fault.Denied)
	got(a.Apply(ctx, api.Preparation{Files: []api.PreparedFile{{Path: "work", Content: []byte("x")}}}))(t)
	end(a, api.TeardownHibernate, api.Stopped)

	a = r.as(operator).Assignment(api.Assignment{Session: "other", ID: "a", Epoch: 1})
	got(a.Bind(ctx, api.BindRequest{Workspace: ws.ID()}))(t)
	end(a, api.TeardownDestroy, api.Closed)

	ws = r.create("its-own")
	a = r.as(agent).Assignment(api.Assignment{Session: "third", ID: "a", Epoch: 1})
	got(a.Bind(ctx, api.BindRequest{Workspace: ws.ID()}))(t)
	end(a, api.TeardownDestroy, api.Closed)
}

func TestARepositorysOwnStartIsHeldToTheTokensRights(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	create := func(start api.RepoStart) (*client.Workspace, error) {
		return r.as(agent).Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop", Starts: []api.RepoStart{start}})
	}
	fails(create(api.RepoStart{Repo: "shop", Branch: "release"}))(t, fault.Denied)
	if _, err := create(api.RepoStart{Repo: r.home, From: "main"}); !client.Rejected(err) {
		t.Errorf("a directory that is not registered gave %v", err)
	}
	ws := got(create(api.RepoStart{Repo: "shop", Branch: "berth/mine"}))(t)
	if branch := ws.Seen().Repos[0].Branch; branch != "berth/mine" {
		t.Errorf("it is on %s", branch)
	}
}
