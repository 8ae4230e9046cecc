package client

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/ops"
)

// Tools describes the tools of the server's sessions.
func (c *Client) Tools(ctx context.Context, req api.ToolsRequest) (api.ToolList, error) {
	return ops.ListTools.Call(ctx, c.target, req)
}

// Session is one agent's use of a workspace. It is safe for concurrent use.
type Session struct {
	workspace *Workspace
	request   api.SessionRequest
}

// Session returns a handle without asking the server, which opens the session
// at its first call, and again after a restart.
func (w *Workspace) Session(req api.SessionRequest) *Session { return &Session{w, req} }

// Call makes one tool call. A call that the tool or the gate refuses is a
// result for the model; an error means that the workspace cannot be used.
func (s *Session) Call(ctx context.Context, c api.ToolCall) (api.ToolResult, error) {
	return ops.CallTool.Call(ctx, s.workspace.target, api.SessionCall{SessionRequest: s.request, Call: c})
}

// Close cancels the session's calls and frees what it holds. Its background
// processes belong to the workspace, and go on.
func (s *Session) Close(ctx context.Context) error {
	_, err := ops.CloseSession.Call(ctx, s.workspace.target, s.request)
	return err
}

// Approvals lists the questions that wait for a person, and the saved rules.
func (c *Client) Approvals(ctx context.Context) (api.ApprovalList, error) {
	return ops.ListApprovals.Call(ctx, c.target, none{})
}

// Answer answers a question. Repeating the call that raised it then gets the
// answer.
func (c *Client) Answer(ctx context.Context, req api.AnswerRequest) (api.Approval, error) {
	return ops.AnswerApproval.Call(ctx, c.target, req)
}
