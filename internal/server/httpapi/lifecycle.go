package httpapi

import (
	"context"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
)

// describe is the pattern of a workspace's own path.
const describe = "GET "

func (s *Server) lifecycleRoutes() {
	handle(s, route{"POST /workspaces", agent, "createWorkspace", "Make a workspace and prove it ready"}, described((*berth.Runtime).Create))
	handle(s, route{"POST /adoptions", operator, "adoptWorkspace", "Take an existing worktree into care"}, described((*berth.Runtime).Adopt))
	handle(s, route{"GET /workspaces", reader, "listWorkspaces", "List a page of workspaces"}, (*berth.Runtime).List)
	handle(s, route{"POST /gc", operator, "collectGarbage", "Finish interrupted work and free storage"}, noRequest((*berth.Runtime).GC))

	handle(s, route{describe, reader, "getWorkspace", "Describe a workspace"}, noRequest((*berth.Workspace).Info))
	handle(s, route{"POST /verify", agent, "verifyWorkspace", "Check a workspace against its record"}, noResult((*berth.Workspace).Verify))
	handle(s, route{"POST /fork", agent, "forkWorkspace", "Make an independent copy"}, described((*berth.Workspace).Fork))
	handle(s, route{"POST /stop", agent, "stopWorkspace", "End the processes and the sandbox"}, bare((*berth.Workspace).Stop))
	handle(s, route{"POST /remove", operator, "removeWorkspace", "Save the work and remove the trees"}, (*berth.Workspace).Remove)
	handle(s, route{"POST /revive", operator, "reviveWorkspace", "Bring a removed workspace back"}, bare((*berth.Workspace).Revive))
	handle(s, route{"DELETE ", operator, "forgetWorkspace", "Delete the record and the saved work"}, noResult((*berth.Workspace).Forget))
	handle(s, route{"POST /artifacts", agent, "attachArtifacts", "Record references to what the work produced"},
		noResult(func(w *berth.Workspace, ctx context.Context, artifacts []api.Artifact) error {
			return w.Attach(ctx, artifacts...)
		}))
}

// described answers with the description of the workspace that f returns.
func described[T target, In any](f func(T, context.Context, In) (*berth.Workspace, error)) func(T, context.Context, In) (api.Workspace, error) {
	return func(on T, ctx context.Context, in In) (api.Workspace, error) {
		w, err := f(on, ctx, in)
		if err != nil {
			return api.Workspace{}, err
		}
		return w.Info(ctx)
	}
}
