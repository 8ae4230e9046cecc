// Package acp drives one agent over the Agent Client Protocol, version 1. It is
// the only package that knows the protocol or its SDK.
//
// It offers the agent no file or terminal methods. The agent's process is
// confined, and gets its tools through MCP.
package acp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/build"
	"github.com/berth/berth/tool"
)

const (
	// serverName is what the agent is told to call the MCP server.
	serverName = "berth"
	// cancelEvery repeats a cancellation, which may have overtaken its prompt.
	cancelEvery = 250 * time.Millisecond
)

// Options say what session an agent is to have.
type Options struct {
	// Dir is its working directory.
	Dir string
	// MCP is the command line of its tools' server, and MCPEnv that server's
	// variables, as NAME=value.
	MCP, MCPEnv []string
	// Mode, Model and Effort are left to the agent when they are empty.
	Mode, Model, Effort string
	// Permit decides what the agent asks permission to do.
	Permit func(context.Context, Action) bool
}

// Agent is one session of an agent.
type Agent struct {
	options Options
	conn    *sdk.ClientSideConnection
	session sdk.SessionId
	// name is what the agent's program calls itself.
	name   string
	steers bool

	mu sync.Mutex
	// turn is the response under way, or nil.
	turn *turn
}

type turn struct {
	ctx   context.Context
	reply io.Writer
	// spoke is set once there is text, and paused when a tool call followed it.
	spoke, paused bool
	// calls has what is known of the tool calls that are open. A request for
	// permission need repeat none of it.
	calls map[sdk.ToolCallId]*call
}

// Connect starts reading what an agent writes. [Agent.Open] comes next.
func Connect(toAgent io.Writer, fromAgent io.Reader, options Options) *Agent {
	a := &Agent{options: options}
	a.conn = sdk.NewClientSideConnection(client{a}, toAgent, fromAgent)
	// The SDK would log the lines that it cannot parse, secrets and all.
	a.conn.SetLogger(slog.New(slog.DiscardHandler))
	return a
}

// Done is closed when the agent's output has ended.
func (a *Agent) Done() <-chan struct{} { return a.conn.Done() }

// Open makes the session. It fails if the agent cannot do what was chosen.
func (a *Agent) Open(ctx context.Context) error {
	hello, err := a.conn.Initialize(ctx, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		ClientInfo:      &sdk.Implementation{Name: "berth", Version: build.Current().Version},
	})
	if err != nil {
		return refused("to be initialised", err)
	}
	if hello.ProtocolVersion != sdk.ProtocolVersionNumber {
		return fault.New(fault.Unsupported, "it speaks version %d of ACP, and berth version %d",
			hello.ProtocolVersion, sdk.ProtocolVersionNumber)
	}
	if hello.AgentInfo != nil {
		a.name = hello.AgentInfo.Name
	}
	var steering struct{ Supported bool }
	a.steers = json.Unmarshal(hello.Meta["steering"], &steering) == nil && steering.Supported

	server := &sdk.McpServerStdio{
		Name: serverName, Command: a.options.MCP[0], Args: a.options.MCP[1:], Env: []sdk.EnvVariable{},
	}
	for _, entry := range a.options.MCPEnv {
		name, value, _ := strings.Cut(entry, "=")
		server.Env = append(server.Env, sdk.EnvVariable{Name: name, Value: value})
	}
	session, err := a.conn.NewSession(ctx,
		sdk.NewSessionRequest{Cwd: a.options.Dir, McpServers: []sdk.McpServer{{Stdio: server}}})
	if err != nil {
		return refused("to open a session", err)
	}
	a.session = session.SessionId
	return a.configure(ctx, session)
}

// configure sets the model first, since the efforts on offer depend on it.
func (a *Agent) configure(ctx context.Context, session sdk.NewSessionResponse) error {
	settings := session.ConfigOptions
	for _, want := range []struct {
		what, value string
		category    sdk.SessionConfigOptionCategory
	}{
		{"model", a.options.Model, sdk.SessionConfigOptionCategoryModel},
		{"effort", a.options.Effort, sdk.SessionConfigOptionCategoryThoughtLevel},
		{"mode", a.options.Mode, sdk.SessionConfigOptionCategoryMode},
	} {
		var err error
		setting := find(settings, want.category)
		switch {
		case want.value == "":
		case setting != nil:
			var set sdk.SetSessionConfigOptionResponse
			set, err = a.conn.SetSessionConfigOption(ctx, sdk.SetSessionConfigOptionRequest{
				ValueId: &sdk.SetSessionConfigOptionValueId{
					SessionId: a.session, ConfigId: setting.Id, Value: sdk.SessionConfigValueId(want.value),
				},
			})
			settings = set.ConfigOptions
		case want.category == sdk.SessionConfigOptionCategoryMode && session.Modes != nil:
			_, err = a.conn.SetSessionMode(ctx,
				sdk.SetSessionModeRequest{SessionId: a.session, ModeId: sdk.SessionModeId(want.value)})
		default:
			return fault.New(fault.Unsupported, "it has no setting for the %s, so it cannot use %q",
				want.what, want.value)
		}
		if err != nil {
			return refused("the "+want.what+" "+want.value, err)
		}
	}
	return nil
}

func find(settings []sdk.SessionConfigOption, category sdk.SessionConfigOptionCategory) *sdk.SessionConfigOptionSelect {
	for _, s := range settings {
		if s.Select != nil && s.Select.Category != nil && *s.Select.Category == category {
			return s.Select
		}
	}
	return nil
}

// refused keeps the agent's own words, which say such things as that it is not
// logged in.
func refused(what string, err error) error {
	why := err.Error()
	if answer, ok := errors.AsType[*sdk.RequestError](err); ok {
		why = answer.Message
		if answer.Data != nil {
			data, _ := json.Marshal(answer.Data) // it came from JSON
			why += " " + string(data)
		}
	}
	return fault.New(fault.Unsupported, "it refused %s: %.1000s", what, why)
}

// Respond sends a prompt and copies the answer to reply. When the context ends
// it asks the agent to stop, and returns once that has, or has gone.
func (a *Agent) Respond(ctx context.Context, message string, reply io.Writer) error {
	a.setTurn(&turn{ctx: ctx, reply: reply, calls: map[sdk.ToolCallId]*call{}})
	defer a.setTurn(nil)

	over, finish := context.WithCancel(context.WithoutCancel(ctx))
	var cancelling sync.WaitGroup
	// No cancellation may be left on its way when the next prompt is sent.
	defer cancelling.Wait()
	defer finish()
	cancelling.Go(func() {
		select {
		case <-ctx.Done():
		case <-over.Done():
		}
		for over.Err() == nil {
			_ = a.conn.Cancel(over, sdk.CancelNotification{SessionId: a.session}) // if it has gone, so has the prompt
			select {
			case <-time.After(cancelEvery):
			case <-over.Done():
			}
		}
	})

	response, err := a.conn.Prompt(over,
		sdk.PromptRequest{SessionId: a.session, Prompt: []sdk.ContentBlock{sdk.TextBlock(message)}})
	switch {
	case err != nil:
		return refused("the message", err)
	case response.StopReason == sdk.StopReasonEndTurn:
		return nil
	case response.StopReason == sdk.StopReasonCancelled:
		return context.Canceled
	}
	return fault.New(fault.Limit, "it stopped early, with the reason %.40q", response.StopReason)
}

func (a *Agent) setTurn(t *turn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.turn = t
}

// Steer offers a message to the response under way, by the extension that the
// adapters for Claude Code and Codex share. Queued means that the agent has not
// taken it.
func (a *Agent) Steer(ctx context.Context, message string) tool.Delivery {
	if !a.steers {
		return tool.Queued
	}
	answer, err := a.conn.CallExtension(ctx, "_session/steering", sdk.PromptRequest{
		SessionId: a.session, Prompt: []sdk.ContentBlock{sdk.TextBlock(message)},
		Meta: sdk.Meta{"steering": json.RawMessage(`{"idleBehavior":"promptRequired"}`)},
	})
	if refusal, ok := errors.AsType[*sdk.RequestError](err); ok && refusal.Code == sdk.NewMethodNotFound("").Code {
		return tool.Queued
	}
	var steered struct{ Outcome string }
	if err != nil || json.Unmarshal(answer, &steered) != nil {
		return tool.Unknown
	}
	switch steered.Outcome {
	case "injected":
		return tool.Injected
	case "promptRequired":
		return tool.Queued
	case "startedNewTurn":
		return tool.Untrackable
	}
	return tool.Unknown
}
