package httpapi

import "github.com/berth/berth"

func (s *Server) fileRoutes() {
	handle(s, route{"GET /capabilities", reader, "getCapabilities", "Say what a workspace's owner can do"}, noRequest((*berth.Workspace).Capabilities))
	handle(s, route{"GET /files", reader, "listFiles", "List a directory"}, (*berth.Workspace).ListFiles)
	// Not for readers: the files include what was carried in, such as .env.
	download(s, route{"GET /file", agent, "readFile", "Stream a file"}, (*berth.Workspace).ReadFile)
	upload(s, route{"PUT /file", agent, "writeFile", "Write a file, once its size and digest are verified"}, (*berth.Workspace).WriteFile)
}
