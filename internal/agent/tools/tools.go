// Package tools holds the built-in tools, on the contracts of package tool.
//
// A session outlasts a stop of its workspace, so no tool keeps the live workspace:
// each call brings it in its context. A tool is handed either a view, which has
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
	return &Kit{seen: &seen{journal: opts.Journal}, shell: &shell{options: opts, jobs: map[string]*job{}}}
}

// Definitions returns the tools, in the order in which a model is shown them.
func (k *Kit) Definitions() []tool.Definition {
	bundle := func(tools ...tool.Tool) tool.Definition {
		names := make([]string, len(tools))
		for i, t := range tools {
			names[i] = t.Spec().Name
		}
		return tool.Define(names, 0, func(tool.Bindings) ([]tool.Tool, error) { return tools, nil })
	}
	evidence := bundle(newRead(k.seen), newGlob(), newGrep(), newSkill(),
		newDiff(k.shell.options.Diff)).Evidence(gate.Read)
	if k.shell.options.ReadOnly {
		return []tool.Definition{
			evidence, bundle(k.shell.newReadOnlyBash(), k.shell.newOutput(), k.shell.newStop()).Evidence(gate.Command),
		}
	}
	return []tool.Definition{
		evidence,
		bundle(newWrite(k.seen), newEdit(k.seen), newApplyPatch(k.seen)),
		bundle(k.shell.newOutput()).Evidence(),
		bundle(k.shell.newBash(), k.shell.newInput(), k.shell.newStop()),
		bundle(newCheckpoint(), newRestore()),
	}
}

// Notices is middleware that tells the model, once, of each of its background
// processes that has ended.
func (k *Kit) Notices(next tool.Handler) tool.Handler {
	return func(ctx context.Context, call tool.Call) tool.Result {
		result := next(ctx, call)
		if TakesNotices(ctx, call, result) {
			result.Text += k.shell.notices()
		}
		return result
	}
}

// TakesNotices reports whether news may be added to a result. A skill is exactly
// its bytes, and a cancelled call is read by nobody.
func TakesNotices(ctx context.Context, call tool.Call, result tool.Result) bool {
	return call.Tool != "Skill" && ctx.Err() == nil && result.Approval == nil && len(result.Text) < tool.MaxText*7/8
}

// view is a workspace for looking at.
type view struct {
	guest  *wire.Client
	env    []string
	policy gate.Policy
}

func (v view) root() string { return v.policy.Places.Root }

// workspace is a workspace for changing, and for running commands in.
type workspace struct {
	view
	// live is nil only in a call of a tool that [Looks].
	live      *live.Workspace
	processes func(context.Context) (*process.Supervisor, error)
}

type workspaceKey struct{}

// With returns the context for a call.
func With(ctx context.Context, ws *live.Workspace, policy gate.Policy) context.Context {
	processes := func(context.Context) (*process.Supervisor, error) { return ws.Processes, nil }
	return context.WithValue(ctx, workspaceKey{}, workspace{view{ws.Guest, ws.Instance.Env, policy}, ws, processes})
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
	return context.WithValue(ctx, workspaceKey{},
		workspace{view: view{guest: reader, policy: policy}, processes: processes})
}

func workspaceOf(ctx context.Context) (workspace, error) {
	w, ok := ctx.Value(workspaceKey{}).(workspace)
	if !ok {
		return w, fault.New(fault.Invalid, "a tool can use the workspace only with the context of a call")
	}
	return w, nil
}

func viewOf(ctx context.Context) (view, error) {
	w, err := workspaceOf(ctx)
	return w.view, err
}

// label names the call's step in the log.
func label(ctx context.Context) string {
	e := tool.Current(ctx)
	if e.Summary == "" {
		return e.Tool
	}
	return e.Tool + " " + e.Summary
}

// builtin is a tool with its optional abilities.
type builtin struct {
	tool.Tool
	hints api.ToolHints
	alone bool
}

func (b builtin) Hints() api.ToolHints { return b.hints }

func (b builtin) Sequential() bool { return b.alone }

func acting[Args any](
	name, description string, prepare func(context.Context, workspace, Args) (tool.Plan, error),
) builtin {
	return builtin{
		hints: api.ToolHints{Destructive: true},
		Tool: tool.New(name, description, func(ctx context.Context, args Args) (tool.Plan, error) {
			w, err := workspaceOf(ctx)
			if err != nil {
				return tool.Plan{}, err
			}
			return prepare(ctx, w, args)
		}),
	}
}

func looking[Args any](name, description string, prepare func(context.Context, view, Args) (tool.Plan, error)) builtin {
	return acting(name, description, func(ctx context.Context, w workspace, args Args) (tool.Plan, error) {
		return prepare(ctx, w.view, args)
	}).hinted(api.ToolHints{Idempotent: true})
}

func (b builtin) hinted(hints api.ToolHints) builtin {
	b.hints = hints
	return b
}

func (b builtin) sequential() builtin {
	b.alone = true
	return b
}
