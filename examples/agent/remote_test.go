package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// spawn starts a process through a custom tool, and returns it once that call is over.
func (s *site) spawn(ws sdk.Workspace, spec tool.ProcessSpec) tool.Process {
	var p tool.Process
	starting := doing("Spawn", tool.NeedProcesses,
		func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
			prepared, err := b.Processes.Prepare(ctx, spec)
			if err != nil {
				return "", err
			}
			p, err = prepared.Start(ctx)
			_, again := prepared.Start(ctx)
			return fmt.Sprint(prepared.Access().Dir, " ", fault.From(again).Code), errors.Join(err, prepared.Close())
		})
	says(s.t, s.call(s.with(ws, starting), "Spawn", `{}`), "", ws.Path()+" invalid")
	return p
}

func TestAToolsProcessHasItsStreamsAfterTheCall(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		p := s.spawn(ws, tool.ProcessSpec{Line: "cat; echo apart >&2; exit 4", Stdin: true, Lossless: true})
		sent := strings.Repeat("\x00\xff\r\n", 1<<19) // more than any pipe on the way holds
		written, stderr := make(chan error, 1), make(chan []byte, 1)
		go func() { written <- errors.Join(p.Write(s.ctx, []byte(sent)), p.CloseStdin(s.ctx)) }()
		go func() {
			text, _ := io.ReadAll(p.Stderr())
			stderr <- text
		}()
		if back := got(io.ReadAll(p.Stdout()))(t); string(back) != sent || string(<-stderr) != "apart\n" {
			t.Errorf("%d bytes came back of %d", len(back), len(sent))
		}
		must(t, <-written)
		if ended := got(p.Wait(s.ctx))(t); *ended.ExitCode != 4 {
			t.Errorf("it ended with %d", *ended.ExitCode)
		}

		p = s.spawn(ws, tool.ProcessSpec{Line: "read go; stty size", Terminal: &api.TerminalSize{}})
		over, cancel := context.WithCancel(s.ctx)
		cancel()
		if info, err := p.Wait(over); !errors.Is(err, context.Canceled) || info.State != api.ProcessRunning {
			t.Errorf("a wait that was given up returned %q and %v", info.State, err)
		}
		must(t, p.Resize(s.ctx, api.TerminalSize{Rows: 31, Cols: 97}))
		must(t, p.Write(s.ctx, []byte("\n")))
		if screen := got(io.ReadAll(p.Stdout()))(t); !strings.Contains(string(screen), "31 97") {
			t.Errorf("the terminal shows %q", screen)
		}
	})
}

func TestAToolThatHangsDoesNotKeepItsWorkspace(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		remove := doing("Hang", tool.NeedWorkspace,
			func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
				_, err := ws.Remove(s.ctx, api.RemoveRequest{})
				return fmt.Sprint("refused: ", b.Workspace.WriteFile(ctx, "late", nil) != nil), err
			})
		says(t, s.call(s.with(ws, remove), "Hang", `{}`), "", "refused: true")
	})
}

func TestAPathInTheWorkspaceCannotBeGrantedAsOutside(t *testing.T) {
	mount := tool.Define([]string{"Mount"}, tool.NeedProcesses, func(b tool.Bindings) ([]tool.Tool, error) {
		return []tool.Tool{tool.New("Mount", "For a test.", func(_ context.Context, a pathArgs) (tool.Plan, error) {
			grants := []gate.Requirement{{Kind: gate.Write, Target: a.Path, Outside: true}}
			return tool.Plan{Requires: grants, Run: func(ctx context.Context) (tool.Result, error) {
				_, err := b.Processes.Prepare(ctx, tool.ProcessSpec{Line: "true", Grants: grants})
				return tool.Result{Text: "prepared"}, err
			}}, nil
		})}, nil
	})
	both(t, func(t *testing.T, s *site) {
		s.configure("[rules]\nallow = [\"Write\"]\n")
		ws := s.create("fix")
		says(t, s.call(s.with(ws, mount), "Mount", `{"path": "`+ws.Path()+`/README"}`), fault.Invalid,
			"cannot be granted")
	})
}

func TestACommandDoesNotRunWithoutItsVariables(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		session := s.open(ws, sdk.SessionOptions{Env: func() []string { panic("no variables today") }})
		says(t, s.call(session, "Bash", `{"command": "rm README"}`), fault.Internal, "")
		s.read(ws, "README")
	})
}

func TestEachCallBringsItsSecretsAndTheyAreRedacted(t *testing.T) {
	show := doing("Show", tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, own string) (string, error) {
		out, err := b.Processes.Run(ctx, tool.Command{Line: `echo "${#API_KEY} $API_KEY"`})
		return out.Text + own, err
	})
	both(t, func(t *testing.T, s *site) {
		s.commit(map[string]string{"berth.toml": "secrets = [\"API_KEY\"]\n"})
		got(s.Trust(s.ctx, api.TrustRequest{Dir: s.repo, Grant: api.Access{Secrets: []string{"API_KEY"}}}))(t)
		s.ctx = berth.WithEnv(s.ctx, append(s.env, "API_KEY=first-value"))
		session := s.with(s.create("fix"), show)
		for _, value := range []string{"first-value", "the-second-value"} {
			s.ctx = berth.WithEnv(s.ctx, append(s.env, "API_KEY="+value))
			result := s.call(session, "Show", `{"path": "`+value+`"}`)
			if says(t, result, "", fmt.Sprint(len(value), " ")); strings.Contains(result.Text, value) {
				t.Errorf("the model reads %q", result.Text)
			}
		}
	})
}

func TestAnIdempotencyKeyIsNotSilentlyDropped(t *testing.T) {
	s := remote(t)
	session := s.with(s.create("fix"))
	fails(session.Call(client.WithIdempotencyKey(s.ctx, "one"), api.ToolCall{Tool: "Bash"}))(t, fault.Unsupported)
}

func TestTooLargeAMessageIsRefusedAndTheSessionGoesOn(t *testing.T) {
	s := remote(t)
	huge := doing("Huge", tool.NeedWorkspace, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		return "written", b.Workspace.WriteFile(ctx, "README", make([]byte, 49<<20))
	})
	session := s.with(s.create("fix"), huge)
	says(t, s.call(session, "Huge", `{}`), fault.Limit, "64 MiB")
	says(t, s.call(session, "Read", `{"file_path": "README"}`), "", "hello")
}

func TestAFactoryIsToldThatItCannotReachTheServerYet(t *testing.T) {
	s := remote(t)
	eager := tool.Define([]string{"Eager"}, 0, func(b tool.Bindings) ([]tool.Tool, error) {
		return nil, b.Activity.Publish(s.ctx, api.Activity{Name: "eager", Status: api.ActivityStarted})
	})
	_, err := s.create("fix").OpenSession(s.ctx, sdk.SessionOptions{Tools: []tool.Definition{eager}})
	if !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "while its tools are being made") {
		t.Errorf("got %v", err)
	}
}

func TestALosslessProcessDoesNotWaitForAConnectionThatHasEnded(t *testing.T) {
	s := remote(t)
	ws := s.create("fix")
	var p tool.Process
	flood := doing("Flood", tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		prepared, err := b.Processes.Prepare(ctx, tool.ProcessSpec{
			Line: "head -c 4000000 /dev/zero; head -c 4000000 /dev/zero >&2", Lossless: true,
		})
		if err == nil {
			p, err = prepared.Start(ctx)
		}
		return "started", err
	})
	session := s.with(ws, flood)
	says(t, s.call(session, "Flood", `{}`), "", "started")
	must(t, session.Close(s.ctx))
	if end := got(p.Wait(s.ctx))(t); end.Reason != api.EndExited || end.OutputBytes != 8000000 {
		t.Errorf("it ended as %+v", end)
	}
}

func TestOnlyBerthNamesTheCallOfAnActivity(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		session := s.with(ws)
		claimed := api.CallRef{Session: "other", Execution: "other", ToolUse: "other"}
		must(t, session.Publish(s.ctx, api.Activity{Name: "deploy", Status: api.ActivityStarted, CallRef: claimed}))
		attrs := s.events(ws, "workflow.activity")[0].Attrs
		if attrs["session"] != session.ID() || attrs["execution"]+attrs["tool_use"] != "" {
			t.Errorf("the event has %v", attrs)
		}
	})
}

func TestARevokedTokenCannotPublishBetweenCalls(t *testing.T) {
	s := remote(t)
	ws := got(s.as("agent").Get(s.ctx, s.create("fix").ID()))(t)
	var kept tool.Publisher
	keep := doing("Keep", 0, func(_ context.Context, b tool.Bindings, _ string) (string, error) {
		kept = b.Activity
		return "kept", nil
	})
	says(t, s.call(s.with(ws, keep), "Keep", `{}`), "", "kept")
	activity := api.Activity{Name: "index", Status: api.ActivityRunning}
	must(t, kept.Publish(s.ctx, activity))
	s.berth("token", "revoke", "agent")
	fails("", kept.Publish(s.ctx, activity))(t, fault.Unauthorized)
	if stored := s.events(ws, "workflow.activity"); len(stored) != 1 {
		t.Errorf("the log has %v", stored)
	}
}
