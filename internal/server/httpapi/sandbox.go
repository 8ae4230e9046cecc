package httpapi

import "github.com/berth/berth"

func (s *Server) sandboxRoutes() {
	handle(s, route{"POST /doctor", operator, "doctor", "Try the local sandbox and report what it enforces"}, (*berth.Runtime).Doctor)
	handle(s, route{"POST /forwards", operator, "forwardPort", "Make a port reachable on the server's localhost"}, (*berth.Workspace).Forward)
}
