package httpapi

import (
	"context"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// runRoutes are the operator's, because an agent that they start is handed the
// operator's logins.
func (s *Server) runRoutes() {
	socket(s, route{"GET /run", operator, "runAgent", "Run an agent, with its streams on a WebSocket"},
		func(w *berth.Workspace, ctx context.Context, req api.RunRequest, socket *httpwire.Socket) (run api.Run, err error) {
			_, err = converse(ctx, socket, req.Stdin, func(ctx context.Context, streams api.Streams) (api.Process, error) {
				run, err = w.Run(ctx, req, streams)
				return run.Process, err
			})
			return run, err
		})
	handle(s, route{"POST /race", operator, "raceAgents", "Run an agent in several forks, and keep the best"}, (*berth.Workspace).Race)
	handle(s, route{"GET /profiles/{name}", operator, "getProfile", "Describe what an agent gets of the operator's"}, (*berth.Runtime).Profile)
	handle(s, route{"POST /profiles/{name}", operator, "confirmProfile", "Agree to a profile"}, noResult((*berth.Runtime).ConfirmProfile))
	handle(s, route{"DELETE /profiles/{name}", operator, "revokeProfile", "Withdraw the agreement to a profile"}, noResult((*berth.Runtime).RevokeProfile))
}
