package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/modeltest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/netnstest"
)

// TestRealAgents runs testdata/agents/*.txtar, in which the agents' own programs
// work against a scripted model, with no network but loopback. .ci/agents.sh
// installs them, and prints the directory for BERTH_TEST_AGENTS.
func TestRealAgents(t *testing.T) {
	programs := need.Env(t, "BERTH_TEST_AGENTS")
	if !netnstest.Enter(t) {
		return
	}
	commands := scriptCommands()
	commands["model"] = cmdModel
	testscript.Run(t, testscript.Params{
		Dir: "testdata/agents", Cmds: commands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", programs+":"+env.Getenv("PATH"))
			return setUpScript(env)
		},
	})
}

// TestDockerRealAgents drives the screens of two agents that run in a container.
func TestDockerRealAgents(t *testing.T) {
	engine := need.Env(t, "BERTH_TEST_DOCKER")
	need.Env(t, "BERTH_TEST_AGENTS")
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	leadsOut := func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }
	if slices.ContainsFunc(interfaces, leadsOut) {
		need.Skip(t, "it needs a network with only loopback, as under .ci/docker.sh run")
	}
	if out, err := exec.CommandContext(t.Context(), "../../.ci/docker.sh", "agents").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	commands := scriptCommands()
	commands["model"] = cmdModel
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/agents/claude_screen.txtar", "testdata/agents/codex_screen.txtar"}, Cmds: commands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("DOCKER_HOST", engine)
			env.Setenv("WHERE", "provider = 'docker'\ncontainer.image = 'localhost/berth-test:agents'")
			return setUpScript(env)
		},
	})
}

// model FILE [tls] serves a script on the port $MODEL. When the script has ended, the
// file $WORK/heard has the result of each call on a line, and $WORK/asked every request.
// It takes any key that has the word "scripted".
func cmdModel(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && (len(args) == 1 || len(args) == 2 && args[1] == "tls"), "model FILE [tls]")
	t, heard := testOf(ts), ts.Getenv("WORK")+"/heard"
	ts.Check(os.RemoveAll(heard))
	model := modeltest.New(os.Expand(ts.ReadFile(args[0]), ts.Getenv), func(results []string) {
		if err := os.WriteFile(heard, []byte(strings.Join(results, "\n")+"\n"), 0o644); err != nil {
			t.Error(err)
		}
	})
	asked, err := os.Create(ts.Getenv("WORK") + "/asked")
	ts.Check(err)
	ts.Defer(func() { _ = asked.Close() })
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(fmt.Sprint(r.Header), "scripted") {
			http.Error(w, "the key is wrong", http.StatusUnauthorized)
			return
		}
		r.Body = io.NopCloser(io.TeeReader(r.Body, asked))
		model.ServeHTTP(w, r)
	}))
	if len(args) == 2 {
		startBehindProxy(ts, server)
	} else {
		server.Start()
	}
	ts.Defer(server.Close)
	ts.Setenv("MODEL", strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
}

// startBehindProxy serves HTTPS at 127.0.0.2, which a sandbox reaches only through its
// proxy. The root is in $WORK/root.pem.
func startBehindProxy(ts *testscript.TestScript, server *httptest.Server) {
	const address = "127.0.0.2"
	leaf, err := newAuthority(ts).Issue(address)
	ts.Check(err)
	ts.Check(server.Listener.Close())
	server.Listener, err = net.Listen("tcp", address+":0")
	ts.Check(err)
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{*leaf}}, true
	server.StartTLS()
}

// expand FROM TO copies a file with its variables replaced.
func cmdExpand(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 2, "expand FROM TO")
	cmdWrite(ts, false, []string{args[1], os.Expand(ts.ReadFile(args[0]), ts.Getenv)})
}
