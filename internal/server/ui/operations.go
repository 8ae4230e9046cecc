package ui

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
)

const (
	// mostBody is how many bytes the page may send in one request.
	mostBody = 1 << 20
	// recentSteps is how many steps a workspace's card draws.
	recentSteps = 24
	// A request for changes waits this long for the first, and then gathers
	// those that follow it closely.
	changeWait   = 3 * time.Second
	changeGather = 200 * time.Millisecond
)

// operations are all that the page's token can do. Each makes calls that the
// CLI makes too.
type operations struct {
	*client.Client
	// These are as in [Options].
	dir    string
	remote bool
}

func (o operations) addTo(mux *http.ServeMux) {
	o.addReview(mux)
	handle(mux, "GET /api/overview", o.overview)
	handle(mux, "GET /api/role", o.role)
	handle(mux, "GET /api/statuses", o.statuses)
	handle(mux, "GET /api/removed", o.removed)
	handle(mux, "GET /api/changes", o.changes)
	handle(mux, "POST /api/approvals/{id}/{answer}", func(r *http.Request) (api.Approval, error) {
		return o.Answer(r.Context(), api.AnswerRequest{ID: r.PathValue("id"), Answer: r.PathValue("answer")})
	})
	handle(mux, "GET /api/workspaces/{id}", on(o, summarize))
	handle(mux, "GET /api/workspaces/{id}/steps",
		on(o, func(r *http.Request, ws *client.Workspace) (api.CheckpointList, error) {
			return ws.Log(r.Context(), api.LogRequest{Limit: int(number(r, "limit"))})
		}))
	handle(mux, "GET /api/workspaces/{id}/diff", on(o, o.compare))
	handle(mux, "GET /api/workspaces/{id}/processes/{handle}",
		on(o, func(r *http.Request, ws *client.Workspace) (api.Output, error) {
			return ws.Output(r.Context(), api.OutputRequest{
				Handle: r.PathValue("handle"), Cursor: number(r, "cursor"), WaitMS: changeWait.Milliseconds(),
			})
		}))
	handle(mux, "GET /api/workspaces/{id}/network", o.traffic)
	handle(mux, "GET /api/workspaces/{id}/present", on(o, o.measurePresent))
}

func handle[Out any](mux *http.ServeMux, pattern string, f func(*http.Request) (Out, error)) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if out, err := f(r); err != nil {
			httpwire.Fail(w, err)
		} else {
			httpwire.Reply(w, out)
		}
	})
}

// on gives f the workspace that the path names.
func on[Out any](o operations, f func(*http.Request, *client.Workspace) (Out, error)) func(*http.Request) (Out, error) {
	return func(r *http.Request) (out Out, _ error) {
		ws, err := o.Get(r.Context(), r.PathValue("id"))
		if err != nil {
			return out, err
		}
		return f(r, ws)
	}
}

// body reads a request's JSON.
func body[In any](r *http.Request) (in In, _ error) {
	err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, mostBody)).Decode(&in)
	if err != nil {
		return in, fault.New(fault.Invalid, "the request cannot be read: %w", err)
	}
	return in, nil
}

// number reads a parameter whose default is zero.
func number(r *http.Request, name string) int64 {
	n, _ := strconv.ParseInt(r.URL.Query().Get(name), 10, 64)
	return n
}

type overview struct {
	Workspaces []api.Workspace `json:"workspaces"`
	Approvals  []api.Approval  `json:"approvals"`
}

// overview looks at no files, so it is quick unless the server hangs.
func (o operations) overview(r *http.Request) (overview, error) {
	workspaces, err := o.listAll(r.Context(), api.ListRequest{})
	if err != nil {
		return overview{}, err
	}
	if o.remote { // its localhost is not the browser's, so the page offers previews instead
		for _, w := range workspaces {
			for i := range w.Services {
				w.Services[i].URL, w.Services[i].Address = "", ""
			}
		}
	}
	open, err := o.Approvals(r.Context())
	return overview{Workspaces: workspaces, Approvals: open.Approvals}, err
}

// status is how a workspace's work stands, or why that is not known.
type status struct {
	*api.Status
	Error string `json:"status_error,omitempty"`
}

// statuses are by id. They may have to wait for a workspace that is at other work.
func (o operations) statuses(r *http.Request) (map[string]status, error) {
	workspaces, err := o.listAll(r.Context(), api.ListRequest{Status: true})
	byID := map[string]status{}
	for _, w := range workspaces {
		byID[w.ID] = status{Status: w.Status, Error: w.StatusError}
	}
	return byID, err
}

func (o operations) removed(r *http.Request) ([]api.Workspace, error) {
	workspaces, err := o.listAll(r.Context(), api.ListRequest{Closed: true})
	return slices.DeleteFunc(workspaces, func(w api.Workspace) bool { return w.State != api.Closed }), err
}

func (o operations) listAll(ctx context.Context, req api.ListRequest) ([]api.Workspace, error) {
	all := []api.Workspace{}
	req.Limit = 1000
	for more := true; more; more = req.Cursor != "" {
		list, err := o.List(ctx, req)
		if err != nil {
			return nil, err
		}
		all, req.Cursor = append(all, list.Workspaces...), list.NextCursor
	}
	return all, nil
}

// role says what the page may offer. The server is the one that enforces it.
func (o operations) role(r *http.Request) (string, error) {
	who, err := o.Identity(r.Context())
	if fault.Is(err, fault.Unsupported) { // an older server cannot say
		return string(ops.Operator), nil
	}
	return who.Role, err
}

// changed names the workspaces that have events up to a cursor.
type changed struct {
	After      int64    `json:"after"`
	Workspaces []string `json:"workspaces"`
}

// changes is a short poll and not a stream, because a browser keeps only six
// connections to a server for all its tabs.
func (o operations) changes(r *http.Request) (changed, error) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	deadline := time.AfterFunc(changeWait, cancel)
	defer deadline.Stop()
	after, ids := number(r, "after"), map[string]bool{}
	for event, err := range o.Events(ctx, api.EventsRequest{After: after, Follow: true}) {
		if err != nil && ctx.Err() == nil {
			return changed{}, err
		} else if err != nil {
			break
		}
		if len(ids) == 0 {
			deadline.Reset(changeGather)
		}
		after, ids[event.Workspace] = event.Seq, true
	}
	return changed{After: after, Workspaces: slices.Sorted(maps.Keys(ids))}, nil
}

// traffic is the events of a workspace's proxy, up to a cursor.
type traffic struct {
	After  int64       `json:"after"`
	Events []api.Event `json:"events"`
}

func (o operations) traffic(r *http.Request) (traffic, error) {
	t := traffic{After: number(r, "after")}
	for event, err := range o.Events(r.Context(), api.EventsRequest{Workspace: r.PathValue("id"), After: t.After}) {
		if err != nil {
			return t, err
		}
		t.After = event.Seq
		if strings.HasPrefix(event.Type, "network.") || event.Type == "secret.used" {
			t.Events = append(t.Events, event)
		}
	}
	return t, nil
}

// summary is what a card shows beside the workspace's record.
type summary struct {
	Recent    []api.Checkpoint `json:"recent"`
	Processes []api.Process    `json:"processes"`
}

// summarize wakes no workspace, and adds no checkpoint.
func summarize(r *http.Request, ws *client.Workspace) (s summary, _ error) {
	if state := ws.Seen().State; state != api.Active && state != api.Stopped {
		return s, nil
	}
	log, err := ws.Log(r.Context(), api.LogRequest{Limit: recentSteps})
	if err != nil {
		return s, err
	}
	s.Recent = log.Checkpoints
	for i := range s.Recent {
		s.Recent[i].Files = nil
	}
	list, err := ws.Processes(r.Context())
	s.Processes = list.Processes
	return s, err
}
