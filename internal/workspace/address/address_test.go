package address_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// server answers with the file "who" and $KEY, and echoes lines after an upgrade.
const server = `use IO::Socket::INET;
my $l = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{PORT}", Listen => 9, ReuseAddr => 1) or die $!;
$SIG{CHLD} = 'IGNORE';
while (1) {
	my $c = $l->accept or next;
	next if fork;
	my $upgrade;
	while (<$c>) { $upgrade = 1 if /^upgrade:/i; last if /^\r?$/ }
	if ($upgrade) {
		print $c "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
		print $c $_ while <$c>;
	} else {
		open my $who, "<", "who";
		print $c "HTTP/1.0 200 OK\r\n\r\n", <$who>, $ENV{KEY};
	}
	exit;
}`

// shop makes a repository of that name, with the service web.
func shop(t *testing.T, settings string) string {
	t.Helper()
	need.Program(t, "perl")
	made := gittest.New(t, map[string]string{
		"server.pl": server, "who": "nobody",
		"berth.toml": fmt.Sprintf("%s\n[[service]]\nname = 'web'\nrun = 'exec perl server.pl'\nport = %d",
			settings, freePort(t)),
	})
	dir := filepath.Join(gittest.Dir(t), "shop")
	berthtest.Must(t, os.Rename(made, dir))
	return dir
}

func freePort(t *testing.T) int {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	berthtest.Must(t, err)
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func parse(t *testing.T, text string) *url.URL {
	t.Helper()
	u, err := url.Parse(text)
	berthtest.Must(t, err)
	return u
}

func urlOf(r *berthtest.Rig, ws *berth.Workspace, at api.Endpoint) string {
	r.TB.Helper()
	got, err := ws.URL(r.Ctx, api.URLRequest{Endpoint: at})
	berthtest.Must(r.TB, err)
	return got.URL
}

var web = api.Endpoint{Service: "web"}

// send resolves every name to this machine, as a browser does those under localhost.
func send(t *testing.T, address string, headers ...string) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	berthtest.Must(t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	local := &http.Transport{
		DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", "127.0.0.1:"+req.URL.Port())
		},
	}
	response, err := local.RoundTrip(req)
	berthtest.Must(t, err)
	return response
}

// expect checks the start of "STATUS BODY".
func expect(t *testing.T, want, address string, headers ...string) {
	t.Helper()
	response := send(t, address, headers...)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	if got := fmt.Sprint(response.StatusCode, " ", string(body)); !strings.HasPrefix(got, want) {
		t.Errorf("%s %q answered %q, want %q", address, headers, got, want)
	}
}

// openSocket returns a connection that has been upgraded, and has echoed a line.
func openSocket(t *testing.T, address string) io.Reader {
	t.Helper()
	response := send(t, address, "Connection", "Upgrade", "Upgrade", "websocket")
	t.Cleanup(func() { response.Body.Close() })
	socket, upgraded := response.Body.(io.ReadWriter)
	if !upgraded {
		t.Fatalf("the answer is %s", response.Status)
	}
	fmt.Fprintln(socket, "ping")
	if line, err := bufio.NewReader(socket).ReadString('\n'); line != "ping\n" {
		t.Fatalf("the socket gave %q, %v", line, err)
	}
	return socket
}

func TestAURLOutlastsAStopAndARestart(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "")
	ws := r.New(shop(t, ""), "fix")
	address := urlOf(r, ws, web)
	if host := parse(t, address).Hostname(); host != "web.fix.shop.localhost" {
		t.Errorf("the host is %s", host)
	}
	expect(t, "200 nobody", address)
	openSocket(t, address)
	expect(t, "200 nobody", "http://"+r.Info(ws).Services[0].Address)
	for _, wrong := range []string{"api.fix.shop", "web.other.shop", "fix.shop", "x.web.fix.shop"} {
		expect(t, "404", strings.Replace(address, "web.fix.shop", wrong, 1))
	}
	expect(t, "404", strings.Replace(address, ".localhost", ".example.com", 1))

	berthtest.Must(t, ws.Stop(r.Ctx))
	expect(t, "503", address, "Sec-Fetch-Site", "same-origin", "Sec-Fetch-Mode", "cors")
	expect(t, "403", address, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document", "Sec-Fetch-User", "?1")
	if info := r.Info(ws); info.Live || info.Services[0].URL != address {
		t.Errorf("live: %t, with %+v", info.Live, info.Services)
	}
	berthtest.Must(t, r.Close())

	r = berthtest.Open(t, berth.Options{Home: r.Home})
	berthtest.Must(t, r.ServeURLs(r.Ctx))
	expect(t, "200 nobody", address)

	ws, err := r.Get(r.Ctx, ws.ID())
	berthtest.Must(t, err)
	_, err = ws.URL(r.Ctx, api.URLRequest{Endpoint: api.Endpoint{Service: "db"}})
	berthtest.Fails(t, err, fault.NotFound)
	_, err = ws.Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	expect(t, "410", address)
}

func TestAPageThatKeepsCallingDoesNotUndoAStop(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "")
	ws := r.New(gittest.New(t, map[string]string{"README": "hello"}), "fix")
	// No network lies between, so that the calls spend their time waiting for the workspace.
	proxy := ws.Proxy(api.Endpoint{Port: 5173})
	call := func() {
		request := httptest.NewRequestWithContext(r.Ctx, http.MethodGet, "/", nil)
		request.Header.Set("Sec-Fetch-Site", "same-origin")
		proxy.ServeHTTP(httptest.NewRecorder(), request)
	}
	for range 3 {
		r.Sh(ws, "true")
		var calls sync.WaitGroup
		var stopped atomic.Bool
		for range 32 {
			calls.Go(func() {
				for !stopped.Load() {
					call()
					runtime.Gosched()
				}
			})
		}
		call()
		err := ws.Stop(r.Ctx)
		stopped.Store(true)
		calls.Wait()
		berthtest.Must(t, err)
		if info := r.Info(ws); info.Live || info.State != api.Stopped {
			t.Fatalf("it is %s; live: %t", info.State, info.Live)
		}
	}
}

func TestAPortThatIsTakenIsReplacedUntilItIsFree(t *testing.T) {
	t.Parallel()
	other, err := net.Listen("tcp", "127.0.0.1:0")
	berthtest.Must(t, err)
	defer other.Close()
	own := strconv.Itoa(other.Addr().(*net.TCPAddr).Port)
	r := berthtest.New(t, "[urls]\nport = "+own)
	ws := r.New(shop(t, ""), "fix")
	meanwhile := urlOf(r, ws, web)
	other.Close()
	if now := urlOf(r, ws, web); parse(t, meanwhile).Port() == own || parse(t, now).Port() != own {
		t.Errorf("first %s and then %s; want the port %s only then", meanwhile, now, own)
	}
	expect(t, "200", meanwhile)
}

func TestNamesThatCollideKeepAHostEach(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "")
	one, two := shop(t, ""), shop(t, "")
	all := []*berth.Workspace{r.New(one, "a-b"), r.New(one, "A_b"), r.New(two, "a-b")}
	var urls []string
	for _, ws := range all {
		r.Sh(ws, "printf "+ws.ID()+" > who")
		urls = append(urls, urlOf(r, ws, web))
	}
	for i, ws := range all {
		expect(t, "200 "+ws.ID(), urls[i])
	}
	r.Sh(all[0], "printf nobody > who")
	_, err := all[0].Remove(r.Ctx, api.RemoveRequest{})
	berthtest.Must(t, err)
	berthtest.Must(t, all[0].Forget(r.Ctx, api.ForgetRequest{}))
	if now := urlOf(r, all[2], web); now != urls[2] {
		t.Errorf("%s became %s", urls[2], now)
	}
}

func TestAServiceIsNotStartedWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	r, repo := berthtest.New(t, ""), shop(t, "secrets = ['KEY']")
	_, err := r.Trust(r.Ctx, api.TrustRequest{Dir: repo, Grant: api.Access{Secrets: []string{"KEY"}}})
	berthtest.Must(t, err)
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "KEY=-has-the-key"))
	ws := r.New(repo, "fix")
	address := urlOf(r, ws, web)
	_, err = ws.URL(berth.WithEnv(r.Ctx, gittest.Env()), api.URLRequest{Endpoint: web}) // from a shell without it
	berthtest.Must(t, err)
	berthtest.Must(t, ws.Stop(r.Ctx))
	expect(t, "200 nobody-has-the-key", address)
	berthtest.Must(t, r.Close())

	r = berthtest.Open(t, berth.Options{Home: r.Home})
	berthtest.Must(t, r.ServeURLs(r.Ctx))
	expect(t, "503 berth: The services of fix need KEY", address)
}

func TestOnlyAWorkspacesOwnPortsAreListedAndReached(t *testing.T) {
	t.Parallel()
	need.Program(t, "curl")
	levels := []string{""}
	if runtime.GOOS == "linux" {
		levels = append(levels, "landlock")
	}
	for _, level := range levels {
		t.Run("level "+level, func(t *testing.T) {
			t.Parallel()
			onHost, err := net.Listen("tcp", "127.0.0.1:0")
			berthtest.Must(t, err)
			defer onHost.Close()
			hostPort, urlPort := onHost.Addr().(*net.TCPAddr).Port, freePort(t)
			r := berthtest.New(t, fmt.Sprintf("[urls]\nport = %d\n[sandbox]\nhost_ports = [%[1]d, %d]\n"+
				"hosts = ['127.0.0.1:%[1]d']", urlPort, hostPort))
			berthtest.Must(t, r.ServeURLs(r.Ctx))
			ws, err := r.Create(r.Ctx, api.CreateRequest{Dir: shop(t, ""), Name: "fix", Sandbox: level})
			berthtest.Must(t, err)
			extra := freePort(t)
			_, err = ws.Start(r.Ctx, api.ExecRequest{
				Argv: []string{"perl", "server.pl"}, Env: []string{"PORT=" + strconv.Itoa(extra)},
			})
			berthtest.Must(t, err)
			ports := r.Info(ws).Ports
			for deadline := time.Now().Add(time.Minute); len(ports) < 2 && time.Now().Before(deadline); {
				time.Sleep(10 * time.Millisecond)
				ports = r.Info(ws).Ports
			}
			want := []api.Port{
				{Port: r.Info(ws).Services[0].Port, Service: "web", URL: urlOf(r, ws, web)},
				{Port: extra, URL: fmt.Sprintf("http://%d.fix.shop.localhost:%d/", extra, urlPort)},
			}
			if len(ports) != 2 || !slices.Contains(ports, want[0]) || !slices.Contains(ports, want[1]) {
				t.Fatalf("the ports are %v, want %v", ports, want)
			}
			expect(t, "200 nobody", want[1].URL)
			proxy, _ := strconv.Atoi(parse(t, r.Sh(ws, "echo $HTTP_PROXY")).Port())
			for _, foreign := range []int{proxy, hostPort, urlPort} {
				expect(t, "502 berth: Nothing in this workspace listens", urlOf(r, ws, api.Endpoint{Port: foreign}))
			}

			// The settings grant the URLs' own port, directly and through the proxy.
			for _, way := range []string{"'*'", "''"} {
				got := r.Sh(ws, fmt.Sprintf("curl -s --noproxy %s -H 'Host: web.fix.shop.localhost' 127.0.0.1:%d || :",
					way, urlPort))
				if strings.Contains(got, "nobody") {
					t.Errorf("with --noproxy %s, the sandbox got %q", way, got)
				}
			}
		})
	}
}

func TestAnotherUserIsRefused(t *testing.T) {
	t.Parallel()
	need.Root(t)
	curl := need.Program(t, "curl")
	r := berthtest.New(t, "")
	ws := r.New(shop(t, ""), "fix")
	address, service := parse(t, urlOf(r, ws, web)), r.Info(ws).Services[0]
	forward, err := ws.Forward(r.Ctx, api.ForwardRequest{Port: service.Port, HostPort: freePort(t)})
	berthtest.Must(t, err)
	targets := []string{"127.0.0.1:" + address.Port(), forward.URL}
	if six, err := net.Listen("tcp6", "[::1]:0"); err == nil {
		six.Close()
		targets = append(targets, "[::1]:"+address.Port())
	}
	for _, target := range targets {
		for _, user := range []uint32{0, 65534} {
			cmd := exec.Command(curl, "-qgs", "--noproxy", "*", "-H", "Host: "+address.Host, target)
			cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user}}
			if got, _ := cmd.Output(); (string(got) == "nobody") != (user == 0) || cmd.ProcessState == nil {
				t.Errorf("at %s, the user %d got %q", target, user, got)
			}
		}
	}
}
