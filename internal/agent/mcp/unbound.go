package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/tool"
)

const workspaceArgument = "workspace"

// unbound is a [Session] whose calls each name their workspace.
type unbound struct {
	repository *Repository
	own        *tool.Runner
}

func (r *Repository) unbound(specs []api.Tool) (Backend, error) {
	definitions := []tool.Definition{
		tool.Func("ListWorkspaces", "List this repository's workspaces, oldest first.", 0, r.list).Evidence(),
	}
	if !r.Session.ReadOnly {
		const description = "Make a workspace for a task: a sandboxed git worktree on its own branch, " +
			"set up and checked. Pass its name as workspace to the other tools. " +
			"Repeating the call is safe, and returns the same one."
		build := func(tool.Bindings) ([]tool.Tool, error) {
			return []tool.Tool{idempotent{tool.New("CreateWorkspace", description, r.create)}}, nil
		}
		definitions = append(definitions, tool.Define([]string{"CreateWorkspace"}, 0, build))
	}
	own, err := tool.NewRunner(tool.Config{}, definitions...)
	if err != nil {
		return Backend{}, err
	}
	specs = slices.Clone(specs)
	for i, t := range specs {
		var schema jsonschema.Schema
		if err := json.Unmarshal(t.Schema, &schema); err != nil {
			return Backend{}, err
		}
		if schema.Properties == nil {
			schema.Properties = map[string]*jsonschema.Schema{}
		}
		schema.Properties[workspaceArgument] = &jsonschema.Schema{
			Type: "string", Description: "The name of the workspace to work in.",
		}
		schema.Required = append(schema.Required, workspaceArgument)
		schema.PropertyOrder = slices.Clone(schema.Required)
		specs[i].Schema, err = json.Marshal(&schema)
		if err != nil {
			return Backend{}, err
		}
	}
	return Backend{Tools: append(own.Specs(), specs...), Session: unbound{r, own}}, nil
}

func (u unbound) Call(ctx context.Context, call api.ToolCall) (api.ToolResult, error) {
	if call.Tool == "ListWorkspaces" || call.Tool == "CreateWorkspace" {
		return u.own.Call(ctx, call), nil
	}
	var arguments map[string]json.RawMessage
	request := u.repository.Template
	if json.Unmarshal(call.Arguments, &arguments) != nil ||
		json.Unmarshal(arguments[workspaceArgument], &request.Name) != nil || request.Name == "" {
		return api.ToolResult{}, fault.New(fault.Invalid, "the argument workspace is missing, or is not a string").
			WithHint("ListWorkspaces names those that there are, and CreateWorkspace makes one")
	}
	delete(arguments, workspaceArgument)
	call.Arguments, _ = json.Marshal(arguments) // it came from JSON
	return u.repository.call(ctx, request, false, call)
}

type createArgs struct {
	Name string `json:"name" jsonschema:"A short name for the task, such as fix-login."`
	From string `json:"from,omitempty" jsonschema:"The branch or commit to start from; the user's HEAD by default."`
}

type idempotent struct{ tool.Tool }

func (idempotent) Hints() api.ToolHints { return api.ToolHints{Idempotent: true} }

func (r *Repository) create(_ context.Context, a createArgs) (tool.Plan, error) {
	request := r.Template
	request.Name, request.From = a.Name, a.From
	return tool.Plan{Run: func(ctx context.Context) (tool.Result, error) {
		o := r.begin(ctx, request, true)
		select {
		case <-o.done: // what was found earlier may have been removed since
			r.drop(a.Name, o)
			o = r.begin(ctx, request, true)
		default:
		}
		w, err := o.await(ctx, a.Name, createPatience)
		if err != nil {
			return tool.Result{}, err
		}
		lines := append([]string{describe(w)}, w.Notes...)
		if w.Problem != nil {
			lines = append(lines, w.Problem.Message)
		} else if !w.Ready && w.Readiness != nil {
			why, _ := explain.Failure(*w.Readiness)
			lines = append(lines, why)
		}
		return tool.Result{Text: strings.Join(lines, "\n"), IsError: !w.Ready && !r.Session.Insist}, nil
	}}, nil
}

type listArgs struct {
	Cursor string `json:"cursor,omitempty" jsonschema:"Where an earlier list ended."`
}

func (r *Repository) list(ctx context.Context, _ tool.Bindings, a listArgs) (string, error) {
	page, err := r.Workspaces.List(ctx, api.ListRequest{Dir: r.Template.Dir, Cursor: a.Cursor})
	if err != nil {
		return "", r.explain(ctx, err)
	}
	var lines []string
	for _, w := range page.Workspaces {
		lines = append(lines, describe(w))
	}
	if page.NextCursor != "" {
		lines = append(lines, fmt.Sprintf("[There are more. Continue with cursor=%q.]", page.NextCursor))
	}
	if lines == nil {
		return "This repository has no workspaces.", nil
	}
	return strings.Join(lines, "\n"), nil
}

func describe(w api.Workspace) string {
	text := w.Name + ": ready"
	if !w.Ready {
		text = fmt.Sprintf("%s: %s, not ready (the user can see why with: berth ready %[1]s)", w.Name, w.State)
	}
	for _, repo := range w.Repos {
		text += fmt.Sprintf(", branch %s at %s", repo.Branch, repo.Path)
	}
	return text
}
