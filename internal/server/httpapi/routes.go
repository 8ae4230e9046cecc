package httpapi

// routes lists every group of routes, each in the file of its name.
func (s *Server) routes() {
	s.lifecycleRoutes()
	s.readinessRoutes()
	s.spareRoutes()
	s.workRoutes()
	s.checkpointRoutes()
	s.sandboxRoutes()
	s.assignmentRoutes()
	s.fileRoutes()
	s.mcpRoutes()
	s.eventRoutes()
	s.sessionRoutes()
	s.processRoutes()
	s.runRoutes()
}
