package httpapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/access"
)

func TestAnAgentsTokenEndsOnlyWhatItMade(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	mine := r.with(r.token("new", agent)) // a tenant with no repository
	colleague := access.Token{Identity: access.Identity{Name: "other", Tenant: "new", Role: agent}}
	other := r.with(got(access.Tokens{Store: r.store}.Create(ctx, colleague))(t))
	got(mine.Create(ctx, api.CreateRequest{Name: "box", Empty: true}))(t)

	theirs := other.Named("/any/where", "box")
	fails(theirs.Remove(ctx, api.RemoveRequest{}))(t, fault.Denied)
	fails(theirs.SetTTL(ctx, api.TTLRequest{TTLMS: 1}))(t, fault.Denied)
	fails(theirs.SetHosts(ctx, api.HostsRequest{}))(t, fault.Denied)

	ws := mine.Named("", "box")
	must(t, ws.Stop(ctx))
	got(ws.Remove(ctx, api.RemoveRequest{}))(t)
	fails(0, theirs.Revive(ctx))(t, fault.Denied)
	must(t, ws.Revive(ctx))
	fails(0, ws.Forget(ctx, api.ForgetRequest{}))(t, fault.Denied)
	fails(r.as(operator).Find(ctx, "shop", "box"))(t, fault.NotFound)
}

func TestAServerApprovesNothingByDefault(t *testing.T) {
	r := newSite(t).start()
	for _, req := range []api.CreateRequest{
		{Empty: true, Hosts: []string{"example.com"}},
		{Empty: true, Image: "debian:12", Provider: "docker"},
		{URL: "file://" + r.repo},
	} {
		req.Name = "box"
		fails(r.as(operator).Create(t.Context(), req))(t, fault.Denied)
	}
	fails(r.as(agent).Create(t.Context(), api.CreateRequest{Name: "box"}))(t, fault.NotFound)
	fails(r.as(agent).Create(t.Context(), api.CreateRequest{Name: "box", URL: r.repo}))(t, fault.Invalid)
}

func TestATaskStaysWithinTheBounds(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	gittest.Write(t, s.home, map[string]string{"config.toml": "[tasks]\nmax_ttl = '1h'\nhosts = ['*.example.org']\n"})
	r := s.start()
	ws := got(r.as(agent).Create(ctx, api.CreateRequest{
		Name: "box", Empty: true, Hosts: []string{"a.example.org"}, Env: []string{"KEY=hunter2"},
		Labels: map[string]string{"team": "web & co"},
	}))(t)
	if ws.Seen().Expires.IsZero() || got(ws.SetTTL(ctx, api.TTLRequest{}))(t).Expires.IsZero() {
		t.Error("it can live for ever")
	}
	fails(ws.SetTTL(ctx, api.TTLRequest{TTLMS: 2 * 3_600_000}))(t, fault.Limit)
	fails(ws.Fork(ctx, api.ForkRequest{Name: "copy", TTLMS: 2 * 3_600_000}))(t, fault.Limit)
	fails(ws.SetHosts(ctx, api.HostsRequest{Hosts: []string{"*"}}))(t, fault.Denied)
	if w := got(ws.SetHosts(ctx, api.HostsRequest{Hosts: []string{"b.example.org"}}))(t); fmt.Sprint(
		w.Hosts) != "[b.example.org]" {
		t.Errorf("it has the hosts %v", w.Hosts)
	}
	fails(ws.Fork(ctx, api.ForkRequest{Name: "copy", Reach: &api.HostsRequest{Hosts: []string{"*"}}}))(t, fault.Denied)
	closed := got(ws.Fork(ctx, api.ForkRequest{Name: "copy", Reach: &api.HostsRequest{OnlyHosts: true}}))(t).Seen()
	if len(closed.Hosts) > 0 || !closed.OnlyHosts {
		t.Errorf("the fork has the hosts %v, and only those: %v", closed.Hosts, closed.OnlyHosts)
	}
	for path, shows := range map[string]string{
		"/v1/workspaces?labels=team%3Dweb+%26+co": `"KEY"`, "/v1/events": "ttl_set",
	} {
		_, _, body := r.plain(operator, http.MethodGet, path, "")
		if !strings.Contains(body, shows) || strings.Contains(body, "hunter2") {
			t.Errorf("%s: %s", path, body)
		}
	}
}

func TestAGitServersFailureHasACodeOfItsOwn(t *testing.T) {
	s := newSite(t)
	git := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var status int
		_, _ = fmt.Sscanf(r.URL.Path, "/%d", &status)
		w.WriteHeader(status)
	}))
	defer git.Close()
	gittest.Write(t, s.home, map[string]string{"config.toml": fmt.Sprintf("tasks.urls = [%q]", git.URL)})
	c := s.start().as(agent)
	for status, code := range map[string]fault.Code{
		"503": fault.Unavailable, "404": fault.NotFound, "401": fault.Denied,
	} {
		fails(c.Create(t.Context(), api.CreateRequest{Name: "fix", URL: git.URL + "/" + status}))(t, code)
	}
}

func TestAnApprovedURLStandsForItsRepository(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	url := "file://" + s.repo
	gittest.Write(t, s.home, map[string]string{"config.toml": fmt.Sprintf("tasks.urls = [%q]", url)})
	c := s.start().as(operator)
	made := got(c.Create(ctx, api.CreateRequest{Name: "fix", URL: url}))(t)
	if found := got(c.Find(ctx, url, "fix"))(t); found.ID() != made.ID() {
		t.Errorf("found %s, not %s", found.ID(), made.ID())
	}
	if list := got(c.List(ctx, api.ListRequest{Dir: url}))(t); len(list.Workspaces) != 1 {
		t.Errorf("it lists %+v", list)
	}
	got(c.Allow(ctx, api.AllowRequest{Dir: url, Hosts: []string{"example.org"}}))(t)
	if open := got(made.Allow(ctx, api.AllowRequest{}))(t); len(open.Repository) != 1 {
		t.Errorf("it can reach %+v", open)
	}
	fails(c.List(ctx, api.ListRequest{Dir: url + "x"}))(t, fault.NotFound)
}
