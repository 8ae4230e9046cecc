package tool

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
)

// Declarations describes the tools to a runner in another process. That one
// defines each with [Declared], takes its calls through its own gate, and has them
// prepared here by [Runner.Prepare]. Package client does all this for you.
func (r *Runner) Declarations() []api.CustomTool {
	all := make([]api.CustomTool, len(r.tools))
	for i, spec := range r.Specs() {
		t := r.tools[i]
		all[i] = api.CustomTool{Tool: spec, Needs: uint(t.from.needs), Sequential: r.sequential(spec.Name)}
		_, all[i].Witness = t.Tool.(Witness)
		for _, kind := range t.from.kinds {
			all[i].Kinds = append(all[i].Kinds, string(kind))
		}
	}
	return all
}

// Declared defines the stand-in for a tool of another process, with that tool's
// needs and limits. Its arguments are checked there: a schema is a program, which
// can recurse without end, so this runner never evaluates a foreign one.
func Declared(t api.CustomTool, factory Factory) Definition {
	d := Define([]string{t.Name}, Need(t.Needs), factory)
	d.evidence, d.foreign = t.Hints.ReadOnly, true
	for _, kind := range t.Kinds {
		d.kinds = append(d.kinds, gate.Kind(kind))
	}
	return d
}

// Prepare checks the arguments of a call that another runner is making, and has
// the tool prepare it. The plan's Run gets its grant from this runner's gate.
func (r *Runner) Prepare(ctx context.Context, e Execution, arguments json.RawMessage) (Plan, error) {
	t := r.find(e.Tool)
	if t == nil {
		return Plan{}, fault.New(fault.NotFound, "there is no tool %.64q", e.Tool)
	}
	e.Grant = nil
	plan, digest, err := t.prepare(ctx, e, arguments)
	if err != nil {
		return Plan{}, err
	}
	e.Summary = oneLine(plan.Summary, maxSummary)
	request := gate.Request{Execution: e.ID, Tool: e.Tool, Requirements: slices.Clone(plan.Requires), Digest: digest}
	run := plan.Run
	plan.Identity, plan.Run = digest, func(ctx context.Context) (_ Result, err error) {
		e.Grant, err = r.config.Authorize(ctx, request)
		if err != nil {
			return Result{}, err
		}
		defer e.Grant.Revoke()
		return run(context.WithValue(ctx, executionKey{}, e))
	}
	return plan, nil
}
