package ui

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store/sqlite"
)

// site is the page in front of a real API server.
type site struct {
	*berthtest.Rig
	client *client.Client
	repo   string
	// url is a link that has not been used. Each later one comes from links.
	url, origin, token string
	links              chan string
	// server is the API's URL, and serverToken the client's.
	server, serverToken string

	// stranger has every connection taken for another user's.
	stranger atomic.Bool

	options berth.Options
	remote  *httpapi.Remote
	// answering is held to make the server hang, and guards handler.
	answering sync.Mutex
	handler   *httpapi.Server
}

// siteOptions are zero for a daemon with local workspaces.
type siteOptions struct {
	// role makes it a server that others reach, and is that of the page's token there.
	role     ops.Role
	provider provider.Provider
	env      []string
}

func newSite(t *testing.T) *site {
	t.Helper()
	return openSite(t, siteOptions{})
}

func openSite(t *testing.T, o siteOptions) *site {
	t.Helper()
	home, config := gittest.Dir(t), "[rules]\nask = [\"Bash(touch *)\"]\n"
	db, err := sqlite.Open(t.Context(), filepath.Join(home, "berth.db"))
	berthtest.Must(t, err)
	t.Cleanup(func() { db.Close() })
	s := &site{
		repo: gittest.New(t, map[string]string{"README": "hello\n"}), links: make(chan string, 100),
		options: berth.Options{Home: home, Store: db},
	}
	if o.provider != nil {
		s.options.Providers, config = []provider.Provider{o.provider}, "provider = '"+o.provider.Kind()+"'\n"+config
	}
	gittest.Write(t, home, map[string]string{"config.toml": config})
	if o.role != "" {
		s.remote = &httpapi.Remote{Repositories: access.Repositories{Store: db}, Rate: 1000, Env: gittest.Env()}
		s.options.Previews = &url.URL{Scheme: "https", Host: "previews.example.org"}
		s.remote.Previews = s.options.Previews
		shop := access.Repository{Name: "shop", Path: s.repo}
		berthtest.Must(t, s.remote.Repositories.Add(t.Context(), httpapi.DefaultTenant, shop))
		who := access.Identity{Name: "page", Tenant: httpapi.DefaultTenant, Role: o.role}
		s.serverToken, err = access.Tokens{Store: db}.Create(t.Context(), access.Token{Identity: who})
		berthtest.Must(t, err)
	}
	s.startServer(t)
	s.Ctx = berth.WithEnv(s.Ctx, append(gittest.Env(), o.env...))
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.answering.Lock()
		handler := s.handler
		s.answering.Unlock()
		handler.ServeHTTP(w, r)
	}))
	s.server = web.URL
	s.client, err = client.New(client.Options{Server: web.URL, Token: s.serverToken, Local: s.remote == nil})
	berthtest.Must(t, err)

	ctx, done := s.Ctx, make(chan error, 1)
	go func() {
		defer close(s.links)
		done <- Serve(ctx, s.client, Options{
			Remote: s.remote != nil,
			Link:   func(url string) error { s.links <- url; return nil },
			Admits: func(conn net.Conn) bool { return !s.stranger.Load() && proc.FromThisUser(conn) },
		})
	}()
	t.Cleanup(func() {
		berthtest.Must(t, <-done)
		web.Close()
	})
	var key string
	s.origin, key, _ = strings.Cut(<-s.links, "/?key=")
	if _, s.token = s.enter(key); s.token == "" {
		t.Fatal("the first link let nobody in")
	}
	s.url = <-s.links
	return s
}

func (s *site) startServer(t *testing.T) {
	s.Rig = berthtest.Open(t, s.options)
	handler := httpapi.New(httpapi.Options{Runtime: s.Runtime, Store: s.options.Store, Remote: s.remote})
	t.Cleanup(func() { berthtest.Must(t, handler.Close()) })
	s.handler = handler
}

// restartServer is a daemon that stops, and the next that the page's client starts.
func (s *site) restartServer(t *testing.T) {
	s.answering.Lock()
	defer s.answering.Unlock()
	berthtest.Must(t, s.Close())
	s.startServer(t)
}

// enter trades a link's key for the token.
func (s *site) enter(key string) (status int, token string) {
	s.TB.Helper()
	request := strings.NewReader(`{"key": "` + key + `"}`)
	req, err := http.NewRequestWithContext(s.Ctx, http.MethodPost, s.origin+"/enter", request)
	berthtest.Must(s.TB, err)
	resp, err := http.DefaultClient.Do(req)
	berthtest.Must(s.TB, err)
	defer resp.Body.Close()
	var answer admission
	berthtest.Must(s.TB, json.NewDecoder(resp.Body).Decode(&answer))
	return resp.StatusCode, answer.Token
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
