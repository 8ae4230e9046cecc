package client_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/store/sqlite"
)

// site is a server on loopback with the repository shop, and an operator's client.
type site struct {
	*client.Client
	repo string
	// dropAnswers has the server do its work, and then hang up instead of answering.
	dropAnswers atomic.Bool
	// sent has every variable that a request has carried.
	sent sync.Map
}

func newSite(t *testing.T, contract string) *site {
	t.Helper()
	t.Parallel()
	home := gittest.Dir(t)
	s := &site{repo: gittest.New(t, map[string]string{"README": "hello\n", "berth.toml": contract})}
	db := got(sqlite.Open(t.Context(), filepath.Join(home, "berth.db")))(t)
	t.Cleanup(func() { db.Close() })
	repositories := access.Repositories{Store: db}
	berthtest.Must(t, repositories.Add(t.Context(), "a", access.Repository{Name: "shop", Path: s.repo}))
	boss := access.Token{Identity: access.Identity{Name: "boss", Tenant: "a", Role: ops.Operator}}
	token := got(access.Tokens{Store: db}.Create(t.Context(), boss))(t)

	server := httpapi.New(httpapi.Options{
		Runtime: berthtest.Open(t, berth.Options{Home: home, Store: db}).Runtime,
		Store:   db,
		Remote:  &httpapi.Remote{Repositories: repositories, Rate: 100_000, Env: gittest.Env()},
	})
	t.Cleanup(func() { berthtest.Must(t, server.Close()) })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		variables, _ := httpwire.DecodeEnv(r.Header.Get(httpwire.EnvHeader))
		for _, variable := range variables {
			s.sent.Store(variable, true)
		}
		if s.dropAnswers.Load() {
			server.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		server.ServeHTTP(w, r)
	})
	// A new connection each time, since net/http repeats a keyed request on one that it has used.
	transport := &http.Transport{DisableKeepAlives: true}
	s.Client = got(client.New(client.Options{Server: url + "/", Token: token + "\n", Transport: transport}))(t)
	return s
}

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	web := httptest.NewServer(handler)
	t.Cleanup(web.Close)
	return web.URL
}

func (s *site) create(t *testing.T) *client.Workspace {
	t.Helper()
	return got(s.Create(t.Context(), api.CreateRequest{Name: "fix", Dir: "shop"}))(t)
}

// got unwraps a result: got(f())(t).
func got[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		berthtest.Must(t, err)
		return value
	}
}

func sh(script string) api.ExecRequest { return api.ExecRequest{Argv: []string{"sh", "-c", script}} }

func TestNewTakesOnlyAURLThatKeepsTheTokenPrivate(t *testing.T) {
	for server, ok := range map[string]bool{
		"https://berth.example.com": true, "http://127.0.0.1:7433": true, " http://[::1]:7433/\n": true,
		"http://localhost": true, "http://berth.example.com": false, "http://localhost.example.com": false,
		"berth.example.com": false, "ftp://localhost": false, "https://": false, "": false,
	} {
		_, err := client.New(client.Options{Server: server})
		if ok && err != nil || !ok && !fault.Is(err, fault.Invalid) {
			t.Errorf("%q gave %v", server, err)
		}
	}
}

func TestWorkGoesFromCreateToMergeAndForget(t *testing.T) {
	s, ctx := newSite(t, ""), t.Context()
	ws := s.create(t)
	const name, content = "a b&c?.txt", "new\n"
	upload := api.Upload{
		Path: name, Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(content))),
	}
	got(ws.WriteFile(ctx, upload, strings.NewReader(content)))(t)
	got(ws.Exec(ctx, sh("rm README"), api.Streams{}))(t)
	got(ws.Undo(ctx))(t)

	var patch strings.Builder
	diff := got(ws.Diff(ctx, api.DiffRequest{}, &patch))(t)
	if len(diff.Files) != 1 || diff.Files[0].Path != name || !strings.Contains(patch.String(), "\n+new\n") {
		t.Fatalf("the diff is %+v:\n%s", diff, &patch)
	}
	got(ws.Merge(ctx, api.MergeRequest{}))(t)
	if merged := gittest.Read(t, s.repo, name); merged != content {
		t.Errorf("the checkout has %q", merged)
	}

	got(ws.Remove(ctx, api.RemoveRequest{}))(t)
	berthtest.Must(t, ws.Revive(ctx))
	var back strings.Builder
	got(ws.ReadFile(ctx, api.FileRequest{Path: name}, &back))(t)
	if back.String() != content {
		t.Errorf("the revived workspace has %q", &back)
	}
	berthtest.Must(t, ws.Forget(ctx, api.ForgetRequest{}))
	_, err := s.Get(ctx, ws.ID())
	if !fault.Is(err, fault.NotFound) || !client.Rejected(err) {
		t.Errorf("the forgotten workspace gave %v", err)
	}
}

func TestAHandleStaysWithTheWorkspaceThatItFirstFound(t *testing.T) {
	s, ctx := newSite(t, ""), t.Context()
	named := s.Named("shop", "fix")
	_, err := named.Info(ctx)
	berthtest.Fails(t, err, fault.NotFound)

	first := s.create(t)
	got(named.Remove(ctx, api.RemoveRequest{}))(t)
	second := s.create(t)
	if info := got(named.Info(ctx))(t); info.ID != first.ID() || info.State != api.Closed {
		t.Errorf("the handle now has %s, which is %s", info.ID, info.State)
	}
	if found := got(s.Find(ctx, "shop", "fix"))(t); found.ID() != second.ID() {
		t.Errorf("the name leads to %s", found.ID())
	}
	for id, code := range map[string]fault.Code{"": fault.Invalid, "..": fault.NotFound, "../tools": fault.NotFound} {
		if _, err := s.Get(ctx, id); !fault.Is(err, code) {
			t.Errorf("the id %q gave %v", id, err)
		}
	}
}

func TestAProcessKeepsItsStreamsApartAndTakesSignals(t *testing.T) {
	s, ctx := newSite(t, ""), t.Context()
	ws := s.create(t)
	input := strings.Repeat("\x00\xff\n", 1<<20) // more than may be under way at once
	var stdout, stderr strings.Builder
	streams := api.Streams{Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr}
	p := got(ws.Exec(ctx, sh("cat; echo no >&2; exit 3"), streams))(t)
	if stdout.String() != input || stderr.String() != "no\n" || *p.ExitCode != 3 {
		t.Errorf("exit %d with %d bytes and %q", *p.ExitCode, stdout.Len(), &stderr)
	}

	signals := make(chan api.StopMode, 1)
	signals <- api.StopKill
	sleeper := got(ws.Start(ctx, sh("sleep 600")))(t)
	p = got(ws.Join(ctx, api.JoinRequest{Handle: sleeper.Handle}, api.Streams{Signals: signals}))(t)
	if p.Reason != api.EndKilled {
		t.Errorf("it ended as %+v", p)
	}
}

func TestOnlyTheSecretsThatAWorkspaceNamesAreSent(t *testing.T) {
	s := newSite(t, "secrets = ['TOKEN']\n[[setup]]\nrun = 'test \"$TOKEN\" = hunter2'\n")
	ctx := client.WithEnv(t.Context(), []string{"TOKEN=hunter2", "OTHER=private"})
	got(s.Trust(ctx, api.TrustRequest{Dir: "shop", Grant: api.Access{Secrets: []string{"TOKEN"}}}))(t)
	ws := got(s.Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"}))(t)
	if !ws.Seen().Ready {
		t.Fatalf("the set-up did not get its secret: %+v", ws.Seen().Readiness)
	}
	berthtest.Must(t, ws.Stop(ctx))
	p := got(s.Named("shop", "fix").Exec(ctx, sh(`test "$TOKEN" = hunter2`), api.Streams{}))(t)
	if *p.ExitCode != 0 {
		t.Error("a handle that knew only the name did not send the secret")
	}
	for variable := range s.sent.Range {
		if variable != "TOKEN=hunter2" {
			t.Errorf("%s was sent", variable)
		}
	}
}

func TestAQueueSendsTheSecretsOfItsWorkspaces(t *testing.T) {
	s := newSite(t, "secrets = ['TOKEN']\nvalidate = ['test \"$TOKEN\" = hunter2']\n")
	ctx := client.WithEnv(t.Context(), []string{"TOKEN=hunter2", "OTHER=private"})
	got(s.Trust(ctx, api.TrustRequest{Dir: "shop", Grant: api.Access{Secrets: []string{"TOKEN"}}}))(t)
	ws := got(s.Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"}))(t)
	got(ws.Exec(ctx, sh("touch new"), api.Streams{}))(t)
	queue := got(s.MergeQueue(ctx, api.MergeQueueRequest{Dir: "shop", Names: []string{"fix"}}))(t)
	if !queue.Results[0].Merged || queue.Validations != 1 {
		t.Fatalf("the queue gave %+v", queue)
	}
	got(ws.Unmerge(ctx, api.UnmergeRequest{}))(t)
	if _, sent := s.sent.Load("OTHER=private"); sent {
		t.Error("another variable was sent")
	}
}

func TestALostAnswerIsUnknownAndAKeyMakesTheRepeatSafe(t *testing.T) {
	s := newSite(t, "")
	ws, keyed := s.create(t), client.WithIdempotencyKey(t.Context(), "once")
	s.dropAnswers.Store(true)
	_, err := ws.Start(keyed, sh("true"))
	if !fault.Is(err, fault.OutcomeUnknown) || client.Rejected(err) {
		t.Fatalf("got %v", err)
	}
	s.dropAnswers.Store(false)
	again := got(ws.Start(keyed, sh("true")))(t)
	if all := got(ws.Processes(keyed))(t).Processes; len(all) != 1 || all[0].Handle != again.Handle {
		t.Errorf("the repeat is %s, of %+v", again.Handle, all)
	}
}

func TestProgressAndEventsArriveInOrder(t *testing.T) {
	s := newSite(t, "[[setup]]\nrun = 'echo installing'\n")
	var messages []string
	ctx := client.WithProgress(t.Context(), func(p api.Progress) { messages = append(messages, p.Message) })
	ws := got(s.Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"}))(t)
	if !strings.Contains(strings.Join(messages, "\n"), "echo installing") {
		t.Errorf("the progress was %q", messages)
	}
	var seqs []int64
	for event, err := range s.Events(ctx, api.EventsRequest{}) {
		berthtest.Must(t, err)
		if event.Workspace == ws.ID() {
			seqs = append(seqs, event.Seq)
		}
	}
	if len(seqs) < 2 || !slices.IsSorted(seqs) {
		t.Fatalf("the events are %v", seqs)
	}
	for event, err := range s.Events(ctx, api.EventsRequest{After: seqs[0], Follow: true}) {
		if err != nil || event.Seq != seqs[1] {
			t.Errorf("after %d came %d, %v", seqs[0], event.Seq, err)
		}
		break
	}
}

func TestWhatIsNotBerthIsToldApart(t *testing.T) {
	t.Parallel()
	answering := func(status int, media, body string) string {
		return serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", media)
			w.WriteHeader(status)
			fmt.Fprintln(w, body)
		})
	}
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	redirecting := serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	for name, c := range map[string]struct {
		url      string
		code     fault.Code
		rejected bool
	}{
		"a web page":             {answering(200, "text/html", "<html>"), fault.Internal, false},
		"a gateway":              {answering(502, "text/html", "<html>"), fault.OutcomeUnknown, false},
		"frames with no end":     {answering(200, httpwire.Frames, "{}"), fault.OutcomeUnknown, false},
		"a redirect":             {redirecting, fault.Internal, false},
		"an untrusted authority": {untrusted.URL, fault.Invalid, true},
	} {
		_, err := got(client.New(client.Options{Server: c.url}))(t).GC(t.Context())
		if !fault.Is(err, c.code) || client.Rejected(err) != c.rejected || fault.From(err).Hint == "" {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
