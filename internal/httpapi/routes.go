package httpapi

// routes lists every group of routes, each in the file of its name.
func (s *Server) routes() {
	s.lifecycleRoutes()
	s.eventRoutes()
	s.processRoutes()
}
