package httpapi

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/router"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

// The roles, for short.
const reader, agent, operator = ops.Reader, ops.Agent, ops.Operator

// site is a state directory with the repository shop, and a token for each role
// in the tenant a.
type site struct {
	t          *testing.T
	home, repo string
	store      store.Store
	tokens     map[ops.Role]string
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := &site{
		t: t, home: gittest.Dir(t), repo: gittest.New(t, map[string]string{"README": "hello\n"}),
		tokens: map[ops.Role]string{},
	}
	s.store = got(sqlite.Open(t.Context(), filepath.Join(s.home, "berth.db")))(t)
	t.Cleanup(func() { s.store.Close() })
	for _, role := range ops.Roles() {
		s.tokens[role] = s.token("a", role)
	}
	must(t, access.Repositories{Store: s.store}.Add(t.Context(), "a", access.Repository{Name: "shop", Path: s.repo}))
	return s
}

func (s *site) token(tenant string, role ops.Role) string {
	token := access.Token{Identity: access.Identity{Name: string(role), Tenant: tenant, Role: role}}
	return got(access.Tokens{Store: s.store}.Create(s.t.Context(), token))(s.t)
}

// replica is a server on loopback.
type replica struct {
	*site
	server *Server
	web    *httptest.Server
	stop   func()
}

// start starts a replica, after letting prepare change it.
func (s *site) start(prepare ...func(*Server)) *replica {
	s.t.Helper()
	web := httptest.NewUnstartedServer(nil)
	address := "http://" + web.Listener.Addr().String()
	previews := &url.URL{Scheme: "https", Host: "previews.example.org"}
	options := berth.Options{Home: s.home, Store: s.store, Address: address, Previews: previews}
	rt := got(berth.Open(s.t.Context(), options))(s.t)
	server := New(Options{Runtime: rt, Store: s.store, Remote: &Remote{
		Repositories: access.Repositories{Store: s.store}, Host: func(name string) bool {
			return name == "berth.example.com"
		},
		Origins: []string{"https://ci.example.com"}, Rate: 100_000, Previews: previews, Env: gittest.Env(),
		Settings: config.Watch(filepath.Join(s.home, "config.toml")),
		Fleet:    router.Fleet{Store: s.store, Address: address, Transport: &http.Transport{}},
	}})
	for _, f := range prepare {
		f(server)
	}
	requests, interrupt := context.WithCancel(context.Background())
	web.Config.Handler, web.Config.BaseContext = server, func(net.Listener) context.Context { return requests }
	web.Start()
	r := &replica{site: s, server: server, web: web, stop: sync.OnceFunc(func() {
		interrupt()
		web.Close()
		must(s.t, server.Close())
		must(s.t, rt.Close())
	})}
	s.t.Cleanup(r.stop)
	return r
}

func (r *replica) with(token string) *client.Client {
	return got(client.New(client.Options{Server: r.web.URL, Token: token, Transport: &http.Transport{}}))(r.t)
}

func (r *replica) as(role ops.Role) *client.Client { return r.with(r.tokens[role]) }

func (r *replica) create(name string) *client.Workspace {
	r.t.Helper()
	return got(r.as(agent).Create(r.t.Context(), api.CreateRequest{Name: name, Dir: "shop"}))(r.t)
}

// plain makes a request as a client that knows only HTTP would. Headers are
// pairs of name and value.
func (r *replica) plain(role ops.Role, method, path, body string, headers ...string) (int, http.Header, string) {
	r.t.Helper()
	req := got(http.NewRequestWithContext(r.t.Context(), method, r.web.URL+path, strings.NewReader(body)))(r.t)
	req.Header.Set("Authorization", "Bearer "+r.tokens[role])
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := r.web.Client().Do(req)
	must(r.t, err)
	defer resp.Body.Close()
	return resp.StatusCode, resp.Header, string(got(io.ReadAll(resp.Body))(r.t))
}

func declare(path, content string) api.Upload {
	return api.Upload{Path: path, Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// got unwraps a result: got(f())(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

// fails checks a result's error: fails(f())(t, code).
func fails[T any](_ T, err error) func(*testing.T, fault.Code) {
	return func(t *testing.T, code fault.Code) {
		t.Helper()
		if !fault.Is(err, code) {
			t.Fatalf("got %v, want %s", err, code)
		}
	}
}
