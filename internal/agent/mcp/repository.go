package mcp

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/state/record"
)

// Clients give up after a minute. A call may still run a command for 40 seconds
// after it has waited for its workspace.
const (
	openPatience   = 12 * time.Second
	createPatience = 40 * time.Second
)

// Workspaces are the operations that a [Repository] needs.
type Workspaces interface {
	List(ctx context.Context, req api.ListRequest) (api.WorkspaceList, error)
	Find(ctx context.Context, dir, name string) (api.Workspace, error)
	Create(ctx context.Context, req api.CreateRequest) (api.Workspace, error)
	// Call takes the id of a workspace that Find or Create has returned.
	Call(ctx context.Context, workspace string, call api.SessionCall) (api.ToolResult, error)
}

// Repository serves the workspaces of one repository.
type Repository struct {
	Workspaces Workspaces
	// Template says where the repository is and how workspaces are made. Its
	// Name, if set, binds every tool to that workspace, which is made if need
	// be; otherwise each call names its own.
	Template api.CreateRequest
	// Session is the session that calls belong to, in each workspace.
	Session api.SessionRequest

	mu     sync.Mutex
	opened map[string]*opening
}

// opening is a workspace that is being found or made. It goes on when the call
// that began it gives up, so that repeating the call picks it up.
type opening struct {
	done      chan struct{}
	workspace api.Workspace
	err       error
	// status is the last message of its progress.
	status atomic.Pointer[string]
}

// Backend offers a session's tools. It does not look at the repository, so that
// a client that starts berth in the wrong directory is told why by its first call.
func (r *Repository) Backend(tools []api.Tool) (Backend, error) {
	if r.Template.Name == "" {
		return r.unbound(tools)
	}
	return Backend{Tools: tools, Session: r}, nil
}

// Begin starts making the bound workspace, if there is one, without waiting.
func (r *Repository) Begin(ctx context.Context) {
	if r.Template.Name != "" {
		r.begin(ctx, r.Template, !r.Session.ReadOnly)
	}
}

// Call implements [Session] for the bound workspace.
func (r *Repository) Call(ctx context.Context, call api.ToolCall) (api.ToolResult, error) {
	return r.call(ctx, r.Template, !r.Session.ReadOnly, call)
}

// call looks a name up again when its workspace has gone, since it may by now
// belong to another. It never makes anew one that the user has removed.
func (r *Repository) call(
	ctx context.Context, request api.CreateRequest, create bool, call api.ToolCall,
) (api.ToolResult, error) {
	for again := false; ; again = true {
		o := r.begin(ctx, request, create && !again)
		w, err := o.await(ctx, request.Name, openPatience)
		if err != nil {
			return api.ToolResult{}, err
		}
		result, err := r.Workspaces.Call(ctx, w.ID, api.SessionCall{SessionRequest: r.Session, Call: call})
		if again || !fault.Is(err, fault.NotFound) {
			return result, err
		}
		r.drop(request.Name, o)
	}
}

func (r *Repository) begin(ctx context.Context, request api.CreateRequest, create bool) *opening {
	r.mu.Lock()
	defer r.mu.Unlock()
	if o := r.opened[request.Name]; o != nil {
		return o
	}
	if r.opened == nil {
		r.opened = map[string]*opening{}
	}
	o := &opening{done: make(chan struct{})}
	r.opened[request.Name] = o
	o.status.Store(new(""))
	ctx = caller.WithProgress(context.WithoutCancel(ctx), func(p api.Progress) { o.status.Store(&p.Message) })
	go func() {
		defer close(o.done)
		o.workspace, o.err = r.open(ctx, request, create)
		if o.err != nil {
			r.drop(request.Name, o)
		}
	}()
	return o
}

func (r *Repository) drop(name string, o *opening) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.opened[name] == o {
		delete(r.opened, name)
	}
}

func (r *Repository) open(ctx context.Context, request api.CreateRequest, create bool) (api.Workspace, error) {
	if err := record.CheckName(request.Name); err != nil {
		return api.Workspace{}, err
	}
	w, err := r.Workspaces.Find(ctx, request.Dir, request.Name)
	absent := fault.Is(err, fault.NotFound) || err == nil && (w.State == api.Closed || w.State == api.Provisioning)
	if create && (absent || err == nil && request.From != "") {
		w, err = r.Workspaces.Create(ctx, request)
	}
	return w, r.explain(ctx, err)
}

// explain adds what to do when the fault is the server's directory.
func (r *Repository) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	_, listErr := r.Workspaces.List(ctx, api.ListRequest{Dir: r.Template.Dir, Limit: 1})
	if listErr == nil || listErr.Error() != err.Error() {
		return err
	}
	known := fault.From(err)
	return known.WithHint("%s\nthe MCP server was started in %s; the user can name the repository in its command: "+
		"berth -C REPOSITORY mcp", known.Hint, r.Template.Dir)
}

func (o *opening) await(ctx context.Context, name string, patience time.Duration) (api.Workspace, error) {
	for end := time.Now().Add(patience); ; {
		select {
		case <-o.done:
			return o.workspace, o.err
		case <-ctx.Done():
			return api.Workspace{}, ctx.Err()
		case <-time.After(time.Second):
		}
		status := *o.status.Load()
		if time.Now().After(end) {
			return api.Workspace{}, fault.New(fault.Busy, "%s is still being prepared (%s); nothing was run",
				name, status).WithHint("repeat the call; the preparation goes on meanwhile")
		}
		caller.Status(ctx, "preparing %s: %s", name, status)
	}
}

// Wait returns once the workspaces that are being made are there, or the context ends.
func (r *Repository) Wait(ctx context.Context) {
	r.mu.Lock()
	opened := maps.Clone(r.opened)
	r.mu.Unlock()
	for _, o := range opened {
		select {
		case <-o.done:
		case <-ctx.Done():
		}
	}
}
