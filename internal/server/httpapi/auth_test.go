package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
)

func TestEveryOperationNeedsATokenWithItsRole(t *testing.T) {
	r := newSite(t).start()
	params := regexp.MustCompile(`\{\w+\}`)
	for _, op := range r.server.operations {
		path := params.ReplaceAllString(httpwire.Prefix+op.Path, "x")
		if status, _, body := r.plain("nobody", op.Method, path, ""); status != http.StatusUnauthorized {
			t.Errorf("%s without a token: %d %s", op.ID, status, body)
		}
		for _, role := range ops.Roles()[:slices.Index(ops.Roles(), op.Role)] {
			if status, _, body := r.plain(role, op.Method, path, ""); status != http.StatusForbidden {
				t.Errorf("%s as %s: %d %s", op.ID, role, status, body)
			}
		}
		if op.Role == reader && op.Changes {
			t.Errorf("%s lets a reader change something", op.ID)
		}
		if op.Method == http.MethodGet && op.Changes != (op.kind == bothWays) {
			t.Errorf("%s is wrong about whether it changes anything", op.ID)
		}
		if op.Changes && regexp.MustCompile(`approv|trust|merge|push`).MatchString(op.Path) && op.Role != operator {
			t.Errorf("%s must be an operator's alone", op.ID)
		}
	}
}

func TestHostAndOriginAreChecked(t *testing.T) {
	p := &Remote{
		Host: func(name string) bool {
			return name == "berth.example.com"
		}, Origins: []string{"https://ci.example.com"},
	}
	for _, c := range []struct {
		host, origin string
		ok           bool
	}{
		{"127.0.0.1:7433", "", true}, {"[::1]:7433", "", true}, {"localhost", "", true}, {"berth.example.com:443",
			"https://ci.example.com", true},
		{"other.example.com", "", false}, {"localhost.example.com", "", false}, {"127.0.0.1.example.com:80", "", false},
		{"", "", false},
		{"localhost:7433", "http://localhost:3000", false}, {"localhost", "null", false}, {"localhost",
			"http://ci.example.com", false},
	} {
		if err := p.checkSite(c.host, c.origin); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
	r := newSite(t).start()
	for _, header := range [][]string{{"Host", "other.example.com"}, {"Origin", "https://other.example.com"}} {
		if status, _, _ := r.plain(operator, "GET", "/v1/workspaces", "", header...); status != http.StatusForbidden {
			t.Errorf("%s gave %d", header, status)
		}
	}
	status, header, _ := r.plain("nobody", "OPTIONS", "/v1/workspaces", "", "Origin", "https://ci.example.com")
	if status != http.StatusNoContent || header.Get("Access-Control-Allow-Origin") != "https://ci.example.com" {
		t.Errorf("a permitted page's preflight gave %d %v", status, header)
	}
}

func TestACallerIsHeldToItsTenantAndItsRegisteredRepositories(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	ws, c, other := r.create("fix"), r.as(operator), gittest.New(t, nil)
	if found := got(c.Find(ctx, r.repo+"/any/where", "fix"))(t); found.ID() != ws.ID() {
		t.Error("a path in the repository found another workspace")
	}
	for _, req := range []api.CreateRequest{{Dir: other}, {}, {Dir: "shop", Repos: []string{other}}} {
		req.Name = "x"
		fails(c.Create(ctx, req))(t, fault.NotFound)
	}
	fails(c.Adopt(ctx, api.AdoptRequest{Name: "x", Dir: other}))(t, fault.NotFound)
	fails(c.List(ctx, api.ListRequest{Dir: other}))(t, fault.NotFound)
	fails(c.Create(ctx, api.CreateRequest{Name: "x", Dir: "shop", Sandbox: "none"}))(t, fault.Denied)
	fails(r.as(agent).Create(ctx, api.CreateRequest{Name: "x", Dir: "shop", Sandbox: "landlock"}))(t, fault.Denied)

	stranger := r.with(r.token("b", operator))
	fails(stranger.Get(ctx, ws.ID()))(t, fault.NotFound)
	fails(stranger.Find(ctx, "shop", "fix"))(t, fault.NotFound)
	if list := got(stranger.List(ctx, api.ListRequest{}))(t); len(list.Workspaces) > 0 {
		t.Errorf("another tenant sees %v", list)
	}
	for event, err := range stranger.Events(ctx, api.EventsRequest{}) {
		t.Errorf("another tenant got %v, %v", event, err)
	}
}

func TestARemoteCallersEnvironmentStaysOut(t *testing.T) {
	var seen caller.Environ
	r := newSite(t).start(func(s *Server) {
		op := ops.Unary[none, none]{ID: "env", Method: "POST", Path: "/workspaces/{workspace}/env", Role: agent}
		unary(s, op, bare(func(_ *berth.Workspace, ctx context.Context) error {
			seen = caller.Env(ctx)
			return nil
		}))
	})
	ws := r.create("fix")
	status, _, body := r.plain(agent, "POST", "/v1/workspaces/"+ws.ID()+"/env", "", httpwire.EnvHeader,
		httpwire.EncodeEnv([]string{"PATH=/mine", "OTHER=1"}))
	if status != http.StatusOK || !slices.Equal(seen, gittest.Env()) {
		t.Errorf("%d %s with the environment %q", status, body, seen)
	}
}

func TestBadAndOversizedRequestsAreRejected(t *testing.T) {
	r := newSite(t).start()
	for _, c := range []struct {
		method, path, body string
		code               fault.Code
	}{
		{"POST", "/v1/workspaces", `{"name":`, fault.Invalid},
		{"POST", "/v1/workspaces", `{"name":"x","dir":"shop","colour":1}`, fault.Invalid},
		{"POST", "/v1/workspaces", `{"name":"x","dir":"shop"} {}`, fault.Invalid},
		{"POST", "/v1/workspaces", "\uFEFF{\"name\":\"x\",\r\n\"dir\":\"none\"}\r\n", fault.NotFound},
		{"POST", "/v1/workspaces", strings.Repeat(" ", maxBody+1), fault.Limit},
		{"GET", "/v1/workspaces?limit=many", "", fault.Invalid},
		{"GET", "/v1/workspaces?colour=1", "", fault.Invalid},
		{"GET", "/v2/workspaces", "", fault.Unsupported},
		{"PUT", "/v1/sessions/s", "", fault.Invalid},
	} {
		var failure httpwire.Failure
		_, header, body := r.plain(operator, c.method, c.path, c.body)
		if json.Unmarshal([]byte(body), &failure) != nil || failure.Error == nil || failure.Error.Code != c.code ||
			header.Get(httpwire.EffectHeader) != httpwire.Rejected {
			t.Errorf("%s %s %.40q gave %s", c.method, c.path, c.body, body)
		}
	}
}

func TestEachTokenHasItsOwnRate(t *testing.T) {
	r := newSite(t).start(func(s *Server) { s.Remote.Rate = 1 })
	var err error
	for i := 0; i < 1000 && err == nil; i++ {
		_, err = r.as(reader).List(t.Context(), api.ListRequest{})
	}
	if !fault.Is(err, fault.Limit) || !client.Rejected(err) {
		t.Fatalf("got %v", err)
	}
	got(r.as(agent).List(t.Context(), api.ListRequest{}))(t)
}

func TestHealthNeedsNoTokenAndMetricsDo(t *testing.T) {
	r := newSite(t).start()
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/metrics": 401} {
		if status, _, _ := r.plain("nobody", "GET", path, ""); status != want {
			t.Errorf("%s gave %d", path, status)
		}
	}
	fails(r.as(reader).Get(t.Context(), "none"))(t, fault.NotFound)
	_, _, metrics := r.plain(ops.Admin, "GET", "/metrics", "")
	for _, line := range []string{
		`berth_requests_total{operation="getWorkspace",code="not_found"} 1`,
		`berth_requests_total{operation="refused",code="unauthorized"} 1`,
		`berth_request_duration_seconds_bucket{operation="getWorkspace",le="+Inf"} 1`,
		`berth_request_duration_seconds_count{operation="getWorkspace"} 1`,
	} {
		if !strings.Contains(metrics, line+"\n") {
			t.Errorf("no %s in\n%s", line, metrics)
		}
	}
	must(t, r.store.Close())
	if status, _, _ := r.plain("nobody", "GET", "/readyz", ""); status != http.StatusServiceUnavailable {
		t.Errorf("without its store, /readyz gave %d", status)
	}
}

func TestTheOpenAPIDocumentHasEveryOperationAndSchema(t *testing.T) {
	r := newSite(t).start()
	_, _, text := r.plain(reader, "GET", documentPath, "")
	var doc struct {
		Paths      map[string]map[string]struct{ OperationID string }
		Components struct{ Schemas map[string]json.RawMessage }
	}
	must(t, json.Unmarshal([]byte(text), &doc))
	for _, op := range r.server.operations {
		if doc.Paths[httpwire.Prefix+op.Path][strings.ToLower(op.Method)].OperationID != op.ID {
			t.Errorf("%s is missing", op.ID)
		}
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/([^"]+)`).FindAllStringSubmatch(text, -1) {
		if doc.Components.Schemas[ref[1]] == nil {
			t.Errorf("%s leads nowhere", ref[0])
		}
	}
	if !strings.Contains(string(doc.Components.Schemas["CreateRequest"]), `"required":["name"]`) {
		t.Errorf("CreateRequest is %s", doc.Components.Schemas["CreateRequest"])
	}
}

func TestEachTenantHasItsOwnLimitOnWorkspaces(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	gittest.Write(t, s.home, map[string]string{"config.toml": "limits.workspaces = 1\n"})
	must(t, access.Repositories{Store: s.store}.Add(ctx, "b",
		access.Repository{Name: "shop", Path: gittest.New(t, map[string]string{"a": ""})}))
	r := s.start()
	r.create("one")
	fails(r.as(agent).Create(ctx, api.CreateRequest{Name: "two", Dir: "shop"}))(t, fault.Limit)
	got(r.with(s.token("b", agent)).Create(ctx, api.CreateRequest{Name: "two", Dir: "shop"}))(t)
}

// Committing on the branch that others merge into would be a merge.
func TestAnAgentsTokenCannotWorkOnTheRepositorysOwnBranches(t *testing.T) {
	r := newSite(t).start()
	gittest.Git(t, r.repo, "branch", "release")
	for _, branch := range []string{"main", "release"} {
		if _, err := r.as(agent).Create(t.Context(),
			api.CreateRequest{Name: branch, Dir: "shop", Branch: branch}); !client.Rejected(err) {
			t.Errorf("a workspace on %s gave %v", branch, err)
		}
	}
	got(r.as(agent).Create(t.Context(),
		api.CreateRequest{Name: "own", Dir: "shop", Branch: "berth/other", From: "release"}))(t)
	got(r.as(operator).Create(t.Context(), api.CreateRequest{Name: "release", Dir: "shop", Branch: "release"}))(t)
}
