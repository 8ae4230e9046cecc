package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

type pathArgs struct {
	Path string `json:"path,omitempty"`
}

// doing defines a tool whose one argument is an optional path.
func doing(
	name string, needs tool.Need, run func(ctx context.Context, b tool.Bindings, path string) (string, error),
) tool.Definition {
	return tool.Func(name, "For a test.", needs,
		func(ctx context.Context, b tool.Bindings, a pathArgs) (string, error) {
			return run(ctx, b, a.Path)
		})
}

// putting defines a tool that writes to the path that it is given, and requires only that of "planned".
var putting = tool.Define([]string{"Put"}, tool.NeedWorkspace, func(b tool.Bindings) ([]tool.Tool, error) {
	return []tool.Tool{tool.New("Put", "For a test.", func(ctx context.Context, a pathArgs) (tool.Plan, error) {
		planned, err := b.Workspace.Resolve(ctx, "planned")
		needs := []gate.Requirement{{Kind: gate.Write, Target: planned}}
		return tool.Plan{Requires: needs, Summary: a.Path, Run: func(ctx context.Context) (tool.Result, error) {
			e := tool.Current(ctx)
			text := fmt.Sprintf("put, covered: %t", e.Grant.Covers(e.ID, needs...))
			return tool.Result{Text: text}, b.Workspace.WriteFile(ctx, a.Path, []byte("new\n"))
		}}, err
	})}, nil
})

func rules(t *testing.T, deny, ask []string) gate.Rules {
	return got(gate.ParseRules(deny, ask, nil))(t)
}

func toolNames(s sdk.Toolbox) (names []string) {
	for _, t := range s.Tools() {
		names = append(names, t.Name)
	}
	return names
}

func TestACustomToolIsJudgedUndoneAndLogged(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		s.configure("[rules]\ndeny = [\"Write(locked)\"]\n")
		ws := s.create("fix")
		session := s.open(ws, sdk.SessionOptions{
			ID: "mine", Tools: []tool.Definition{putting}, Rules: rules(t, []string{"Write(private)"}, nil),
		})
		if names := toolNames(session); names[0] != "Read" || names[len(names)-1] != "Put" || session.ID() != "mine" {
			t.Fatalf("session %s has %q", session.ID(), names)
		}
		says(t, s.call(session, "Put", `{"path": "README"}`), "", "put, covered: true")
		says(t, s.call(session, "Put", `{"path": "locked"}`), fault.Denied, "Write(locked)")
		says(t, s.call(session, "Put", `{"path": "private"}`), fault.Denied, "Write(private)")
		says(t, s.call(session, "Put", `{"path": "../out"}`), fault.PathEscape, "")
		says(t, s.call(session, "Put", `{"path": 1}`), fault.Invalid, "path")
		says(t, s.call(session, "Put", "{\"path\": \"\xff"), fault.Invalid, "")

		changed := s.read(ws, "README")
		got(ws.Undo(s.ctx))(t)
		if undone := s.read(ws, "README"); changed != "new\n" || undone != "hello\n" {
			t.Errorf("README was %q, and %q after the undo", changed, undone)
		}
		var log []string
		for _, e := range s.events(ws, "tool.called")[:3] {
			log = append(log, e.Attrs["session"]+" "+e.Attrs["summary"]+" "+e.Attrs["outcome"])
		}
		if want := []string{"mine README ok", "mine locked denied", "mine private denied"}; !slices.Equal(log, want) {
			t.Errorf("the log has %q, want %q", log, want)
		}
	})
}

func TestAnApprovalCoversOnlyWhatThePlanRequired(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		options := sdk.SessionOptions{Tools: []tool.Definition{putting}, Rules: rules(t, nil, []string{"Write"})}
		unasked := s.open(ws, options)
		open := s.call(unasked, "Put", `{"path": "planned"}`)
		says(t, open, fault.ApprovalRequired, "")
		got(s.Answer(s.ctx, api.AnswerRequest{ID: open.Approval.ID, Answer: "once"}))(t)
		says(t, s.call(unasked, "Put", `{"path": "planned"}`), "", "put")

		answers := make(chan gate.Answer, 1)
		options.Ask = func(context.Context, api.Approval) (gate.Answer, error) { return <-answers, nil }
		asked := s.open(ws, options)
		answers <- gate.No
		says(t, s.call(asked, "Put", `{"path": "planned"}`), fault.Denied, "said no")
		answers <- gate.Once
		says(t, s.call(asked, "Put", `{"path": "other"}`), fault.Denied, "did not say beforehand")
		answers <- gate.Once
		says(t, s.call(asked, "Put", `{"path": "./planned"}`), "", "covered: true")
	})
}

func TestBindingsCarryAnyBytes(t *testing.T) {
	large := []byte(strings.Repeat("\x00\xff\xfe0123456", 1<<20)) // more than one message holds
	const name = "odd\xff.bin"
	roundTrip := doing("Copy", tool.NeedWorkspace|tool.NeedProcesses,
		func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
			if err := b.Workspace.WriteFile(ctx, name, large); err != nil {
				return "", err
			}
			file, err := b.Workspace.Open(ctx, name)
			if err != nil {
				return "", err
			}
			sum := sha256.New()
			_, copyErr := io.Copy(sum, file)
			names, globErr := b.Workspace.Glob(ctx, "*.bin")
			out, runErr := b.Processes.Run(ctx, tool.Command{Line: `echo "$GREETING"; exit 3`})
			err = errors.Join(copyErr, file.Close(), globErr, runErr, b.Workspace.Remove(ctx, name))
			_, gone := b.Workspace.Open(ctx, name)
			return fmt.Sprintf("%x %q %s %d %s", sum.Sum(nil), names, strings.TrimSpace(out.Text), out.ExitCode,
				fault.From(gone).Code), err
		})
	both(t, func(t *testing.T, s *site) {
		session := s.open(s.create("fix"), sdk.SessionOptions{
			Tools: []tool.Definition{roundTrip}, Env: func() []string { return []string{"GREETING=hi"} },
		})
		want := fmt.Sprintf("%x %q hi 3 not_found", sha256.Sum256(large), []string{name})
		says(t, s.call(session, "Copy", `{}`), "", want)
	})
}

func TestMiddlewareWrapsEveryCallAndPassesValuesOn(t *testing.T) {
	type key struct{}
	naming := func(name string) tool.Middleware {
		return func(next tool.Handler) tool.Handler {
			return func(ctx context.Context, call tool.Call) tool.Result {
				switch call.Tool + " " + name {
				case "Alias outer":
					call.Tool = "Bash"
				case "Crash inner":
					panic("a private reason")
				}
				result := next(context.WithValue(ctx, key{}, fmt.Sprint(ctx.Value(key{}), " ", name)), call)
				result.Text += " <" + name
				return result
			}
		}
	}
	trace := doing("Trace", 0, func(ctx context.Context, _ tool.Bindings, _ string) (string, error) {
		return fmt.Sprint(ctx.Value(key{}), " ", tool.Current(ctx).CallID), nil
	})
	both(t, func(t *testing.T, s *site) {
		session := s.open(s.create("fix"), sdk.SessionOptions{
			Tools: []tool.Definition{trace}, Middleware: []tool.Middleware{naming("outer"), naming("inner")},
			Rules: rules(t, []string{"Bash(rm *)"}, nil),
		})
		results := got(session.Batch(context.WithValue(s.ctx, key{}, "caller"), []api.ToolCall{
			{ID: "one", Tool: "Trace"},
			{Tool: "Alias", Arguments: json.RawMessage(`{"command": "rm README"}`)},
			{Tool: "Read", Arguments: json.RawMessage(`{"file_path": "README"}`)},
			{Tool: "Crash"},
		}))(t)
		says(t, results[0], "", "caller outer inner one <inner <outer")
		says(t, results[1], fault.Denied, "Bash(rm *)")
		says(t, results[2], "", "hello")
		says(t, results[3], fault.Internal, "has been logged <outer")
	})
}

func TestABatchOrdersCustomAndBuiltInTools(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		here := make(chan struct{})
		meet := doing("Meet", 0, func(ctx context.Context, _ tool.Bindings, _ string) (string, error) {
			select {
			case here <- struct{}{}:
			case <-here:
			case <-ctx.Done():
			}
			return "met", ctx.Err()
		})
		results := got(s.with(s.create("fix"), meet, putting).Batch(s.ctx, []api.ToolCall{
			{Tool: "Meet"}, {Tool: "Meet"},
			{Tool: "Put", Arguments: json.RawMessage(`{"path": "planned"}`)},
			{Tool: "Grep", Arguments: json.RawMessage(`{"pattern": "new"}`)},
		}))(t)
		says(t, results[1], "", "met")
		says(t, results[3], "", "planned")
	})
}

func TestAModelReadsOnlyMarkedErrors(t *testing.T) {
	failing := doing("Fail", 0, func(_ context.Context, _ tool.Bindings, how string) (string, error) {
		switch how {
		case "panic":
			panic("private")
		case "plain":
			return "", errors.New("private")
		case "marked":
			return "", fmt.Errorf("private: %w", fault.New(fault.Limit, "too much").WithHint("ask for less"))
		}
		return "", nil
	})
	both(t, func(t *testing.T, s *site) {
		session := s.with(s.create("fix"), failing)
		hidden := tool.Failure(errors.New("")).Text
		for how, want := range map[string]string{
			"panic": hidden, "plain": hidden, "empty": hidden, "marked": "limit: too much\nask for less",
		} {
			if result := s.call(session, "Fail", `{"path": "`+how+`"}`); result.Text != want || !result.IsError {
				t.Errorf("%s gave %q, want %q", how, result.Text, want)
			}
		}
	})
}

// sizeTool is an evidence tool that sees how long README is.
type sizeTool struct {
	tool.Tool
	size func(context.Context) (string, error)
}

func (t sizeTool) Recheck(ctx context.Context, token string) error {
	size, err := t.size(ctx)
	if err == nil && size != token {
		return fault.New(fault.StaleRead, "its size has changed")
	}
	return err
}

var sizing = tool.Define([]string{"Size"}, tool.NeedReader, func(b tool.Bindings) ([]tool.Tool, error) {
	size := func(ctx context.Context) (string, error) {
		file, err := b.Reader.Open(ctx, "README")
		if err != nil {
			return "", err
		}
		defer file.Close()
		n, err := io.Copy(io.Discard, file)
		return fmt.Sprint(n), err
	}
	return []tool.Tool{sizeTool{tool.New("Size", "For a test.", func(context.Context, pathArgs) (tool.Plan, error) {
		return tool.Plan{Run: func(ctx context.Context) (tool.Result, error) {
			n, err := size(ctx)
			return tool.Result{Text: n, Evidence: &api.Evidence{Token: n}}, err
		}}, nil
	}), size}}, nil
}).Evidence(gate.Read)

func TestEvidenceToolsCannotWriteAndGoStale(t *testing.T) {
	touch := doing("Touch", tool.NeedProcesses, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
		out, err := b.Processes.Run(ctx, tool.Command{Line: "echo more >> README"})
		return fmt.Sprint("failed: ", out.ExitCode != 0), err
	}).Evidence(gate.Command)
	both(t, func(t *testing.T, s *site) {
		ws, all := s.create("fix"), []tool.Definition{putting, sizing, touch}
		looking := s.open(ws, sdk.SessionOptions{ReadOnly: true, Tools: all})
		if names := toolNames(looking); slices.Contains(names, "Put") || !slices.Contains(names, "Size") {
			t.Errorf("a read-only session has %q", names)
		}
		session := s.with(ws, all...)
		says(t, s.call(session, "Touch", `{}`), "", "failed: true")
		evidence := *s.call(session, "Size", `{}`).Evidence
		must(t, session.Recheck(s.ctx, evidence))
		relying := api.ToolCall{
			Tool: "Put", Arguments: json.RawMessage(`{"path": "README"}`), Relies: []api.Evidence{evidence},
		}
		says(t, got(session.Call(s.ctx, relying))(t), "", "put")
		says(t, got(session.Call(s.ctx, relying))(t), fault.StaleRead, "size has changed")
	})
}

type closer func() error

func (c closer) Close() error { return c() }

func TestCancellingAndClosingReachACustomTool(t *testing.T) {
	both(t, func(t *testing.T, s *site) {
		var (
			running = make(chan func() error)
			closed  atomic.Int32
			dir     string
		)
		hang := doing("Hang", tool.NeedWorkspace, func(ctx context.Context, b tool.Bindings, _ string) (string, error) {
			_, err := tool.Resource(b, "mine", func(_ context.Context, own string) (closer, error) {
				dir = own
				return func() error {
					closed.Add(1)
					return b.Activity.Publish(s.ctx, api.Activity{Name: "mine", Status: api.ActivityCompleted})
				}, nil
			})(ctx)
			running <- func() error { return b.Workspace.WriteFile(context.WithoutCancel(ctx), "late", nil) }
			<-ctx.Done()
			return "", errors.Join(err, ctx.Err())
		})
		ws := s.create("fix")
		session := s.with(ws, hang)

		ctx, cancel := context.WithCancel(s.ctx)
		late := make(chan func() error, 1)
		go func() {
			late <- <-running
			cancel()
		}()
		says(t, got(session.Call(ctx, api.ToolCall{Tool: "Hang"}))(t), fault.Canceled, "")
		fails("", (<-late)())(t, fault.Denied)

		closing := make(chan error)
		go func() {
			<-running
			closing <- session.Close(s.ctx)
		}()
		says(t, s.call(session, "Hang", `{}`), fault.Canceled, "")
		must(t, <-closing)
		says(t, s.call(session, "Hang", `{}`), fault.Canceled, "the session has ended")
		if _, err := os.Stat(dir); err == nil || closed.Load() != 1 || len(s.events(ws, "workflow.activity")) != 1 {
			t.Errorf("the resource was closed %d times, and its directory: %v", closed.Load(), err)
		}
	})
}

type responder func(ctx context.Context, message string, reply io.Writer) error

func (r responder) Respond(ctx context.Context, message string, reply io.Writer) error {
	return r(ctx, message, reply)
}

func TestAChildAgentRunsHereWithASessionOfItsOwn(t *testing.T) {
	ask := doing("Ask", tool.NeedDelegation, func(ctx context.Context, b tool.Bindings, text string) (string, error) {
		reply, err := b.Delegate.Start(ctx, text, tool.AgentChoice{Type: "writer"},
			tool.Message{Text: text, Wait: true})
		all := b.Delegate.Children()
		return fmt.Sprintf("%s|%s|%s|%s", reply.End, all[len(all)-1].State, reply.Text, reply.Child.Workspace), err
	})
	both(t, func(t *testing.T, s *site) {
		lives := make(chan context.Context, 2)
		writer := sdk.AgentType{Name: "writer", Description: "Writes."}
		writer.Start = func(life context.Context, own sdk.Session, _ tool.Child) (sdk.Agent, error) {
			lives <- life
			return responder(func(ctx context.Context, message string, reply io.Writer) error {
				if message == "crash" {
					panic("as asked")
				}
				result, err := own.Call(ctx,
					api.ToolCall{Tool: "Put", Arguments: json.RawMessage(`{"path": "README"}`)})
				fmt.Fprint(reply, result.Text)
				return errors.Join(err, life.Err())
			}), nil
		}
		ws := s.create("fix")
		session := s.open(ws, sdk.SessionOptions{
			Tools: []tool.Definition{ask, putting}, Agents: []sdk.AgentType{writer},
		})
		result := s.call(session, "Ask", `{"path": "write"}`)
		says(t, result, "", "completed|idle|put, covered: true|")
		fork := got(s.Find(s.ctx, s.repo, strings.Fields(strings.Split(result.Text, "|")[3])[0]))(t)
		if parent, child := s.read(ws, "README"), s.read(fork, "README"); parent != "hello\n" || child != "new\n" {
			t.Errorf("the parent has %q and the child %q", parent, child)
		}
		says(t, s.call(session, "Ask", `{"path": "crash"}`), "", "failed|unavailable|")
		must(t, session.Close(s.ctx))
		<-(<-lives).Done()
	})
}

func TestBadOptionsAreRefusedAtTheOpening(t *testing.T) {
	clash := doing("Bash", 0, nil)
	both(t, func(t *testing.T, s *site) {
		ws := s.create("fix")
		for _, options := range []sdk.SessionOptions{
			{ID: "no/slash"},
			{Tools: []tool.Definition{clash}},
			{Tools: []tool.Definition{putting.Evidence()}},
			{Agents: []sdk.AgentType{{Name: "idle"}}},
		} {
			fails(ws.OpenSession(s.ctx, options))(t, fault.Invalid)
		}
	})
}

func TestBothDescribeTheSameTools(t *testing.T) {
	var lists [][]api.Tool
	both(t, func(t *testing.T, s *site) {
		tools := s.with(s.create("fix"), putting, sizing).Tools()
		must(t, json.Unmarshal(got(json.Marshal(tools))(t), &tools))
		lists = append(lists, tools)
	})
	if len(lists) == 2 && !reflect.DeepEqual(lists[0], lists[1]) {
		t.Errorf("embedded: %v\nremote: %v", lists[0], lists[1])
	}
}
