package tool

import (
	"context"

	"github.com/berth/berth/api"
)

// Declarations describes the tools to a runner in another process, which then
// takes their calls through its own gate. Package client is built on this, on
// [Runner.Tool] and on [WithExecution].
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

// Tool returns a tool as its factory made it, or nil.
func (r *Runner) Tool(name string) Tool {
	if t := r.find(name); t != nil {
		return t.Tool
	}
	return nil
}

// WithExecution returns a context for which [Current] gives e. It grants nothing.
func WithExecution(ctx context.Context, e Execution) context.Context {
	return context.WithValue(ctx, executionKey{}, e)
}
