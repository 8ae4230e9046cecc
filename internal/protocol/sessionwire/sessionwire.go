// Package sessionwire has the calls on a remote session's socket. The session
// itself is the server's, with its gate, steps and audit. Only the functions in
// its options are the client's, and the server calls back for those.
package sessionwire

import (
	"encoding/json"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/tool"
)

type (
	none   = duplex.None
	handle = duplex.Handle
)

// Root is the session that the socket opened, and its tools. Those of a child have a handle.
const Root handle = 0

// What the client asks of a session.
const (
	Open    duplex.Method[none, Opened]                                = "open"
	Batch   duplex.Method[Request[[]Call], Response[[]api.ToolResult]] = "batch"
	Recheck duplex.Method[Request[api.Evidence], Response[none]]       = "recheck"
	Publish duplex.Method[Request[api.Activity], Response[none]]       = "publish"
	// Notice gives the first notice that a request selects, or nil at the end.
	Notice duplex.Method[Request[api.NoticesRequest], Response[*api.Notice]] = "notice"
	Close  duplex.Method[handle, none]                                       = "close"
)

// Opened describes a session.
type Opened struct {
	Session handle     `json:"session"`
	ID      string     `json:"id"`
	Tools   []api.Tool `json:"tools"`
}

// Request is admitted as an HTTP request would be.
type Request[T any] struct {
	Session handle `json:"session"`
	// Env is the Berth-Env header.
	Env   string `json:"env,omitempty"`
	Value T      `json:"value"`
}

// Response answers a [Request].
type Response[T any] struct {
	Value T `json:"value"`
	// Tools are the session's, if they have changed.
	Tools []api.Tool `json:"tools,omitempty"`
	// Moved says that nothing was done, because another replica has the workspace.
	Moved bool `json:"moved,omitempty"`
}

// What the server asks of the functions in a session's options. Wrap names
// middleware by its index, which goes on with Next.
const (
	OpenTools    duplex.Method[handle, handle]            = "tools.open"
	CloseTools   duplex.Method[handle, none]              = "tools.close"
	Prepare      duplex.Method[Preparation, Plan]         = "tool.prepare"
	Run          duplex.Method[handle, api.ToolResult]    = "tool.run"
	Witness      duplex.Method[Testimony, none]           = "tool.recheck"
	Wrap         duplex.Method[Wrapped, api.ToolResult]   = "middleware"
	Next         duplex.Method[Call, api.ToolResult]      = "middleware.next"
	Ask          duplex.Method[api.Approval, gate.Answer] = "ask"
	Env          duplex.Method[none, api.Strings]         = "env"
	StartAgent   duplex.Method[NewAgent, AgentStarted]    = "agent.start"
	Respond      duplex.Method[Prompt, AgentOutcome]      = "agent.respond"
	WriteToReply duplex.Method[[]byte, none]              = "agent.write"
)

// Call is a tool call whose arguments may be anything that a model wrote.
type Call struct {
	api.ToolCall
	Arguments Text `json:"arguments"`
}

// Pack returns a call as it is sent.
func Pack(c api.ToolCall) Call { return Call{c, Text(c.Arguments)} }

// Unpack reverses [Pack].
func (c Call) Unpack() api.ToolCall {
	call := c.ToolCall
	call.Arguments = nil
	if c.Arguments != "" {
		call.Arguments = json.RawMessage(c.Arguments)
	}
	return call
}

// Preparation is a call of [tool.Tool.Prepare].
type Preparation struct {
	Tools     handle      `json:"tools"`
	Tool      string      `json:"tool"`
	Call      api.CallRef `json:"call"`
	Arguments Text        `json:"arguments"`
}

// Plan is a [tool.Plan], whose Run the client holds.
type Plan struct {
	Handle   handle             `json:"handle"`
	Requires []gate.Requirement `json:"requires"`
	Identity string             `json:"identity"`
	Summary  string             `json:"summary"`
}

// Testimony is a call of [tool.Witness.Recheck].
type Testimony struct {
	Tools    handle       `json:"tools"`
	Evidence api.Evidence `json:"evidence"`
}

// Wrapped is a call on its way through one piece of middleware.
type Wrapped struct {
	Index int  `json:"index"`
	Call  Call `json:"call"`
}

// NewAgent is a child to start, with its own session.
type NewAgent struct {
	Session Opened     `json:"session"`
	Child   tool.Child `json:"child"`
}

// AgentOutcome says whether a child's code panicked.
type AgentOutcome struct {
	Crashed bool `json:"crashed,omitempty"`
}

// AgentStarted is a child that the client holds.
type AgentStarted struct {
	AgentOutcome
	Agent handle `json:"agent"`
}

// Prompt is a message for a child.
type Prompt struct {
	Agent handle `json:"agent"`
	Text  string `json:"text"`
}

// Text is a string that arrives whole even if it is not UTF-8.
type Text string

// MarshalJSON writes it as an element of [api.Strings].
func (t Text) MarshalJSON() ([]byte, error) {
	list, err := json.Marshal(api.Strings{string(t)})
	if err != nil {
		return nil, err
	}
	return list[1 : len(list)-1], nil
}

// UnmarshalJSON reverses MarshalJSON.
func (t *Text) UnmarshalJSON(data []byte) error {
	var list api.Strings
	if err := json.Unmarshal([]byte("["+string(data)+"]"), &list); err != nil {
		return err
	}
	*t = Text(list[0])
	return nil
}
