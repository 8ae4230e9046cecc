package ui

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

func TestOnlyThePageWithItsTokenGetsAnything(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "secret-name")
	allow := "/api/approvals/" + s.bash(ws, "touch x").Approval.ID + "/once"
	bearer := "Bearer " + s.token
	at, _ := url.Parse(s.url)
	key := at.Query().Get("key")
	if at.Hostname() != "127.0.0.1" || len(s.token) < 26 || len(key) < 26 || strings.Contains(s.url, s.token) {
		t.Errorf("the URL is %s", s.url)
	}
	for _, c := range []struct {
		want         int
		method, path string
		headers      []string
	}{
		{401, "GET", "/api/overview", []string{"Authorization", "Bearer " + key}},
		{401, "GET", "/api/overview", nil},
		{401, "GET", "/api/overview?token=" + s.token, nil},
		{401, "GET", "/api/overview", []string{"Cookie", "token=" + s.token}},
		{401, "POST", allow, nil},
		{403, "OPTIONS", allow, []string{"Origin", "http://127.0.0.1:3000", "Access-Control-Request-Method", "POST"}},
		{403, "POST", allow, []string{"Authorization", bearer, "Origin", "http://127.0.0.1:3000"}},
		{403, "POST", allow, []string{"Authorization", bearer, "Sec-Fetch-Site", "same-site"}},
		{403, "GET", "/api/overview", []string{"Authorization", bearer, "Host", "rebound.example.com"}},
		{405, "GET", allow, []string{"Authorization", bearer}},
		{404, "POST", "/v1/workspaces/" + ws.ID() + "/processes", []string{"Authorization", bearer}},
		{401, "GET", "/api/overview", []string{"Upgrade", "websocket", "Origin", s.origin}},
		{403, "GET", "/api/overview", []string{"Upgrade", "websocket", "Sec-WebSocket-Protocol", "berth, " + s.token}},
		{200, "GET", "/?key=" + key, nil},
		{200, "GET", "/page/main.js", nil},
	} {
		status, header, body := s.send(c.method, c.path, c.headers...)
		if status != c.want || strings.Contains(body, "secret-name") || strings.Contains(body, s.token) {
			t.Errorf("%s %s %q: %d, want %d\n%s", c.method, c.path, c.headers, status, c.want, body)
		}
		if header.Get("Set-Cookie")+header.Get("Access-Control-Allow-Origin") != "" ||
			header.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("%s %s has the headers %v", c.method, c.path, header)
		}
	}
	if all := ask[overview](s, "GET", "overview"); len(all.Approvals) != 1 || len(all.Workspaces) != 1 {
		t.Errorf("after the refused requests there is %+v", all)
	}
}

func TestALinkWorksOnceAndOnlyForTheUser(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	_, key, _ := strings.Cut(s.url, "key=")
	s.stranger.Store(true)
	if status, _ := s.enter(key); status != http.StatusForbidden {
		t.Errorf("another user got %d", status)
	}
	s.stranger.Store(false)
	for _, c := range []struct{ key, want string }{{"", ""}, {s.token, ""}, {key, s.token}, {key, ""}} {
		if status, token := s.enter(c.key); token != c.want || (status == http.StatusOK) != (c.want != "") {
			t.Errorf("the key %q gave %d and %q, want %q", c.key, status, token, c.want)
		}
	}
	_, next, _ := strings.Cut(<-s.links, "key=")
	if _, token := s.enter(next); token != s.token {
		t.Errorf("the next link gave %q", token)
	}
}

func TestOtherHostsAndOriginsAreForeign(t *testing.T) {
	const page, app = "127.0.0.1:7434", "web.fix.shop.localhost"
	for _, c := range []struct {
		host, path, origin, site string
		socket, want             bool
	}{
		{host: page, path: "/api/x", origin: "http://" + page, site: "same-origin"},
		{host: page, path: "/api/x", origin: "http://" + page, socket: true},
		{host: "localhost:9000", path: "/enter", origin: "http://localhost:9000"}, // through ssh -L
		{host: page, path: "/", site: "cross-site"},
		{host: page, path: "/api/x", socket: true, want: true},
		{host: page, path: "/api/x", origin: "null", socket: true, want: true},
		{host: page, path: "/api/x", origin: "http://" + app + ":7435", socket: true, want: true},
		{host: page, path: "/enter", origin: "http://127.0.0.1:7435", want: true},
		{host: page, path: "/page/state.js", site: "same-site", want: true},
		{host: app + ":7434", path: "/", want: true},
		{host: app + ":7434", path: "/api/x", origin: "http://" + app + ":7434", socket: true, want: true},
		{host: "rebound.example.com:7434", path: "/enter", origin: "http://rebound.example.com:7434", want: true},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://"+c.host+c.path, nil)
		r.Header.Set("Origin", c.origin)
		r.Header.Set("Sec-Fetch-Site", c.site)
		if c.socket {
			r.Header.Set("Upgrade", "websocket")
		}
		if foreign(r) != c.want {
			t.Errorf("wrong for %+v", c)
		}
	}
}

func TestLookingLeavesAStoppedWorkspaceAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "seq 3 > new; rm README")
	at := "workspaces/" + ws.ID()
	if got := ask[summary](s, "GET", at); len(got.Processes) == 0 {
		t.Errorf("a live workspace has the summary %+v", got)
	}
	berthtest.Must(t, ws.Stop(s.Ctx))
	before := s.Info(ws)

	got := ask[summary](s, "GET", at)
	earlier := ask[present](s, "GET", at+"/present")
	last := got.Recent[len(got.Recent)-1].ID
	if diff := ask[comparison](s, "GET", at+"/diff?to="+last); !strings.Contains(diff.Files[0].Patch, "\n-hello\n") {
		t.Errorf("the diff is %+v", diff)
	}
	gittest.Write(t, ws.Path(), map[string]string{"by-hand": "1\n"})
	if now := ask[present](s, "GET", at+"/present"); now == earlier {
		t.Error("an edit by hand left the digest as it was")
	}
	now := ask[map[string]status](s, "GET", "statuses")[ws.ID()]
	if now.Changes != (api.Changes{Files: 3, Added: 4, Deleted: 1}) {
		t.Errorf("the status is %+v", now.Status)
	}
	if after := s.Info(ws); after.Live || after.State != api.Stopped || after.Version != before.Version {
		t.Errorf("it has become %+v", after)
	}
}

func TestChangesNameTheWorkspacesSinceACursor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.New(s.repo, "quiet")
	var after int64
	for event, err := range s.Events(s.Ctx, api.EventsRequest{}) {
		berthtest.Must(t, err)
		after = event.Seq
	}
	busy := s.New(s.repo, "busy")
	got := changed{After: after}
	for got.After == after {
		got = ask[changed](s, "GET", "changes?after="+strconv.FormatInt(after, 10))
	}
	if !slices.Equal(got.Workspaces, []string{busy.ID()}) {
		t.Errorf("got %+v", got)
	}
}
