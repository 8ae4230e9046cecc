package delegate

import (
	"context"
	"io"
	"path"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/tools"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/merge"
	"github.com/berth/berth/tool"
)

type diffArgs struct {
	AgentID string `json:"agent_id" jsonschema:"The agent's id or name."`
}

type takeArgs struct {
	diffArgs
	Markers bool `json:"conflict_markers,omitempty" jsonschema:"Take conflicting changes too, with conflict markers in the files for you to resolve."`
	Anyway  bool `json:"skip_validation,omitempty" jsonschema:"Take the work even if it makes your workspace fail the repository's validation."`
}

// withFork finds a child that has work of its own.
func (c *Controller) withFork(id string) (*child, error) {
	ch, err := c.find(id)
	switch {
	case err != nil:
	case ch.entry.Isolation != tool.Fork:
		err = fault.New(fault.Invalid, "%s works in your own workspace, so it has no work apart from yours", ch.id).
			WithHint("use Diff")
	case ch.forked().since == "":
		err = fault.New(fault.NotFound, "%s is %s and has no workspace", ch.id, ch.view().State).
			WithHint("ListAgents says how it stands")
	}
	return ch, err
}

func (c *Controller) prepareDiff(_ context.Context, v tools.View, a diffArgs) (tool.Plan, error) {
	ch, err := c.withFork(a.AgentID)
	if err != nil {
		return tool.Plan{}, err
	}
	run := func(ctx context.Context) (tool.Result, error) {
		var patch tools.Patch
		f := ch.forked()
		diff, err := land.Diff(ctx, c.parent.Manager, f.key, api.DiffRequest{From: f.since}, &patch)
		const rest = "Ask the agent about them, or take its work and Read them."
		return tool.Result{Text: v.ShowDiff(diff, &patch, rest)}, err
	}
	return tool.Plan{Requires: []gate.Requirement{{Kind: gate.Read, Target: v.Root()}}, Summary: ch.id, Run: run}, nil
}

// prepareTake fixes which work is meant, so that what is approved is what is taken.
func (c *Controller) prepareTake(ctx context.Context, v tools.View, a takeArgs) (tool.Plan, error) {
	ch, err := c.withFork(a.AgentID)
	if err != nil {
		return tool.Plan{}, err
	}
	if state := ch.view().State; state == tool.Working || state == tool.Starting {
		return tool.Plan{}, fault.New(fault.Busy, "%s is still %s; nothing was taken", ch.id, state).
			WithHint("wait for it with ListAgents, or interrupt it with StopAgent")
	}
	m, f := c.parent.Manager, ch.forked()
	until, err := land.Mark(ctx, m, f.key, "offered to its parent")
	if err != nil {
		return tool.Plan{}, err
	}
	diff, err := land.Diff(ctx, m, f.key, api.DiffRequest{From: f.since, To: until, Stat: true}, io.Discard)
	if err != nil {
		return tool.Plan{}, err
	}
	var paths []string
	for _, file := range diff.Files {
		paths = append(paths, file.Path)
		if file.OldPath != "" {
			paths = append(paths, file.OldPath)
		}
	}
	// A change counts as a read too, or a rename would uncover a denied file.
	needs := func(paths []string) (all []gate.Requirement) {
		for _, p := range paths {
			target := path.Join(v.Root(), p)
			all = append(all, gate.Requirement{Kind: gate.Write, Target: target},
				gate.Requirement{Kind: gate.Read, Target: target})
		}
		return all
	}
	run := func(ctx context.Context) (tool.Result, error) {
		changed, conflicts, err := ch.take(ctx, land.TakeRequest{
			From: f.key, Since: f.since, Until: until, Label: "TakeAgentWork " + ch.id, Markers: a.Markers,
			Permit: func(paths []string) error { return v.Admit(ctx, needs(paths)...) },
			Judge:  merge.Child{Manager: m, Name: ch.id, AllowMarkers: a.Markers, NoValidate: a.Anyway}.Judge,
		})
		if fault.Is(err, fault.MergeConflict) && len(conflicts) > 0 && !a.Markers {
			return tool.Result{}, fault.From(err).WithHint("repeat the call with conflict_markers=true " +
				"and resolve them, or make the changes yourself from DiffAgent")
		} else if err != nil {
			return tool.Result{}, err
		}
		if ch.gone() {
			ch.releaseFork(true)
		}
		text := "You have all of the work of " + ch.id + " already."
		if len(changed) > 0 {
			text = "The work of " + ch.id + " is now in your workspace, uncommitted." + v.ListPaths("Changed", changed)
		}
		return tool.Result{Text: text + v.ListPaths("Conflicts for you to resolve", conflicts)}, nil
	}
	return tool.Plan{Requires: needs(paths), Identity: f.key.ID + " " + until, Summary: ch.id, Run: run}, nil
}

func (ch *child) take(ctx context.Context, request land.TakeRequest) (changed, conflicts []string, err error) {
	ch.taking.Lock()
	defer ch.taking.Unlock()
	if ch.forked().since != request.Since {
		return nil, nil, fault.New(fault.StaleRead, "another call took the work of %s meanwhile", ch.id).
			WithHint("repeat the call")
	}
	changed, conflicts, err = land.Take(ctx, ch.parent.Manager, ch.parent.Workspace, request)
	if err == nil {
		ch.mu.Lock()
		defer ch.mu.Unlock()
		ch.fork.since = request.Until
	}
	return changed, conflicts, err
}
