package httpapi

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// The Go client would refuse these by itself, so the test speaks on the socket.
func TestTheServerHoldsARemoteToolToItsDeclaration(t *testing.T) {
	r := newSite(t).start()
	ctx, ws := t.Context(), r.create("fix")
	declare := func(name string, needs tool.Need, readOnly bool) api.CustomTool {
		// To evaluate this schema would overflow the server's stack.
		spec := api.Tool{Name: name, Schema: json.RawMessage(`{"type": "object", "$ref": "#"}`)}
		spec.Hints.ReadOnly = readOnly
		return api.CustomTool{Tool: spec, Needs: uint(needs)}
	}
	socket := got(ops.OpenSession.Dial(ctx, func(context.Context) (ops.Target, error) {
		header := http.Header{"Authorization": {"Bearer " + r.tokens[agent]}}
		return ops.Target{Base: r.web.URL + httpwire.Prefix, Subject: ws.ID(), Header: header}, nil
	}, api.OpenSessionRequest{Tools: []api.CustomTool{
		declare("Looks", tool.NeedReader, false), declare("Early", tool.NeedWorkspace, false),
		declare("Evidence", tool.NeedProcesses, true),
	}}))(t)
	defer socket.Close()
	peer := duplex.New(ctx, socket, slog.Default())
	write := func(ctx context.Context) error {
		_, err := sessionwire.WriteFile.Call(ctx, peer, sessionwire.File{Name: "README"})
		return err
	}
	sessionwire.Prepare.Handle(peer, func(ctx context.Context, p sessionwire.Preparation) (sessionwire.Plan, error) {
		if p.Tool == "Early" {
			return sessionwire.Plan{}, write(ctx)
		}
		return sessionwire.Plan{Handle: duplex.Handle(len(p.Tool))}, nil
	})
	sessionwire.Run.Handle(peer, func(ctx context.Context, plan duplex.Handle) (api.ToolResult, error) {
		if int(plan) == len("Looks") {
			return api.ToolResult{}, write(ctx)
		}
		out, err := sessionwire.RunCommand.Call(ctx, peer, tool.Command{Line: "rm README || echo kept"})
		return api.ToolResult{Text: string(out.Text)}, err
	})
	go peer.Serve()

	for name, want := range map[string]string{
		"Looks": "did not declare", "Early": "before it had passed the gate", "Evidence": "kept",
	} {
		calls := []sessionwire.Call{sessionwire.Pack(api.ToolCall{Tool: name})}
		reply := got(sessionwire.Batch.Call(ctx, peer, sessionwire.Request[[]sessionwire.Call]{Value: calls}))(t)
		if text := reply.Value[0].Text; !strings.Contains(text, want) {
			t.Errorf("%s gave %q, want %q", name, text, want)
		}
	}
	fails("", write(ctx))(t, fault.Denied)
	const newer duplex.Method[map[string]bool, duplex.None] = "processes.run"
	fails(newer.Call(ctx, peer, map[string]bool{"Stricter": true}))(t, fault.Invalid)

	var readme strings.Builder
	if got(ws.ReadFile(ctx, api.FileRequest{Path: "README"}, &readme))(t); readme.String() != "hello\n" {
		t.Errorf("README is %q", &readme)
	}
}

func TestARemoteSessionFollowsItsWorkspaceToAnotherReplica(t *testing.T) {
	s := newSite(t)
	ctx, first, second := t.Context(), s.start(), s.start()
	ws := first.create("fix")
	echo := tool.Func("Echo", "Echoes.", tool.NeedProcesses,
		func(ctx context.Context, b tool.Bindings, _ struct{}) (string, error) {
			out, err := b.Processes.Run(ctx, tool.Command{Line: "echo here"})
			return out.Text, err
		})
	session := got(ws.OpenSession(ctx, client.SessionOptions{Tools: []tool.Definition{echo}}))(t)
	defer session.Close(ctx)
	for _, owner := range []*replica{second, first} {
		must(t, ws.Stop(ctx))
		there := got(owner.as(agent).Get(ctx, ws.ID()))(t)
		got(there.Start(ctx, api.ExecRequest{Argv: []string{"sleep", "600"}}))(t)
		if result := got(session.Call(ctx, api.ToolCall{Tool: "Echo"}))(t); !strings.HasPrefix(result.Text, "here") {
			t.Fatalf("got %q", result.Text)
		}
	}
}
