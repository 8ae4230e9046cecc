package ui

import (
	"context"
	"net/http"
	"path/filepath"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
)

type none = httpwire.None

// actions start the jobs that change workspaces. Each takes the API's own request.
type actions struct {
	operations
	mux  *http.ServeMux
	jobs *jobs
}

func (o operations) addActions(mux *http.ServeMux, js *jobs) {
	a := actions{o, mux, js}
	action(a, "ready", (*client.Workspace).Ready)
	action(a, "restore", (*client.Workspace).Restore)
	action(a, "sync", (*client.Workspace).Sync)
	action(a, "validate", func(ws *client.Workspace, ctx context.Context, _ none) (api.Readiness, error) {
		return ws.Validate(ctx)
	})
	action(a, "merge", (*client.Workspace).Merge)
	action(a, "unmerge", (*client.Workspace).Unmerge)
	action(a, "push", (*client.Workspace).Push)
	action(a, "stop", bare((*client.Workspace).Stop))
	action(a, "remove", (*client.Workspace).Remove)
	action(a, "revive", bare((*client.Workspace).Revive))
	handle(mux, "POST /api/queue", a.queue)
	handle(mux, "POST /api/workspaces/{id}/merge/preview",
		on(o, func(r *http.Request, ws *client.Workspace) (api.Merge, error) {
			return ws.Merge(r.Context(), api.MergeRequest{DryRun: true})
		}))

	handle(mux, "POST /api/workspaces/{id}/url", on(o, func(r *http.Request, ws *client.Workspace) (api.URL, error) {
		req, err := body[api.URLRequest](r)
		if err != nil {
			return api.URL{}, err
		}
		return ws.URL(r.Context(), req)
	}))

	handle(mux, "GET /api/jobs", js.list)
	handle(mux, "POST /api/jobs/{job}/cancel", js.cancel)
	handle(mux, "POST /api/jobs/{job}/dismiss", js.dismiss)
}

func action[In, Out any](a actions, name string, do func(*client.Workspace, context.Context, In) (Out, error)) {
	begin := func(r *http.Request, ws *client.Workspace) (job, error) {
		req, err := body[In](r)
		if err != nil {
			return job{}, err
		}
		return start(a.jobs, name, []*client.Workspace{ws}, func(ctx context.Context) (Out, error) {
			return do(ws, ctx, req)
		})
	}
	handle(a.mux, "POST /api/workspaces/{id}/"+name, on(a.operations, begin))
}

// bare fits a method that has neither request nor result to [action].
func bare(
	do func(*client.Workspace, context.Context) error,
) func(*client.Workspace, context.Context, none) (none, error) {
	return func(ws *client.Workspace, ctx context.Context, _ none) (none, error) { return none{}, do(ws, ctx) }
}

// queue takes ids for the request's Names, and finds its Dir.
func (a actions) queue(r *http.Request) (job, error) {
	req, err := body[api.MergeQueueRequest](r)
	if err != nil {
		return job{}, err
	}
	var all []*client.Workspace
	for _, id := range req.Names {
		ws, err := a.Get(r.Context(), id)
		if err != nil {
			return job{}, err
		}
		all = append(all, ws)
	}
	if len(all) == 0 || len(all[0].Seen().Repos) == 0 {
		return job{}, fault.New(fault.Invalid, "a queue needs a workspace that has a repository")
	}
	req.Dir = all[0].Seen().Repos[0].Root
	// A server knows a repository that it has cloned only by its name, which is the clone's.
	if _, err := a.Find(r.Context(), req.Dir, all[0].ID()); fault.Is(err, fault.NotFound) {
		req.Dir = filepath.Base(req.Dir)
	}
	return start(a.jobs, "queue", all, func(ctx context.Context) (api.MergeQueue, error) {
		return a.MergeQueue(ctx, req)
	})
}
