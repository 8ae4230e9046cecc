package main

import (
	"net"
	"net/http/httptest"
	"os"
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
	commands["model"], commands["expand"] = cmdModel, cmdExpand
	testscript.Run(t, testscript.Params{
		Dir: "testdata/agents", Cmds: commands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", programs+":"+env.Getenv("PATH"))
			return setUpScript(env)
		},
	})
}

// model FILE serves a script on the port $MODEL. When the script has ended, the
// file $WORK/heard has the result of each call on a line.
func cmdModel(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 1, "model FILE")
	t, heard := testOf(ts), ts.Getenv("WORK")+"/heard"
	ts.Check(os.RemoveAll(heard))
	server := httptest.NewServer(modeltest.New(os.Expand(ts.ReadFile(args[0]), ts.Getenv), func(results []string) {
		if err := os.WriteFile(heard, []byte(strings.Join(results, "\n")+"\n"), 0o644); err != nil {
			t.Error(err)
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("MODEL", strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
}

// expand FROM TO copies a file with its variables replaced.
func cmdExpand(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 2, "expand FROM TO")
	cmdWrite(ts, false, []string{args[1], os.Expand(ts.ReadFile(args[0]), ts.Getenv)})
}
