// Package tools holds the built-in tools, on the contracts of package tool.
//
// A session outlasts a stop of its workspace, so no tool keeps the live workspace:
// each call brings it in its context. A tool is handed either a [View], which has
// no way to change anything, or a workspace.
package tools

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

// defaultPatience is well inside the minute after which clients give up.
const defaultPatience = 40 * time.Second

// Options configure one session's tools.
type Options struct {
	// ReadOnly makes every tool an evidence tool.
	ReadOnly bool
	// Journal, if set, is a file that keeps what the session has read.
	Journal string
	// Patience is how long a call waits for a process before it hands back a
	// handle.
	Patience time.Duration
	// Env, if set, returns further variables for commands.
	Env func() []string
	// Secrets, if set, returns further values to redact from their output.
	Secrets func() []string
	Diff    Differ
}

// Kit is the tools of one session, and what they remember.
type Kit struct {
	seen  *seen
	shell *shell
}

// New does no work until a tool is called.
func New(opts Options) *Kit {
	opts.Patience = cmp.Or(opts.Patience, defaultPatience)
	files := &seen{journal: opts.Journal}
	return &Kit{seen: files, shell: &shell{options: opts, seen: files, jobs: map[string]*job{}}}
}

// Definitions returns the tools, in the order in which a model is shown them.
func (k *Kit) Definitions() []tool.Definition {
	s := k.shell
	evidence := Bundle(newRead(k.seen), newGlob(), newGrep(), newSkill(), newDiff(s.options.Diff)).Evidence(gate.Read)
	if s.options.ReadOnly {
		commands := Bundle(s.newReadOnlyBash(), s.newOutput(), s.newStop()).Evidence(gate.Command)
		return []tool.Definition{evidence, commands}
	}
	return []tool.Definition{
		evidence,
		Bundle(newWrite(k.seen), newEdit(k.seen), newApplyPatch(k.seen)),
		Bundle(s.newOutput()).Evidence(),
		Bundle(s.newBash(), s.newInput(), s.newStop()),
		Bundle(newCheckpoint(), newRestore(), newSync()),
	}
}

// Bundle defines tools that need no bindings.
func Bundle(tools ...tool.Tool) tool.Definition {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = t.Spec().Name
	}
	return tool.Define(names, 0, func(tool.Bindings) ([]tool.Tool, error) { return tools, nil })
}

// Notices returns middleware that adds news to a result that has room for it. It
// spares a skill, which is exactly its bytes, and a cancelled call, which nobody reads.
func Notices(news func() string) tool.Middleware {
	return func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, call tool.Call) tool.Result {
			result := next(ctx, call)
			hasRoom := len(result.Text) < tool.MaxText*7/8
			if hasRoom && call.Tool != "Skill" && ctx.Err() == nil && result.Approval == nil {
				result.Text += news()
			}
			return result
		}
	}
}

// View is the workspace of a call under way, for looking at.
type View struct {
	guest  *wire.Client
	env    []string
	Policy gate.Policy
}

// Root is the top of the workspace.
func (v View) Root() string { return v.Policy.Places.Root }

// workspace is a workspace for changing, and for running commands in.
type workspace struct {
	View
	// live is nil only in a call of a tool that [Looks].
	live      *live.Workspace
	processes func(context.Context) (*process.Supervisor, error)
}

type workspaceKey struct{}

// With returns the context for a call.
func With(ctx context.Context, ws *live.Workspace, policy gate.Policy) context.Context {
	processes := func(context.Context) (*process.Supervisor, error) { return ws.Processes, nil }
	return context.WithValue(ctx, workspaceKey{}, workspace{View{ws.Guest, ws.Instance.Env, policy}, ws, processes})
}

// Patient bounds each wait of a call for a reservation, so that the call is answered in time.
func (k *Kit) Patient(ctx context.Context) context.Context {
	return live.WithPatience(ctx, k.shell.options.Patience)
}

// Looks reports whether a built-in tool works while there is no sandbox.
func Looks(name string) bool {
	return slices.Contains([]string{"Read", "Glob", "Grep", "Skill", "Diff", "ProcessOutput", "ProcessStop"}, name)
}

// WithReader is [With] for a workspace that has no sandbox, and a tool that [Looks].
func WithReader(
	ctx context.Context, reader *wire.Client, processes func(context.Context) (*process.Supervisor, error),
	policy gate.Policy,
) context.Context {
	return context.WithValue(ctx, workspaceKey{}, workspace{View{reader, nil, policy}, nil, processes})
}

func workspaceOf(ctx context.Context) (workspace, error) {
	w, ok := ctx.Value(workspaceKey{}).(workspace)
	if !ok {
		return w, fault.New(fault.Invalid, "a tool can use the workspace only with the context of a call")
	}
	return w, nil
}

// ViewOf fails outside a call.
func ViewOf(ctx context.Context) (View, error) {
	w, err := workspaceOf(ctx)
	return w.View, err
}

// label names the call's step in the log.
func label(ctx context.Context) string {
	e := tool.Current(ctx)
	if e.Summary == "" {
		return e.Tool
	}
	return e.Tool + " " + e.Summary
}

// Builtin is a tool that gives its own hints, and says whether it runs alone in a batch.
type Builtin struct {
	tool.Tool
	hints api.ToolHints
	alone bool
}

// Hints implements [tool.Hinted].
func (b Builtin) Hints() api.ToolHints { return b.hints }

// Sequential implements [tool.Sequential].
func (b Builtin) Sequential() bool { return b.alone }

// WithHints returns a copy that has other hints.
func (b Builtin) WithHints(hints api.ToolHints) Builtin { return Builtin{b.Tool, hints, b.alone} }

// Alone returns a copy that runs alone in a batch.
func (b Builtin) Alone() Builtin { return Builtin{b.Tool, b.hints, true} }

// acting makes a tool that is handed the workspace. It is hinted to be destructive.
func acting[Args any](
	name, description string, prepare func(context.Context, workspace, Args) (tool.Plan, error),
) Builtin {
	t := tool.New(name, description, func(ctx context.Context, args Args) (tool.Plan, error) {
		w, err := workspaceOf(ctx)
		if err != nil {
			return tool.Plan{}, err
		}
		return prepare(ctx, w, args)
	})
	return Builtin{Tool: t, hints: api.ToolHints{Destructive: true}}
}

// Viewing makes a tool that is handed only a view. It is hinted to be idempotent.
func Viewing[Args any](name, description string, prepare func(context.Context, View, Args) (tool.Plan, error)) Builtin {
	return acting(name, description, func(ctx context.Context, w workspace, args Args) (tool.Plan, error) {
		return prepare(ctx, w.View, args)
	}).WithHints(api.ToolHints{Idempotent: true})
}
