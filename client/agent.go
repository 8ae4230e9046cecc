package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// StartAgent is [Workspace.Run] in the background, on a terminal of the agent's own.
func (w *Workspace) StartAgent(ctx context.Context, req api.RunRequest) (api.Process, error) {
	return ops.StartAgent.Call(ctx, w.target, req)
}

// AttachAgent draws a detachable agent's screen on a terminal, and connects the two until
// its run is over. If the context ends or the connection breaks, the agent goes on.
func (w *Workspace) AttachAgent(
	ctx context.Context, req api.AttachRequest, streams api.Streams,
) (run api.Run, err error) {
	err = converse(ctx, ops.AttachAgent, w, req, streams, &run.Process, &run)
	return run, err
}

// SendToAgent types text and Enter on a detachable agent's terminal.
func (w *Workspace) SendToAgent(ctx context.Context, req api.SendRequest) error {
	_, err := ops.SendToAgent.Call(ctx, w.target, req)
	return err
}

// AgentScreen returns the text on a detachable agent's terminal, also after it has exited.
func (w *Workspace) AgentScreen(ctx context.Context, req api.AgentRequest) (api.Screen, error) {
	return ops.ReadAgentScreen.Call(ctx, w.target, req)
}

// WaitForAgent waits while the workspace's agent is working.
func (w *Workspace) WaitForAgent(ctx context.Context) (api.Agent, error) {
	return ops.WaitForAgent.Call(ctx, w.target, none{})
}
