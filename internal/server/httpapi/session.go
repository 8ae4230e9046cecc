package httpapi

import (
	"context"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/server/router"
)

func (s *Server) sessionRoutes() {
	table := &router.Lasting{}
	s.closers = append(s.closers, table.Close)

	handle(s, route{"GET /tools", reader, "listTools", "Describe the tools that a session has"}, (*berth.Runtime).Tools)
	handle(s, route{"POST /sessions/{id}/calls", agent, "callTool", "Call a tool, opening the session if need be"},
		func(w *berth.Workspace, ctx context.Context, call api.SessionCall) (api.ToolResult, error) {
			return table.Call(ctx, w, call)
		})
	handle(s, route{"DELETE /sessions/{id}", agent, "closeSession", "Close a session"},
		noResult(func(w *berth.Workspace, ctx context.Context, request api.SessionRequest) error {
			return table.End(ctx, w, request)
		}))

	handle(s, route{"GET /approvals", reader, "listApprovals", "List the open questions and the saved rules"}, noRequest((*berth.Runtime).Approvals))
	handle(s, route{"POST /approvals/{id}", operator, "answerApproval", "Answer a question, or withdraw a saved rule"}, (*berth.Runtime).Answer)
}
