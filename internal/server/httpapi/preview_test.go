package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/server/access"
)

// echoServer answers with the request's head, and after an upgrade echoes lines.
const echoServer = `use IO::Socket::INET;
my $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 9, ReuseAddr => 1) or die $!;
while (1) {
	my $c = $l->accept or next;
	next if fork;
	my $head;
	while (<$c>) { $head .= $_; last if /^\r?$/ }
	print $c "HTTP/1.0 200 OK\r\n\r\n$head" and exit unless $head =~ /^upgrade:/im;
	print $c "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
	print $c $_ while <$c>;
	exit;
}`

func (r *replica) createWithService(name string) *client.Workspace {
	need.Program(r.t, "perl")
	gittest.Commit(r.t, r.repo, "Add a service", map[string]string{
		"server.pl": echoServer, "berth.toml": "[[service]]\nname = 'web'\nrun = 'exec perl server.pl'\nport = 38418",
	})
	return r.create(name)
}

func previewOf(t *testing.T, w *client.Workspace, ttlMS int64) (preview api.URL, host string) {
	t.Helper()
	preview = got(w.URL(t.Context(), api.URLRequest{Endpoint: api.Endpoint{Service: "web"}, TTLMS: ttlMS}))(t)
	return preview, strings.Trim(strings.TrimPrefix(preview.URL, "https:"), "/")
}

// socketTo opens a WebSocket that has echoed a line.
func (r *replica) socketTo(host string) io.Reader {
	r.t.Helper()
	req := got(http.NewRequestWithContext(r.t.Context(), "GET", r.web.URL, nil))(r.t)
	req.Host, req.Header = host, http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
	response, err := r.web.Client().Do(req)
	must(r.t, err)
	r.t.Cleanup(func() { response.Body.Close() })
	socket, upgraded := response.Body.(io.ReadWriter)
	if !upgraded {
		r.t.Fatalf("the answer is %s", response.Status)
	}
	fmt.Fprintln(socket, "ping")
	if line, err := bufio.NewReader(socket).ReadString('\n'); line != "ping\n" {
		r.t.Fatalf("the socket gave %q, %v", line, err)
	}
	return socket
}

func TestAPreviewWorksAtEveryReplicaUntilItIsRevoked(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	owner, other := s.start(), s.start()
	w := owner.createWithService("fix")
	preview, host := previewOf(t, w, 0)
	_, kept := previewOf(t, w, 0)
	for _, r := range []*replica{owner, other} {
		// Even with an operator's token, the API's paths are the workspace's.
		status, _, seen := r.plain(operator, "GET", "/v1/workspaces?a;b", "", "Host", host, "Origin", "https://"+host)
		if status != http.StatusOK || !strings.HasPrefix(seen, "GET /v1/workspaces?a;b ") ||
			!strings.Contains(seen, "Origin: http://localhost:") || strings.Contains(seen, "Berth-") {
			t.Errorf("%d, and the server saw %s", status, seen)
		}
	}
	if status, _, _ := other.plain(operator, "GET", "/v1/workspaces", "", "Origin", "https://"+host); status != 403 {
		t.Errorf("a preview's page called the API, and got %d", status)
	}
	forged := preview.ID + kept[len(preview.ID):]
	for _, wrong := range []string{forged, "x." + host, "previews.example.org", preview.ID + ".previews.example.org"} {
		if status, _, _ := other.plain(operator, "GET", "/v1/workspaces", "", "Host", wrong); status != 404 {
			t.Errorf("%s gave %d", wrong, status)
		}
	}
	list := got(w.Previews(ctx))(t).Previews
	if len(list) != 2 || list[0].ID != preview.ID || list[0].URL != "" || list[0].Service != "web" {
		t.Errorf("the list is %+v", list)
	}

	socket := other.socketTo(host)
	fails(owner.create("sibling").RevokePreviews(ctx, api.RevokePreviewsRequest{ID: preview.ID}))(t, fault.NotFound)
	got(w.RevokePreviews(ctx, api.RevokePreviewsRequest{ID: preview.URL}))(t)
	if status, _, _ := other.plain("nobody", "GET", "/", "", "Host", host); status != http.StatusNotFound {
		t.Errorf("a revoked preview gave %d", status)
	}
	_, _ = io.Copy(io.Discard, socket) // it returns when the socket has ended

	owner.stop()
	if status, _, body := other.plain("nobody", "GET", "/", "", "Host", kept); status != http.StatusOK {
		t.Errorf("after its owner had gone, the other preview gave %d %s", status, body)
	}

	_, operators := previewOf(t, got(other.as(operator).Get(ctx, w.ID()))(t), 0)
	must(t, access.Tokens{Store: s.store}.Revoke(ctx, "a", string(agent)))
	for host, want := range map[string]int{kept: http.StatusNotFound, operators: http.StatusOK} {
		if status, _, _ := other.plain("nobody", "GET", "/", "", "Host", host); status != want {
			t.Errorf("after the agent's token was revoked: %d, want %d", status, want)
		}
	}
}

func TestAPreviewExpires(t *testing.T) {
	r, ctx := newSite(t).start(), t.Context()
	w := r.createWithService("fix")
	preview, host := previewOf(t, w, 1)
	time.Sleep(time.Until(preview.Expires))
	status, _, _ := r.plain("nobody", "GET", "/", "", "Host", host)
	if list := got(w.Previews(ctx))(t); status != http.StatusNotFound || len(list.Previews) > 0 {
		t.Errorf("%d, and the list is %+v", status, list)
	}
	for _, req := range []api.URLRequest{
		{}, {Endpoint: api.Endpoint{Port: 65536}}, {Endpoint: api.Endpoint{Service: "web", Port: 80}},
		{Endpoint: api.Endpoint{Port: 80}, TTLMS: -1}, {Endpoint: api.Endpoint{Port: 80}, TTLMS: 1 << 62},
	} {
		fails(w.URL(ctx, req))(t, fault.Invalid)
	}
	fails(w.RevokePreviews(ctx, api.RevokePreviewsRequest{}))(t, fault.Invalid)
}

func TestAServerWithNoDomainGivesNoURL(t *testing.T) {
	r := newSite(t).start(func(s *Server) { s.Remote.Previews = nil })
	fails(r.create("fix").URL(t.Context(), api.URLRequest{Endpoint: api.Endpoint{Port: 80}}))(t, fault.Unsupported)
}
