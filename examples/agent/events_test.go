package main

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/runenv"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// inBackground starts a command under a tool-use id.
func (s *site) inBackground(session sdk.Session, id, command string) {
	s.t.Helper()
	arguments := fmt.Sprintf(`{"command": %q, "run_in_background": true}`, command)
	result := got(session.Call(s.ctx, api.ToolCall{ID: id, Tool: "Bash", Arguments: json.RawMessage(arguments)}))(s.t)
	if result.IsError || result.ID != id {
		s.t.Fatalf("the call %s gave %+v", id, result)
	}
}

// subscribe returns a function that waits for the next notice, or gives the zero one at the end.
func (s *site) subscribe(session sdk.Session) func() api.Notice {
	next, stop := iter.Pull2(session.Notices(s.ctx, api.NoticesRequest{Follow: true}))
	s.t.Cleanup(stop)
	return func() api.Notice {
		s.t.Helper()
		notice, err, _ := next()
		must(s.t, err)
		return notice
	}
}

func (s *site) notices(session sdk.Session, after int64) (all []api.Notice) {
	s.t.Helper()
	for notice, err := range session.Notices(s.ctx, api.NoticesRequest{After: after}) {
		must(s.t, err)
		all = append(all, notice)
	}
	return all
}

func TestASubscriberGetsOneNoticeForEachBackgroundProcess(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		session, other := s.open(ws, sdk.SessionOptions{ID: "chat"}), s.open(ws, sdk.SessionOptions{})
		next := s.subscribe(session)
		s.inBackground(other, "theirs", "true")
		s.call(session, "Bash", `{"command": "echo in the foreground"}`)
		s.inBackground(session, "toolu_1", "until [ -e go ]; do sleep 0.02; done; seq 100000; exit 3")
		s.call(other, "Bash", `{"command": "touch go"}`)

		first := next()
		size := len(got(json.Marshal(first))(t))
		if first.ToolUse != "toolu_1" || first.Reason != api.EndExited || *first.ExitCode != 3 ||
			first.OutputBytes != 588895 || size > 2048 {
			t.Errorf("the notice has %d bytes: %+v", size, first)
		}
		if text := s.call(session, "Bash", `{"command": "true"}`).Text; strings.Contains(text, first.Handle) {
			t.Errorf("the next result told of it again: %s", text)
		}
		s.inBackground(session, "toolu_2", "sleep 600")
		must(t, ws.Stop(s.ctx))
		second := next()
		if second.ToolUse != "toolu_2" || second.Reason != api.EndShutdown {
			t.Errorf("after a stop came %+v", second)
		}

		must(t, session.Close(s.ctx))
		if last := next(); last.ID != "" {
			t.Errorf("after the close came %+v", last)
		}
		again := s.open(ws, sdk.SessionOptions{ID: "chat"})
		if all := s.notices(again, 0); !reflect.DeepEqual(all, []api.Notice{first, second}) {
			t.Errorf("read again, they are %+v", all)
		}
		if rest := s.notices(again, first.Seq); len(rest) != 1 || rest[0].ID != second.ID {
			t.Errorf("after the first came %+v", rest)
		}
		if got(ws.Info(s.ctx))(t).Live {
			t.Error("reading the notices started the sandbox")
		}
	})
}

// crash kills a server while a session has a process in the background. The
// subscription has had one notice by then.
func crash(t *testing.T) (s *site, ws sdk.Workspace, next func() api.Notice) {
	s = newSite(t)
	s.berth("repo", "add", "repo", s.repo)
	server := exec.Command(program(t, "cmd/berth"), "serve", "--listen", "127.0.0.1:0")
	server.Env = s.env
	lines, wait := start(t, server)
	s.url = nextLine(t, lines)
	s.Runtime = s.as("operator")
	ws = s.create("fix")
	session := got(ws.OpenSession(s.ctx, sdk.SessionOptions{ID: "chat"}))(t)
	next = s.subscribe(session)
	s.inBackground(session, "quick", "true")
	next()
	s.inBackground(session, "server", "sleep 600")
	must(t, server.Process.Kill())
	wait()
	return s, ws, next
}

func TestASubscriptionOutlastsACrashAndSaysWhatWasLost(t *testing.T) {
	s, ws, next := crash(t)
	s.serve(strings.TrimPrefix(s.url, "http://"))
	lost := next()
	if lost.ToolUse != "server" || lost.Reason != api.EndLost || lost.ExitCode != nil {
		t.Fatalf("got %+v", lost)
	}
	listed := got(ws.Processes(s.ctx))(t).Processes
	if len(listed) != 2 || listed[1].CallRef != lost.CallRef || got(ws.Info(s.ctx))(t).Live {
		t.Errorf("the workspace is live, or lists %+v", listed)
	}
	for range 2 {
		got(ws.Exec(s.ctx, api.ExecRequest{Argv: []string{"true"}}, api.Streams{}))(t)
		must(t, ws.Stop(s.ctx))
	}
	if events, listed := s.events(ws, "process.lost"), got(ws.Processes(s.ctx))(t); len(events) != 1 ||
		len(listed.Processes) != 4 || listed.Processes[1].Reason != api.EndLost {
		t.Errorf("after two more sandboxes the log has %+v, and the list %+v", events, listed)
	}
}

func TestAnEmbeddedSessionIsToldWhatAnEarlierProcessLost(t *testing.T) {
	s, _, _ := crash(t)
	rt := got(sdk.From(berth.Open(s.ctx, berth.Options{})))(t)
	t.Cleanup(func() { must(t, rt.Close()) })
	all := s.notices(s.open(got(rt.Find(s.ctx, s.repo, "fix"))(t), sdk.SessionOptions{ID: "chat"}), 0)
	if len(all) != 2 || all[1].ToolUse != "server" || all[1].Reason != api.EndLost {
		t.Errorf("got %+v", all)
	}
}

// indexer is a resource that publishes outside any call.
type indexer struct{ activity tool.Publisher }

func (i indexer) Close() error {
	return i.activity.Publish(context.Background(), api.Activity{Name: "index", Status: api.ActivityCompleted})
}

var deployTool = tool.Func("Deploy", "Deploy it.", tool.NeedProcesses,
	func(ctx context.Context, b tool.Bindings, _ struct{}) (string, error) {
		index := tool.Resource(b, "index", func(context.Context, string) (indexer, error) {
			return indexer{b.Activity}, nil
		})
		if _, err := index(ctx); err != nil {
			return "", err
		}
		if _, err := b.Processes.Run(ctx, tool.Command{Line: "true"}); err != nil {
			return "", err
		}
		for _, message := range []string{"first", "second"} {
			err := b.Activity.Publish(ctx, api.Activity{
				ID: "d1", Name: "deploy", Version: "2", Run: "42", Step: "upload", Status: api.ActivityRunning,
				Progress: api.ActivityProgress{Done: 3, Total: 10}, Message: message,
			})
			if err != nil {
				return "", err
			}
		}
		return "deployed", nil
	})

func TestTheEventsOfACallCanBeJoined(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		session := s.with(ws, deployTool)
		results := got(session.Batch(s.ctx,
			[]api.ToolCall{{ID: "toolu_1", Tool: "Deploy"}, {ID: "toolu_2", Tool: "No"}}))(t)
		if results[0].ID != "toolu_1" || results[0].IsError || results[1].ID != "toolu_2" {
			t.Fatalf("got %+v", results)
		}
		must(t, session.Close(s.ctx))

		var types []string
		executions := map[string]bool{}
		for e, err := range s.Events(s.ctx, api.EventsRequest{Workspace: ws.ID()}) {
			must(t, err)
			if e.Attrs["tool_use"] == "toolu_1" && e.Attrs["session"] == session.ID() {
				types, executions[e.Attrs["execution"]] = append(types, e.Type), true
			}
		}
		want := []string{"process.started", "process.completed", "workflow.activity", "tool.called"}
		if !slices.Equal(types, want) || len(executions) != 1 || executions[""] {
			t.Errorf("the call has the events %q, of the executions %v", types, executions)
		}
		var lines []string
		for _, e := range s.events(ws, "workflow.activity") {
			a := e.Attrs
			line := fmt.Sprintln(a["workflow"], a["version"], a["run"], a["step"], a["status"], a["done"], a["total"],
				a["message"], a["session"] == session.ID())
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
		if !slices.Equal(lines, []string{"deploy 2 42 upload running 3 10 first true", "index completed true"}) {
			t.Errorf("the activity is %q", lines)
		}
	})
}

func TestBadActivityIsRefused(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		session := s.open(ws, sdk.SessionOptions{})
		const started = api.ActivityStarted
		for _, bad := range []struct {
			code     fault.Code
			activity api.Activity
		}{
			{fault.Invalid, api.Activity{Status: started}},
			{fault.Invalid, api.Activity{Name: "a", Status: "busy"}},
			{fault.Invalid, api.Activity{Name: "a", Status: started, Message: "two\nlines"}},
			{fault.Invalid,
				api.Activity{Name: "a", Status: started, Progress: api.ActivityProgress{Done: 2, Total: 1}}},
			{fault.Invalid, api.Activity{Name: "a", Status: started, Progress: api.ActivityProgress{Total: -1}}},
			{fault.Limit, api.Activity{Name: strings.Repeat("a", 129), Status: started}},
			{fault.Limit, api.Activity{Name: "a", Status: started, Message: strings.Repeat("a", 1025)}},
		} {
			if err := session.Publish(s.ctx, bad.activity); !fault.Is(err, bad.code) {
				t.Errorf("%.200v gave %v", bad, err)
			}
		}
		if stored := s.events(ws, "workflow.activity"); len(stored) != 0 {
			t.Errorf("stored: %+v", stored)
		}
	})
}

func TestEachRepositoryHasItsOwnStart(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		web := s.repo + "-web"
		s.run("git", "clone", "-q", "--template=", s.repo, web)
		s.run("git", "-C", web, "commit", "-qm", "Later", "--allow-empty")
		s.berth("repo", "add", "web", web)
		ws := got(s.Create(s.ctx, api.CreateRequest{
			Dir: s.repo, Name: "fix", Repos: []string{web}, Branch: "api",
			Starts: []api.RepoStart{{Repo: web, From: "main~1", Branch: "ui"}},
		}))(t)
		repos := got(ws.Info(s.ctx))(t).Repos
		if repos[0].Branch != "api" || repos[1].Branch != "ui" || repos[1].Base != repos[0].Base {
			t.Errorf("got %+v", repos)
		}
	})
}

func TestAPlacedRunEndsAsItsOwnerChooses(t *testing.T) {
	s := newSite(t)
	rt := got(berth.Open(s.ctx, berth.Options{}))(t)
	t.Cleanup(func() { must(t, rt.Close()) })
	_, err := rt.Placement(s.repo).Prepare(s.ctx, runenv.Request{Task: "fix", Dir: t.TempDir()})
	if made := got(rt.List(s.ctx, api.ListRequest{Closed: true}))(t).Workspaces; err == nil || len(made) > 0 {
		t.Fatalf("a directory that cannot be honoured gave %v, and %+v", err, made)
	}
	run := got(rt.Placement(s.repo).Prepare(s.ctx, runenv.Request{Task: "fix"}))(t)
	must(t, run.End(s.ctx, api.TeardownHibernate))
	ws := run.Environment.(*berth.Workspace)
	if info := got(ws.Info(s.ctx))(t); info.State != api.Stopped || !info.Created.Equal(run.Created()) {
		t.Errorf("a run made at %s left %+v", run.Created(), info)
	}
	execution := got(ws.PrepareExecution(s.ctx, api.ExecutionRequest{}))(t)
	must(t, execution.End(s.ctx, api.EndRequest{Teardown: api.TeardownDestroy}))
	if info := got(ws.Info(s.ctx))(t); info.State != api.Closed || !info.Created.Equal(execution.Info().Created) {
		t.Errorf("the execution %+v left %+v", execution.Info(), info)
	}
}
