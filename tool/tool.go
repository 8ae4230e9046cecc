// Package tool is the contract for the tools that a model can call, and the
// runner that takes each call from untrusted arguments to a result.
//
// The shortest way to a tool is a function whose argument struct becomes the
// schema:
//
//	type args struct {
//		Path string `json:"path" jsonschema:"the file to count"`
//	}
//	count := tool.Func("CountLines", "Count a file's lines.", tool.NeedReader,
//		func(ctx context.Context, b tool.Bindings, a args) (string, error) { ... })
//
// Every call goes through three stages. [Tool.Prepare] checks the arguments
// and returns a [Plan], which says what the call requires. The gate judges
// those requirements. Only then is the plan run, and it sees nothing of the
// arguments but what Prepare put in it.
//
// A model reads an error only if it is marked as safe, which means that it is
// or wraps a [fault.Error] whose code is not internal. It then reads that
// error's own message and hint, without the context wrapped around it. Any
// other error, and any panic, goes to the log.
package tool

import (
	"context"
	"encoding/json"

	"github.com/berth/berth/api"
	"github.com/berth/berth/gate"
)

type (
	// Spec describes a tool: its name, its description and the schema of its
	// arguments. The runner fills in the hints.
	Spec = api.Tool
	// Call is a request to use a tool.
	Call = api.ToolCall
	// Result is what a call gave.
	Result = api.ToolResult
)

// Tool is something that a model can call. It must be safe for concurrent use.
// It may also be [Sequential], [Hinted] or a [Witness].
type Tool interface {
	Spec() Spec
	// Prepare is called once for each call, with arguments that match the
	// schema. It may read, but must change nothing.
	Prepare(ctx context.Context, arguments json.RawMessage) (Plan, error)
}

// Plan is a prepared call.
type Plan struct {
	// Requires is what the gate judges. Paths in it are canonical, as
	// [Reader.Resolve] returns them.
	Requires []gate.Requirement
	// Identity tells apart two calls that require the same, so that approving
	// one does not approve the other. By default it is the arguments.
	Identity string
	// Summary is a few words for the audit log and the workspace's timeline.
	Summary string
	// Run is called at most once, after the gate. What it has captured is the
	// call's private artifact.
	Run func(ctx context.Context) (Result, error)
}

// Sequential is a tool that may have to run alone in a batch: after the calls
// before it, and before those after it.
type Sequential interface {
	Sequential() bool
}

// Hinted is a tool that knows better than the hints which the runner derives
// from its definition. It cannot claim to be read-only.
type Hinted interface {
	Hints() api.ToolHints
}

// Witness is an evidence tool whose results carry a token for what it saw.
type Witness interface {
	// Recheck fails with stale_read when the token no longer holds.
	Recheck(ctx context.Context, token string) error
}

// Handler takes a call to its result.
type Handler func(ctx context.Context, call Call) Result

// Middleware wraps all three stages of every call. It can change the call or
// the result, or answer by itself, but cannot take a call around the gate.
type Middleware func(next Handler) Handler

// Execution is the call that a context belongs to.
type Execution struct {
	// ID is unique to this attempt.
	ID string
	// Session is the runner's, and CallID the model's tool-use id.
	Session string
	CallID  string
	Tool    string
	Summary string
	// Grant is nil until the gate has been passed, and is revoked when the
	// plan's Run returns.
	Grant *gate.Grant
}

// Ref names the call, for what it starts or publishes.
func (e Execution) Ref() api.CallRef {
	return api.CallRef{Session: e.Session, Execution: e.ID, ToolUse: e.CallID}
}

type executionKey struct{}

// Current returns the call that is being prepared or run, or the zero value.
func Current(ctx context.Context) Execution {
	e, _ := ctx.Value(executionKey{}).(Execution)
	return e
}
