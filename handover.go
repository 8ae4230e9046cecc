package berth

import (
	"cmp"
	"context"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/agent/run"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/workspace/live"
)

// BeginHandOver is for a runtime that another will replace, as in a rolling restart. From
// now on, in the sandboxes whose provider can hand them over, a command whose caller goes
// away moves to the background, and [Runtime.Close] leaves what runs to the next owner.
// Cancel the calls that are under way after this, and then close.
//
// The next owner is whichever runtime on the same store and state directory first uses the
// workspace, or calls [Runtime.TakeOver]. If none does within ten times daemon.lease_ttl,
// the sandbox ends, and the workspace has its files as they were at Close.
func (rt *Runtime) BeginHandOver() { rt.manager.BeginHandOver() }

// TakeOver becomes the owner of the workspaces, of any tenant, that another runtime has handed
// over. Until one does, their processes have no network, so call it every second or so.
func (rt *Runtime) TakeOver(ctx context.Context) error { return rt.manager.TakeOver(ctx) }

// inheritAgents goes on with the runs of the agents in a sandbox that has been taken over.
func (rt *Runtime) inheritAgents(ctx context.Context, ws *live.Workspace) {
	ctx = caller.WithProgress(context.WithoutCancel(ctx), nil)
	w, _ := rt.Tenant(ws.Record().Tenant).handle(ws.Record(), nil)
	for _, from := range ws.Inherited {
		job := func(ctx context.Context, hosted *run.Hosted) (api.Run, error) {
			return w.goOn(ctx, ws, from, hosted)
		}
		go func() {
			var err error
			if from.Hosted {
				_, err = rt.agents.Start(ctx, w.key, from.Size, job)
			} else {
				err = rt.agents.RunUnseen(ctx, w.key, job)
			}
			from.Connect(io.Discard) // if nothing else has its output by now
			if err != nil && !ws.Leaving() {
				rt.manager.Logger.Warn("an agent's run failed", "workspace", w.key.ID, "error", err)
			}
		}()
	}
}

// goOn is [Workspace.Run] for an agent that an earlier owner started. That one has judged it
// already, so nothing here refuses it.
func (w *Workspace) goOn(
	ctx context.Context, ws *live.Workspace, from live.InheritedAgent, hosted *run.Hosted,
) (api.Run, error) {
	s, err := w.OpenSession(ctx, SessionOptions{Insist: true})
	if err != nil {
		return api.Run{}, err
	}
	agent := run.Agent{
		Profile: profile.Profile{Name: from.Profile}, Hosted: hosted, Tools: s.serveMCP, Teardown: from.Teardown,
		News: func() string { return s.describeChanges(ws) },
	}
	result, err := agent.GoOn(ctx, ws, from)
	_ = s.Close(context.WithoutCancel(ctx)) // it has nothing left to do
	if err != nil {
		return result, err
	}
	result.Diff = w.changes(ctx, result)
	return w.afterRun(ctx, result, cmp.Or(from.Teardown, api.TeardownKeep), hosted), nil
}
