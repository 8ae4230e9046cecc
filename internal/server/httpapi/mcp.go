package httpapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/store"
)

// mcpQuery is what berth mcp takes as arguments.
type mcpQuery struct {
	Repo      string `json:"repo"`
	Workspace string `json:"workspace"`
	Session   string `json:"session"`
	ReadOnly  bool   `json:"read_only"`
	Insist    bool   `json:"insist"`
}

func (s *Server) mcpHandler() http.HandlerFunc {
	serve := mcp.Handler(s.mcpBackend)
	return func(w http.ResponseWriter, r *http.Request) {
		r.Host = "localhost" // authenticate has judged the real one, and the SDK knows only this
		serve.ServeHTTP(w, r)
	}
}

func (s *Server) mcpBackend(r *http.Request) (mcp.Backend, error) {
	who := callerOf(r.Context())
	if !who.Role.Covers(ops.Agent) {
		return mcp.Backend{}, tooWeak(who, "MCP", ops.Agent)
	}
	var q mcpQuery
	if err := httpwire.DecodeParams(r.URL.Query(), &q); err != nil {
		return mcp.Backend{}, err
	}
	if q.Repo == "" {
		return mcp.Backend{}, fault.New(fault.Invalid, "the URL names no repository").
			WithHint("add ?repo=NAME, and &workspace=NAME to bind the tools to one workspace")
	}
	c := mcpCaller{s, r}
	listing := api.ToolsRequest{ReadOnly: q.ReadOnly}
	list, err := direct(r.Context(), c, ops.ListTools, workspaceRef{}, listing, (*berth.Runtime).Tools)
	if err != nil {
		return mcp.Backend{}, err
	}
	session := cmp.Or(q.Session, fmt.Sprintf("mcp-%.8x", sha256.Sum256([]byte(who.Name))))
	repository := &mcp.Repository{
		Workspaces: c,
		Template:   api.CreateRequest{Dir: q.Repo, Name: q.Workspace},
		Session:    api.SessionRequest{ID: session, ReadOnly: q.ReadOnly, Insist: q.Insist},
	}
	backend, err := repository.Backend(list.Tools)
	if who.Role.Covers(ops.AnswerApproval.Role) {
		backend.Approver = c
	}
	return backend, err
}

// mcpCaller acts for the token and the environment of an MCP request.
type mcpCaller struct {
	server  *Server
	request *http.Request
}

func (c mcpCaller) List(ctx context.Context, req api.ListRequest) (api.WorkspaceList, error) {
	return direct(ctx, c, ops.ListWorkspaces, workspaceRef{}, req, (*berth.Runtime).List)
}

func (c mcpCaller) Find(ctx context.Context, dir, name string) (api.Workspace, error) {
	ref := workspaceRef{dir: dir, name: name}
	return direct(ctx, c, ops.GetWorkspace, ref, none{}, noRequest((*berth.Workspace).Info))
}

func (c mcpCaller) Create(ctx context.Context, req api.CreateRequest) (api.Workspace, error) {
	return direct(ctx, c, ops.CreateWorkspace, workspaceRef{}, req, described((*berth.Runtime).Create))
}

func (c mcpCaller) Call(ctx context.Context, workspace string, call api.SessionCall) (api.ToolResult, error) {
	return direct(ctx, c, ops.CallTool, workspaceRef{id: workspace}, call, contextFirst(c.server.sessions.Call))
}

func (c mcpCaller) Answer(ctx context.Context, req api.AnswerRequest) (api.Approval, error) {
	return direct(ctx, c, ops.AnswerApproval, workspaceRef{}, req, (*berth.Runtime).Answer)
}

// direct performs an operation as its route would, so that roles, registered
// repositories and forwarding hold for MCP too. It may outlast the MCP request,
// as making a workspace does, but not the server.
func direct[T target, In, Out any](
	ctx context.Context, c mcpCaller, op ops.Unary[In, Out], ref workspaceRef, in In, f handler[T, In, Out],
) (out Out, err error) {
	s := c.server
	s.running.Add(1)
	defer s.running.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()

	x := &exchange{Server: s, op: &operation{Op: ops.Op(op)}, request: c.request, ref: ref}
	x.caller = callerOf(c.request.Context())
	var ownerErr error
	x.askOwner = func(workspace store.Key) (answered bool) {
		answered, ownerErr = s.Remote.Fleet.Call(ctx, c.request, workspace,
			func(ctx context.Context, to ops.Locator) error {
				out, err = op.Call(ctx, to, in)
				return err
			})
		return answered
	}
	err = x.perform(ctx, func(ctx context.Context) error {
		ctx, on, err := resolve[T](ctx, x)
		if err != nil {
			return err
		}
		admitted := in // another replica gets the request as it came
		if err := x.admitRequest(ctx, &admitted); err != nil {
			return err
		}
		out, err = f(on, ctx, admitted)
		return err
	})
	if errors.Is(err, errForwarded) {
		err = ownerErr
	}
	return out, err
}
