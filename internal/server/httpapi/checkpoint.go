package httpapi

import "github.com/berth/berth"

func (s *Server) checkpointRoutes() {
	handle(s, route{"POST /checkpoints", agent, "takeCheckpoint", "Save the present"}, (*berth.Workspace).Checkpoint)
	handle(s, route{"GET /checkpoints", reader, "listCheckpoints", "List the timeline, oldest first"}, (*berth.Workspace).Log)
	handle(s, route{"POST /restore", agent, "restoreCheckpoint", "Go back to a checkpoint"}, (*berth.Workspace).Restore)
	handle(s, route{"POST /undo", agent, "undoStep", "Take back the last step"}, noRequest((*berth.Workspace).Undo))
}
