package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"
)

// maxOpenCalls bounds what an agent that never finishes its calls can cost.
const maxOpenCalls = 256

// geminiCLI is the name of an agent that sends no input with its calls. The
// title of its shell tool is the whole command, which others' need not be.
const geminiCLI = "gemini-cli"

// Kind is what an action does.
type Kind int

// The kinds of action.
const (
	Other Kind = iota
	Reads
	Writes
	Runs
	Fetches
	SwitchesMode
	// Harmless is thinking, or a call of berth's own tools, which meets the
	// gate when it arrives.
	Harmless
)

// Action is what an agent asks permission to do, as far as it has said.
type Action struct {
	Kind  Kind
	Title string
	Paths []string
	// A command is given as a Line for a shell, or as Argv.
	Line string
	Argv []string
	URL  string
}

// call is a tool call as the updates so far describe it.
type call struct {
	kind        sdk.ToolKind
	name, title string
	paths       []string
	input       json.RawMessage
	// server is the MCP server that the tool belongs to, where the agent says so.
	server string
}

func (c *call) update(u sdk.ToolCallUpdate) {
	kind, _ := u.Kind.Value()
	name, _ := u.Name.Value()
	title, _ := u.Title.Value()
	c.kind, c.name, c.title = cmp.Or(kind, c.kind), cmp.Or(name, c.name), cmp.Or(title, c.title)
	if input, _ := u.RawInput.Value(); len(input) > 0 {
		c.input = input
	}
	var gemini struct {
		MCP struct {
			Server string `json:"server_name"`
		} `json:"mcp"`
	}
	if meta, _ := u.Meta.Value(); json.Unmarshal(meta[geminiCLI], &gemini) == nil {
		c.server = gemini.MCP.Server
	}
	locations, _ := u.Locations.Value()
	for _, l := range locations {
		c.paths = append(c.paths, l.Path)
	}
	content, _ := u.Content.Value()
	for _, part := range content {
		if part.Diff != nil {
			c.paths = append(c.paths, part.Diff.Path)
		}
	}
	slices.Sort(c.paths)
	c.paths = slices.Compact(c.paths)
}

// action reads the input by the field names that agents' tools have in common.
// The protocol leaves its shape open, so whatever does not fit stays unknown.
func (c *call) action(agent string) Action {
	var input struct {
		Command  json.RawMessage `json:"command"`
		Path     string          `json:"path"`
		FilePath string          `json:"file_path"`
		URL      string          `json:"url"`
		Server   string          `json:"server"`
	}
	_ = json.Unmarshal(c.input, &input)
	a := Action{Title: cmp.Or(c.title, c.name), URL: input.URL}
	paths := append([]string{input.Path, input.FilePath}, c.paths...)
	slices.Sort(paths)
	a.Paths = slices.DeleteFunc(slices.Compact(paths), func(p string) bool { return p == "" })
	if json.Unmarshal(input.Command, &a.Line) != nil && json.Unmarshal(input.Command, &a.Argv) != nil {
		a.Argv = nil
	}
	switch c.kind {
	case sdk.ToolKindRead, sdk.ToolKindSearch:
		a.Kind = Reads
	case sdk.ToolKindEdit, sdk.ToolKindDelete, sdk.ToolKindMove:
		a.Kind = Writes
	case sdk.ToolKindExecute:
		a.Kind = Runs
		if agent == geminiCLI && len(c.input) == 0 {
			a.Line = c.title
		}
	case sdk.ToolKindFetch:
		a.Kind = Fetches
	case sdk.ToolKindSwitchMode:
		a.Kind = SwitchesMode
	case sdk.ToolKindThink:
		a.Kind = Harmless
	}
	// A shell tool's title is its command, which must not pass for a tool's name.
	ours := cmp.Or(c.server, input.Server) == serverName || strings.HasPrefix(c.name, "mcp__"+serverName+"__") ||
		a.Kind == Other && strings.HasPrefix(c.title, "mcp__"+serverName+"__")
	if ours && (a.Kind == Other || a.Line == "" && a.Argv == nil) {
		a.Kind = Harmless
	}
	return a
}

// client is the half of the protocol that the agent calls.
type client struct{ *Agent }

func (t *turn) note(u sdk.ToolCallUpdate) *call {
	c := t.calls[u.ToolCallId]
	if c == nil {
		c = new(call)
		if len(t.calls) < maxOpenCalls {
			t.calls[u.ToolCallId] = c
		}
	}
	c.update(u)
	if status, _ := u.Status.Value(); status == sdk.ToolCallStatusCompleted || status == sdk.ToolCallStatusFailed {
		delete(t.calls, u.ToolCallId)
	}
	t.paused = t.spoke
	return c
}

func (c client) SessionUpdate(_ context.Context, n sdk.SessionNotification) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch t, u := c.turn, n.Update; {
	case t == nil:
	case u.AgentMessageChunk != nil && u.AgentMessageChunk.Content.Text != nil:
		text := u.AgentMessageChunk.Content.Text.Text
		if t.paused {
			text = "\n\n" + strings.TrimLeft(text, " \n")
		}
		t.spoke, t.paused = true, false
		_, err := io.WriteString(t.reply, text)
		return err
	case u.ToolCall != nil:
		s := u.ToolCall
		t.note(sdk.ToolCallUpdate{
			ToolCallId: s.ToolCallId, Kind: sdk.PatchSet(s.Kind), Name: sdk.PatchFromPtr(s.Name),
			Title: sdk.PatchSet(s.Title), Status: sdk.PatchSet(s.Status),
			RawInput: sdk.PatchSet(s.RawInput), Locations: sdk.PatchSet(s.Locations), Content: sdk.PatchSet(s.Content),
		})
	case u.ToolCallUpdate != nil:
		s := u.ToolCallUpdate
		t.note(sdk.ToolCallUpdate{
			ToolCallId: s.ToolCallId, Kind: s.Kind, Name: s.Name, Title: s.Title, Status: s.Status,
			RawInput: s.RawInput, Locations: s.Locations, Content: s.Content,
		})
	}
	return nil
}

// RequestPermission never picks an "always": the agent would remember it, and
// stop asking.
func (c client) RequestPermission(
	_ context.Context, r sdk.RequestPermissionRequest,
) (sdk.RequestPermissionResponse, error) {
	cancelled := sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}
	c.mu.Lock()
	t := c.turn
	if t == nil {
		c.mu.Unlock()
		return cancelled, nil
	}
	action := t.note(r.ToolCall).action(c.name)
	c.mu.Unlock()

	want := sdk.PermissionOptionKindRejectOnce
	if c.options.Permit(t.ctx, action) {
		want = sdk.PermissionOptionKindAllowOnce
	}
	i := slices.IndexFunc(r.Options, func(o sdk.PermissionOption) bool { return o.Kind == want })
	if i < 0 || t.ctx.Err() != nil {
		return cancelled, nil
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(r.Options[i].OptionId)}, nil
}

func unoffered[Response any](method string) (none Response, _ error) {
	return none, sdk.NewMethodNotFound(method)
}

func (client) ReadTextFile(context.Context, sdk.ReadTextFileRequest) (sdk.ReadTextFileResponse, error) {
	return unoffered[sdk.ReadTextFileResponse](sdk.ClientMethodFsReadTextFile)
}

func (client) WriteTextFile(context.Context, sdk.WriteTextFileRequest) (sdk.WriteTextFileResponse, error) {
	return unoffered[sdk.WriteTextFileResponse](sdk.ClientMethodFsWriteTextFile)
}

func (client) CreateTerminal(context.Context, sdk.CreateTerminalRequest) (sdk.CreateTerminalResponse, error) {
	return unoffered[sdk.CreateTerminalResponse](sdk.ClientMethodTerminalCreate)
}

func (client) KillTerminal(context.Context, sdk.KillTerminalRequest) (sdk.KillTerminalResponse, error) {
	return unoffered[sdk.KillTerminalResponse](sdk.ClientMethodTerminalKill)
}

func (client) TerminalOutput(context.Context, sdk.TerminalOutputRequest) (sdk.TerminalOutputResponse, error) {
	return unoffered[sdk.TerminalOutputResponse](sdk.ClientMethodTerminalOutput)
}

func (client) ReleaseTerminal(context.Context, sdk.ReleaseTerminalRequest) (sdk.ReleaseTerminalResponse, error) {
	return unoffered[sdk.ReleaseTerminalResponse](sdk.ClientMethodTerminalRelease)
}

func (client) WaitForTerminalExit(
	context.Context, sdk.WaitForTerminalExitRequest,
) (sdk.WaitForTerminalExitResponse, error) {
	return unoffered[sdk.WaitForTerminalExitResponse](sdk.ClientMethodTerminalWaitForExit)
}

func (client) CreateElicitation(context.Context, sdk.CreateElicitationRequest) (sdk.CreateElicitationResponse, error) {
	return unoffered[sdk.CreateElicitationResponse](sdk.ClientMethodElicitationCreate)
}

func (client) CompleteElicitation(context.Context, sdk.CompleteElicitationNotification) error {
	return nil
}
