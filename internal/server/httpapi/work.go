package httpapi

import "github.com/berth/berth"

func (s *Server) workRoutes() {
	download(s, route{"GET /diff", reader, "diffWorkspace", "Compare two points of a workspace"}, (*berth.Workspace).Diff)
	// A tar or a bundle holds the whole repository, not only the work.
	download(s, route{"GET /export", agent, "exportWorkspace", "Stream the work as a patch, a bundle or a tar"}, (*berth.Workspace).Export)
	handle(s, route{"POST /merge", operator, "mergeWorkspace", "Merge all of the work"}, (*berth.Workspace).Merge)
	handle(s, route{"POST /push", operator, "pushWorkspace", "Push the workspace's branch"}, (*berth.Workspace).Push)
}
