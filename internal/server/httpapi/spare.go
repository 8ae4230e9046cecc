package httpapi

import "github.com/berth/berth"

func (s *Server) spareRoutes() {
	handle(s, route{"POST /warm", operator, "warmSpares", "Prepare trees for new workspaces to claim"}, (*berth.Runtime).Warm)
}
