package providertest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/store"
)

// workspace is what the library's and the client's have in common.
type workspace interface {
	Info(context.Context) (api.Workspace, error)
	Exec(context.Context, api.ExecRequest, api.Streams) (api.Process, error)
	Start(context.Context, api.ExecRequest) (api.Process, error)
	Processes(context.Context) (api.ProcessList, error)
	Checkpoint(context.Context, api.CheckpointRequest) (api.CheckpointResult, error)
	Undo(context.Context) (api.Restoration, error)
	Restore(context.Context, api.RestoreRequest) (api.Restoration, error)
	Diff(context.Context, api.DiffRequest, io.Writer) (api.Diff, error)
	Merge(context.Context, api.MergeRequest) (api.Merge, error)
	Stop(context.Context) error
	Remove(context.Context, api.RemoveRequest) (api.Removal, error)
	Revive(context.Context) error
}

type session interface {
	Call(context.Context, api.ToolCall) (api.ToolResult, error)
}

// frontEnd gives a job its workspace and session, through the library or a server.
type frontEnd func(j *job, rt *berth.Runtime, s store.Store, req api.CreateRequest)

func embedded(j *job, rt *berth.Runtime, _ store.Store, req api.CreateRequest) {
	ws := got(rt.Create(j.ctx, req))(j.t)
	j.workspace, j.session = ws, got(ws.OpenSession(j.ctx, berth.SessionOptions{}))(j.t)
}

func served(j *job, rt *berth.Runtime, s store.Store, req api.CreateRequest) {
	t, ctx := j.t, j.ctx
	repositories := access.Repositories{Store: s}
	must(t, repositories.Add(ctx, "default", access.Repository{Name: "shop", Path: req.Dir}))
	operator := access.Identity{Name: "suite", Tenant: "default", Role: ops.Operator}
	token := got(access.Tokens{Store: s}.Create(ctx, access.Token{Identity: operator}))(t)
	server := httpapi.New(httpapi.Options{Runtime: rt, Store: s, Remote: &httpapi.Remote{
		Repositories: repositories, Host: func(string) bool { return false }, Rate: 100_000, Env: gittest.Env(),
	}})
	web := httptest.NewServer(server)
	t.Cleanup(func() {
		web.Close()
		must(t, server.Close())
	})
	req.Dir = "shop"
	remote := got(client.New(client.Options{Server: web.URL, Token: token, Transport: &http.Transport{}}))(t)
	ws := got(remote.Create(ctx, req))(t)
	j.workspace, j.session = ws, ws.Session(api.SessionRequest{ID: "suite"})
}
