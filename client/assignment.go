package client

import (
	"context"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

// Assignment is one epoch of a session that a scheduler has given to a worker.
// Its life is Bind, PrepareExecution, Apply until finalized, the agent's calls,
// and Release. Once the epoch is released or taken over, every method fails with
// assignment_stale.
type Assignment struct {
	c     *Client
	claim api.Assignment
	// bound is the workspace, whose secrets travel with each request.
	bound atomic.Pointer[Workspace]
}

// Assignment returns a handle without asking the server.
func (c *Client) Assignment(claim api.Assignment) *Assignment { return &Assignment{c: c, claim: claim} }

func (a *Assignment) target(ctx context.Context) (ops.Target, error) {
	to, err := a.c.target(ctx)
	to.Subject = a.claim.Session
	to.Header.Set(httpwire.AssignmentHeader, a.claim.ID)
	to.Header.Set(httpwire.EpochHeader, strconv.FormatInt(a.claim.Epoch, 10))
	if w := a.bound.Load(); w != nil {
		w.addSecrets(ctx, to)
	}
	return to, err
}

// Bind binds the session to a workspace, or takes it over from a lower epoch.
// Repeating it is harmless.
func (a *Assignment) Bind(ctx context.Context, req api.BindRequest) (api.Binding, error) {
	binding, err := ops.BindSession.Call(ctx, a.target, req)
	if err != nil || a.c.local || req.Workspace == "" {
		return binding, err
	}
	w, err := a.c.Get(ctx, req.Workspace)
	a.bound.Store(w)
	return binding, err
}

// Release ends the epoch, and returns once its work has stopped and the
// workspace's owner is closed. After cleanup_unconfirmed, repeat it.
func (a *Assignment) Release(ctx context.Context) (api.Binding, error) {
	return a.End(ctx, api.EndRequest{})
}

// End is [Assignment.Release] with a choice of what becomes of the workspace. To
// destroy it takes the operator role. The binding says what was done.
func (a *Assignment) End(ctx context.Context, req api.EndRequest) (api.Binding, error) {
	return ops.ReleaseSession.Call(ctx, a.target, req)
}

// Capabilities says what the session's owner can do: nothing, if it has none.
func (a *Assignment) Capabilities(ctx context.Context) (api.Capabilities, error) {
	return ops.GetSessionCapabilities.Call(ctx, a.target, none{})
}

// PrepareExecution makes the workspace ready for this epoch's run. The methods
// below need it, and fail with not_ready if the server has restarted since.
func (a *Assignment) PrepareExecution(ctx context.Context, req api.ExecutionRequest) (api.Execution, error) {
	return ops.PrepareExecution.Call(ctx, a.target, req)
}

// Apply adds files, skills and variables to the execution, runs set-up, or finalizes it.
func (a *Assignment) Apply(ctx context.Context, p api.Preparation) (api.Execution, error) {
	return ops.ApplyPreparation.Call(ctx, a.target, p)
}

// Tools lists the tools of a finalized execution.
func (a *Assignment) Tools(ctx context.Context) (api.ToolList, error) {
	return ops.ListExecutionTools.Call(ctx, a.target, none{})
}

// Call calls one of them.
func (a *Assignment) Call(ctx context.Context, req api.ToolCall) (api.ToolResult, error) {
	return ops.CallExecutionTool.Call(ctx, a.target, req)
}

// Export is [Workspace.Export].
func (a *Assignment) Export(ctx context.Context, req api.ExportRequest, out io.Writer) (api.Export, error) {
	return ops.ExportExecution.Call(ctx, a.target, req, out)
}
