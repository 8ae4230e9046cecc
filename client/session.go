package client

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

type (
	// SessionOptions configure a [Session].
	SessionOptions = sdk.SessionOptionsOf[*Session]
	// AgentType is a kind of child agent that runs in the caller's process.
	AgentType = sdk.AgentTypeOf[*Session]
)

// Tools describes the tools of the server's sessions.
func (c *Client) Tools(ctx context.Context, req api.ToolsRequest) (api.ToolList, error) {
	return ops.ListTools.Call(ctx, c.target, req)
}

// Session is one agent's use of a workspace. It is safe for concurrent use.
type Session struct {
	workspace *Workspace
	request   api.SessionRequest
	tools     atomic.Pointer[[]api.Tool]
	// link is nil for a session whose calls are each an HTTP request.
	link *link
	// A child's session has a handle on the socket that started it, and ends with that.
	handle duplex.Handle
	peer   *duplex.Peer
}

// OpenSession opens a session on the server, which judges, checkpoints and logs
// its calls. The options' tools and functions run in this process. Ask and allow
// rules need an operator's token. The context bounds the opening only.
//
// If the connection breaks, the calls under way fail with outcome_unknown and the
// session's children end. The next call connects again, and carries the session on.
func (w *Workspace) OpenSession(ctx context.Context, opts SessionOptions) (*Session, error) {
	l, err := newLink(w, opts)
	if err != nil {
		return nil, err
	}
	if _, err := l.connect(ctx); err != nil {
		_ = l.close(ctx) // it holds nothing yet
		return nil, err
	}
	w.c.sessions.Store(l, nil)
	return l.root, nil
}

// Session returns a handle on a session that has only the built-in tools, and
// holds no connection. The server opens it at its first call, and again after a
// restart. Any number of processes can share it.
func (w *Workspace) Session(req api.SessionRequest) *Session {
	return &Session{workspace: w, request: req}
}

// ID is the one that the options gave, or a random one.
func (s *Session) ID() string { return s.request.ID }

// Tools describes the session's tools, for a model. A handle from
// [Workspace.Session] asks the server once, and has none while that fails;
// [Client.Tools] says why.
func (s *Session) Tools() []api.Tool {
	if known := s.tools.Load(); known != nil {
		return slices.Clone(*known)
	}
	ctx, cancel := context.WithTimeout(context.Background(), serverWait)
	defer cancel()
	list, err := s.workspace.c.Tools(ctx, api.ToolsRequest{ReadOnly: s.request.ReadOnly})
	if err == nil {
		s.tools.Store(&list.Tools)
	}
	return slices.Clone(list.Tools)
}

// Call makes one tool call. A call that the tool or the gate refuses is a
// result for the model; an error means that the workspace cannot be used.
func (s *Session) Call(ctx context.Context, c api.ToolCall) (api.ToolResult, error) {
	if s.link == nil {
		return ops.CallTool.Call(ctx, s.workspace.target, api.SessionCall{SessionRequest: s.request, Call: c})
	}
	results, err := s.Batch(ctx, []api.ToolCall{c})
	if len(results) == 0 {
		return api.ToolResult{}, err
	}
	return results[0], err
}

// Batch makes the calls of one model turn; see [tool.Runner.Batch].
func (s *Session) Batch(ctx context.Context, calls []api.ToolCall) ([]api.ToolResult, error) {
	if s.link == nil {
		batch := api.SessionBatch{SessionRequest: s.request, Calls: calls}
		list, err := ops.CallTools.Call(ctx, s.workspace.target, batch)
		return list.Results, err
	}
	if s.link.closing.Load() {
		results := make([]api.ToolResult, len(calls))
		for i, call := range calls {
			results[i] = tool.Failure(errEnded())
			results[i].ID = call.ID
		}
		return results, nil
	}
	if ctx.Value(idempotencyKey{}) != nil {
		return nil, fault.New(fault.Unsupported, "a call on a session's socket cannot be replayed; nothing was done").
			WithHint("leave the idempotency key out, or make the call through Workspace.Session")
	}
	packed := make([]sessionwire.Call, len(calls))
	for i, call := range calls {
		packed[i] = sessionwire.Pack(call)
	}
	return request(ctx, s, sessionwire.Batch, packed)
}

// Recheck fails with stale_read when what an evidence tool saw has changed.
func (s *Session) Recheck(ctx context.Context, evidence api.Evidence) (err error) {
	if s.link == nil {
		req := api.SessionEvidence{SessionRequest: s.request, Evidence: evidence}
		_, err = ops.RecheckEvidence.Call(ctx, s.workspace.target, req)
	} else {
		_, err = request(ctx, s, sessionwire.Recheck, evidence)
	}
	return err
}

// Close cancels the session's calls and frees what it holds. Its background
// processes belong to the workspace, and go on. It is idempotent.
func (s *Session) Close(ctx context.Context) (err error) {
	switch {
	case s.link == nil:
		_, err = ops.CloseSession.Call(ctx, s.workspace.target, s.request)
	case s.peer == nil:
		err = s.link.close(ctx)
	default:
		err = closeOn(ctx, s.peer, s.handle)
	}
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
