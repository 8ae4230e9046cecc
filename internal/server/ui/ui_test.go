package ui

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/store/sqlite"
)

// site is the page in front of a real API server.
type site struct {
	*berthtest.Rig
	client             *client.Client
	repo               string
	url, origin, token string
}

func newSite(t *testing.T) *site {
	t.Helper()
	home := gittest.Dir(t)
	gittest.Write(t, home, map[string]string{"config.toml": "[rules]\nask = [\"Bash(touch *)\"]\n"})
	db, err := sqlite.Open(t.Context(), filepath.Join(home, "berth.db"))
	berthtest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	s := &site{
		Rig:  berthtest.Open(t, berth.Options{Home: home, Store: db}),
		repo: gittest.New(t, map[string]string{"README": "hello\n"}),
	}
	server := httpapi.New(httpapi.Options{Runtime: s.Runtime, Store: db})
	web := httptest.NewServer(server)
	s.client, err = client.New(client.Options{Server: web.URL, Local: true})
	berthtest.Must(t, err)

	urls, done := make(chan string, 1), make(chan error, 1)
	go func() {
		defer close(urls)
		done <- Serve(s.Ctx, s.client, 0, func(url string) error { urls <- url; return nil })
	}()
	t.Cleanup(func() {
		berthtest.Must(t, <-done)
		web.Close()
		berthtest.Must(t, server.Close())
	})
	s.url = <-urls
	s.origin, s.token, _ = strings.Cut(s.url, "/?token=")
	return s
}

// send makes a request whose headers are pairs of name and value.
func (s *site) send(method, path string, headers ...string) (int, http.Header, string) {
	s.TB.Helper()
	req, err := http.NewRequestWithContext(s.Ctx, method, s.origin+path, nil)
	berthtest.Must(s.TB, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	berthtest.Must(s.TB, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	berthtest.Must(s.TB, err)
	return resp.StatusCode, resp.Header, string(body)
}

func ask[Out any](s *site, method, path string) (out Out) {
	s.TB.Helper()
	status, _, body := s.send(method, "/api/"+path, "Authorization", "Bearer "+s.token)
	if err := json.Unmarshal([]byte(body), &out); err != nil || status != http.StatusOK {
		s.TB.Fatalf("%s %s: %d %s", method, path, status, body)
	}
	return out
}

// bash makes a tool call as an agent would.
func (s *site) bash(ws *berth.Workspace, command string) api.ToolResult {
	s.TB.Helper()
	arguments, _ := json.Marshal(map[string]string{"command": command})
	result, err := s.client.Named(s.repo, ws.Name()).Session(api.SessionRequest{ID: "agent"}).
		Call(context.WithoutCancel(s.Ctx), api.ToolCall{Tool: "Bash", Arguments: arguments})
	berthtest.Must(s.TB, err)
	return result
}

func TestOnlyThePageWithItsTokenGetsAnything(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "secret-name")
	allow := "/api/approvals/" + s.bash(ws, "touch x").Approval.ID + "/once"
	bearer := "Bearer " + s.token
	if at, _ := url.Parse(s.url); at.Hostname() != "127.0.0.1" || len(s.token) < 26 {
		t.Errorf("the URL is %s", s.url)
	}
	for _, c := range []struct {
		want         int
		method, path string
		headers      []string
	}{
		{401, "GET", "/", nil},
		{401, "GET", "/?token=" + s.token[1:], nil},
		{401, "GET", "/page/main.js", nil},
		{401, "GET", "/api/overview", nil},
		{401, "GET", "/api/overview?token=" + s.token, nil},
		{401, "GET", "/api/overview", []string{"Cookie", "token=" + s.token}},
		{401, "POST", allow, nil},
		{401, "OPTIONS", allow, []string{"Origin", "http://127.0.0.1:3000", "Access-Control-Request-Method", "POST"}},
		{403, "POST", allow, []string{"Authorization", bearer, "Origin", "http://127.0.0.1:3000"}},
		{403, "POST", allow, []string{"Authorization", bearer, "Sec-Fetch-Site", "same-site"}},
		{403, "GET", "/api/overview", []string{"Authorization", bearer, "Host", "rebound.example.com"}},
		{405, "GET", allow, []string{"Authorization", bearer}},
		{404, "POST", "/v1/workspaces/" + ws.ID() + "/processes", []string{"Authorization", bearer}},
		{200, "GET", "/?token=" + s.token, nil},
		{200, "GET", "/page/" + s.token + "/main.js", nil},
	} {
		status, header, body := s.send(c.method, c.path, c.headers...)
		if status != c.want || strings.Contains(body, "secret-name") ||
			status != 200 && strings.Contains(body, s.token) {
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

func TestLookingLeavesAStoppedWorkspaceAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "seq 3 > new; rm README")
	at := "workspaces/" + ws.ID()
	if got := ask[summary](s, "GET", at); !got.Live || len(got.Processes) == 0 {
		t.Errorf("a live workspace has the summary %+v", got)
	}
	berthtest.Must(t, ws.Stop(s.Ctx))
	before := s.Info(ws)

	got := ask[summary](s, "GET", at)
	if got.Live || *got.Size != (size{Files: 2, Added: 3, Deleted: 1}) {
		t.Errorf("the summary is %+v with %+v", got, got.Size)
	}
	last := got.Recent[len(got.Recent)-1].ID
	if diff := ask[comparison](s, "GET", at+"/diff?to="+last); !strings.Contains(diff.Patch, "\n-hello\n") || diff.Cut {
		t.Errorf("the diff is %+v", diff)
	}
	gittest.Write(t, ws.Path(), map[string]string{"by-hand": "1\n"})
	if now := ask[present](s, "GET", at+"/present"); now.Size != (size{Files: 3, Added: 4, Deleted: 1}) {
		t.Errorf("after an edit by hand the present is %+v", now)
	}
	ask[api.Output](s, "GET", at+"/processes/p1")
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

func TestAHugePatchIsCutAndStillCounted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ws := s.New(s.repo, "fix")
	s.Sh(ws, "seq 700000 > numbers")
	if diff := ask[comparison](s, "GET", "workspaces/"+ws.ID()+"/diff"); !diff.Cut || len(diff.Patch) != mostPatch ||
		diff.Added != 700000 {
		t.Errorf("cut %v, %d bytes, %d lines", diff.Cut, len(diff.Patch), diff.Added)
	}
}
