package providertest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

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

// frontEnd creates a workspace in a runtime, through the library or a server.
type frontEnd func(
	ctx context.Context, t *testing.T, rt *berth.Runtime, s store.Store, req api.CreateRequest,
) (workspace, session)

func embedded(
	ctx context.Context, t *testing.T, rt *berth.Runtime, _ store.Store, req api.CreateRequest,
) (workspace, session) {
	ws := got(rt.Create(ctx, req))(t)
	return ws, got(ws.OpenSession(ctx, berth.SessionOptions{}))(t)
}

func served(
	ctx context.Context, t *testing.T, rt *berth.Runtime, s store.Store, req api.CreateRequest,
) (workspace, session) {
	repositories := access.Repositories{Store: s}
	must(t, repositories.Add(ctx, "default", access.Repository{Name: "shop", Path: req.Dir}))
	token := got(access.Tokens{Store: s}.Create(ctx,
		access.Token{Identity: access.Identity{Name: "suite", Tenant: "default", Role: ops.Operator}}))(t)
	server := httpapi.New(httpapi.Options{Runtime: rt, Store: s, Remote: &httpapi.Remote{
		Repositories: repositories, Host: func(string) bool { return false }, Rate: 100_000, Env: gittest.Env(),
	}})
	web := httptest.NewServer(server)
	t.Cleanup(func() {
		web.Close()
		must(t, server.Close())
	})
	req.Dir = "shop"
	ws := got(got(client.New(client.Options{Server: web.URL, Token: token, Transport: &http.Transport{}}))(t).
		Create(ctx, req))(t)
	return ws, ws.Session(api.SessionRequest{ID: "suite"})
}
