package sdk

import (
	"context"
	"io"
	"iter"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/tool"
)

// Session is one agent's use of a workspace: its tools, and what it has seen
// through them. Both *berth.Session and *client.Session satisfy it.
type Session interface {
	ID() string
	Toolbox
	Notifier
	tool.Publisher
	Close(ctx context.Context) error
}

// Toolbox describes tools to a model and makes its calls. A call that fails or
// is refused is a result; an error means that the workspace cannot be used.
type Toolbox interface {
	Tools() []api.Tool
	Call(ctx context.Context, call api.ToolCall) (api.ToolResult, error)
	Batch(ctx context.Context, calls []api.ToolCall) ([]api.ToolResult, error)
	Recheck(ctx context.Context, evidence api.Evidence) error
}

// Notifier tells an agent's loop when one of its background processes has ended.
type Notifier interface {
	Notices(ctx context.Context, req api.NoticesRequest) iter.Seq2[api.Notice, error]
}

type (
	// SessionOptions configure a [Session].
	SessionOptions = SessionOptionsOf[Session]
	// AgentType is a kind of child agent that is handed a [Session].
	AgentType = AgentTypeOf[Session]
)

// SessionOptionsOf configure a session of the type S. The zero value gives every
// built-in tool, under the operator's rules. The functions in them run in the
// caller's process, also when the workspace is on a server.
type SessionOptionsOf[S any] struct {
	// ID is up to 64 letters, digits, - and _. A session that is opened with
	// the ID of an earlier one knows which files that one had read.
	ID string
	// ReadOnly offers only evidence tools, with a Bash that the kernel keeps
	// from changing the workspace.
	ReadOnly bool
	// Insist works in the workspace even while it is not ready.
	Insist bool
	// Tools are offered after the built-in ones. A read-only session leaves
	// out those that are not evidence tools.
	Tools      []tool.Definition
	Middleware []tool.Middleware
	// Agents can be delegated to, besides those of the operator's catalogue. A
	// child's session has these same options. A read-only one cannot delegate.
	Agents []AgentTypeOf[S]
	// Rules are added to the operator's, whose denies and asks they cannot
	// outrank. Their Always is ignored.
	Rules gate.Rules
	// Ask puts a question to a person. Without it, a call that needs one fails
	// with approval_required until [Approvals.Answer] or berth approve answers.
	Ask func(context.Context, api.Approval) (gate.Answer, error)
	// Env returns further variables for each command, as NAME=value.
	Env func() []string
	// Patience is how long Bash waits for a command before it hands back a
	// handle: 40 seconds by default, because MCP clients give up after 60.
	Patience time.Duration
}

// AgentTypeOf is a kind of child agent that runs in the caller's process. It
// joins the operator's catalogue, replacing any type of the same name.
type AgentTypeOf[S any] struct {
	Name string
	// Description tells a model when to use it.
	Description string
	// Modes, Models and Efforts are what a parent may choose from. The first of
	// each is the default.
	Modes, Models, Efforts []string
	// Isolation is the default, and the only one if it is [tool.ReadOnly].
	Isolation tool.Isolation
	// Start makes one child. The session is the child's own, with its parent's
	// rules and tools, and is closed for it. The context ends with the child.
	Start func(ctx context.Context, session S, child tool.Child) (Agent, error)
}

// Agent is a child that runs in the caller's process. If it is an [io.Closer],
// it is closed when it ends.
type Agent interface {
	// Respond answers a message, by writing to reply. It is called for one
	// message at a time, and must return soon after the context ends, with the
	// context's error. An error fails the response, and a panic the child.
	Respond(ctx context.Context, message string, reply io.Writer) error
}

func optionsFor[S Session](o SessionOptions) SessionOptionsOf[S] {
	own := SessionOptionsOf[S]{
		ID: o.ID, ReadOnly: o.ReadOnly, Insist: o.Insist, Tools: o.Tools, Middleware: o.Middleware,
		Rules: o.Rules, Ask: o.Ask, Env: o.Env, Patience: o.Patience,
	}
	for _, t := range o.Agents {
		own.Agents = append(own.Agents, agentTypeFor[S](t))
	}
	return own
}

func agentTypeFor[S Session](t AgentType) AgentTypeOf[S] {
	own := AgentTypeOf[S]{
		Name: t.Name, Description: t.Description, Modes: t.Modes, Models: t.Models, Efforts: t.Efforts,
		Isolation: t.Isolation,
	}
	if t.Start != nil {
		own.Start = func(ctx context.Context, s S, child tool.Child) (Agent, error) { return t.Start(ctx, s, child) }
	}
	return own
}
