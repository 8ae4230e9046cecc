package httpapi

import "github.com/berth/berth"

func (s *Server) readinessRoutes() {
	handle(s, route{"POST /ready", agent, "proveWorkspace", "Prove a workspace ready again"}, (*berth.Workspace).Ready)
	handle(s, route{"POST /validate", agent, "validateWorkspace", "Run one round of the contract's validation"}, noRequest((*berth.Workspace).Validate))
	handle(s, route{"POST /trust", operator, "trust", "Look at, widen or withdraw what a repository is granted"}, (*berth.Runtime).Trust)
}
