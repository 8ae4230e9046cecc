package berth

import (
	"cmp"
	"context"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/run"
)

// agentPoll is how often a wait reads the record, which another process may be the one to write.
const agentPoll = 200 * time.Millisecond

// StartAgent is [Workspace.Run] in the background, on a terminal of the agent's own. It
// returns once the agent has started. That runs until it exits or is killed, the
// workspace is stopped, or the runtime is closed; its teardown follows each of these.
func (w *Workspace) StartAgent(ctx context.Context, req api.RunRequest) (api.Process, error) {
	return w.rt.agents.Start(ctx, w.key, *cmp.Or(req.Terminal, &api.TerminalSize{}), w.hostedRun(req))
}

func (w *Workspace) hostedRun(req api.RunRequest) run.Job {
	return func(ctx context.Context, hosted *run.Hosted) (api.Run, error) {
		return w.runAndTearDown(ctx, req, api.Streams{}, hosted)
	}
}

// AttachAgent draws a detachable agent's screen on a terminal, and connects the two
// until its run is over. If the context ends first, the agent goes on. Several
// terminals can be attached: the agent has the size of the one that was used last.
func (w *Workspace) AttachAgent(ctx context.Context, req api.AttachRequest, streams api.Streams) (api.Run, error) {
	hosted, err := w.hostedAgent(ctx, req.Handle)
	if err != nil {
		return api.Run{}, err
	}
	return hosted.Attach(ctx, req.Terminal, streams)
}

// SendToAgent types text and Enter on a detachable agent's terminal. The agent then
// counts as working, so a [Workspace.WaitForAgent] that follows waits for its response.
func (w *Workspace) SendToAgent(ctx context.Context, req api.SendRequest) error {
	hosted, err := w.hostedAgent(ctx, req.Handle)
	if err != nil {
		return err
	}
	return hosted.Send(ctx, req)
}

// AgentScreen returns the text on a detachable agent's terminal, also after it has exited.
func (w *Workspace) AgentScreen(ctx context.Context, req api.AgentRequest) (api.Screen, error) {
	hosted, err := w.rt.agents.Find(w.key, req.Handle)
	if err != nil {
		return api.Screen{}, err
	} else if hosted != nil {
		return hosted.Screen(), nil
	}
	agent, err := w.settledAgent(ctx)
	if err != nil {
		return api.Screen{}, err
	}
	screen, found, err := run.LastScreen(ctx, w.rt.manager.Store, w.key, cmp.Or(req.Handle, agent.Handle))
	if err == nil && !found {
		err = w.unreachable(agent, req.Handle)
	}
	return screen, err
}

// WaitForAgent waits while the workspace's agent is working. For one that has exited it
// also waits for the teardown. It fails with not_found if none has ever run there.
func (w *Workspace) WaitForAgent(ctx context.Context) (api.Agent, error) {
	for {
		agent, err := w.settledAgent(ctx)
		if err != nil || agent.State != api.AgentWorking {
			return agent, err
		}
		select {
		case <-ctx.Done():
			return agent, context.Cause(ctx)
		case <-time.After(agentPoll):
		}
	}
}

// settledAgent returns the workspace's agent, but not in the midst of its end.
func (w *Workspace) settledAgent(ctx context.Context) (api.Agent, error) {
	info, err := w.Info(ctx)
	if err != nil {
		return api.Agent{}, err
	}
	if info.Agent == nil {
		return api.Agent{}, fault.New(fault.NotFound, "no agent has run in %s", w.name).
			WithHint("start one: berth run %s --detach -- AGENT", w.name)
	}
	if info.Agent.State != api.AgentExited {
		return *info.Agent, nil
	}
	waited, err := w.rt.agents.Settle(ctx, w.key, info.Agent.Handle)
	if waited && err == nil {
		return w.settledAgent(ctx)
	}
	return *info.Agent, err
}

func (w *Workspace) hostedAgent(ctx context.Context, handle string) (*run.Hosted, error) {
	hosted, err := w.rt.agents.Find(w.key, handle)
	if err != nil || hosted != nil {
		return hosted, err
	}
	agent, err := w.settledAgent(ctx)
	if err != nil {
		return nil, err
	}
	return nil, w.unreachable(agent, handle)
}

// unreachable explains why the terminal of an agent is not to be had here.
func (w *Workspace) unreachable(agent api.Agent, handle string) error {
	switch exited := agent.State == api.AgentExited; {
	case handle != "" && handle != agent.Handle:
		return fault.New(fault.NotFound, "%s has no agent %.40q on a terminal of its own", w.name, handle).
			WithHint("berth ps %s lists what runs", w.name)
	case !agent.Detachable:
		return fault.New(fault.NotFound, "the agent of %s was run without a terminal of its own", w.name).
			WithHint("for its output: berth logs %s %s", w.name, agent.Handle)
	case exited && agent.ExitCode == nil:
		return fault.New(fault.NotFound, "the agent of %s was lost with its sandbox", w.name).
			WithHint("start it again: berth run %s -- %s", w.name, agent.Program)
	case exited:
		return fault.New(fault.NotFound, "the agent of %s has exited with code %d", w.name, *agent.ExitCode).
			WithHint("its last screen: berth logs %s\nstart it again: berth run %[1]s -- %s", w.name, agent.Program)
	}
	return fault.New(fault.Busy, "the agent of %s runs in another berth process", w.name).
		WithHint("reach it through that one")
}
