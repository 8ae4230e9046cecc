package mcp_test

import (
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth/berth/internal/agent/mcp"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
)

// noisyServer echoes its protocol, after a stray print and a child that uses
// both standard streams.
func noisyServer() {
	in, out, err := mcp.TakeStdio()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("a stray print")
	child := exec.Command("sh", "-c", "cat; echo a child")
	child.Stdin, child.Stdout = os.Stdin, os.Stdout
	if err := child.Run(); err != nil {
		log.Fatal(err)
	}
	if _, err := io.Copy(out, in); err != nil {
		log.Fatal(err)
	}
}

func TestNothingElseCanUseTheProtocolsStreams(t *testing.T) {
	t.Parallel()
	var stderr strings.Builder
	server := exec.Command("noisy-server")
	server.Stdin, server.Stderr = strings.NewReader("the protocol"), &stderr
	out, err := server.Output()
	berthtest.Must(t, err)
	if string(out) != "the protocol" || stderr.String() != "a stray print\na child\n" {
		t.Errorf("stdout has %q, and stderr %q", out, &stderr)
	}
}

func TestAServerThatIsStartedInTheWrongPlaceExplainsOnItsFirstCall(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", files{"berth.toml": "[[check]]\nrun = 'no-such-compiler --version'"})
	elsewhere := gittest.Dir(t)
	thin := func(arguments ...string) peer {
		cmd := s.command(arguments...)
		cmd.Dir, cmd.Env = elsewhere, []string{"BERTH_HOME=" + s.home, "PATH=" + os.Getenv("PATH")}
		return s.over(&sdk.CommandTransport{Command: cmd}, setup{})
	}
	thin("mcp", "fix").fails("Glob", args{"pattern": "*"}, elsewhere, "berth -C REPOSITORY mcp")
	thin("mcp").fails("ListWorkspaces", nil, elsewhere, "berth -C REPOSITORY mcp")

	thin("-C", s.repo, "mcp").fails("CreateWorkspace", args{"name": "fix"}, "not ready", "no-such-compiler")
	thin("-C", s.repo, "mcp", "fix").fails("Glob", args{"pattern": "*"}, "not_ready", "no-such-compiler",
		"berth ready fix")
	thin("-C", s.repo, "mcp", "fix", "--insist").ok("Glob", args{"pattern": "*"}, "berth.toml")
}

func TestABoundServerFollowsItsNameAndDoesNotUndoARemoval(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", files{"a": "one\n"})
	p := s.connect(setup{workspace: "fix"})
	p.ok("Read", args{"file_path": "a"})
	s.berth("rm", "fix")
	p.fails("Read", args{"file_path": "a"}, "not_found")
	p.fails("Read", args{"file_path": "a"}, "not_found")
	s.berth("new", "fix")
	p.ok("Read", args{"file_path": "a"}, "one")
}

func TestAClientThatLeavesTakesItsChildAgentsWithIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, "agents.harnesses.h.command = ['sleep', '600']\nagents.types.t.harnesses = ['h']", files{"a": ""})
	p := s.connect(setup{workspace: "fix"})
	p.ok("StartAgent", args{"agent_type": "t", "instructions": "Rest", "isolation": "shared", "wait": false})
	running := func() bool { return strings.Contains(s.berth("ps", "fix", "--json"), `"running"`) }
	s.eventually("the child began", running)
	berthtest.Must(t, p.Close())
	s.eventually("the child ended", func() bool { return !running() })
}
