package mcp_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/cli"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/daemon"
)

const (
	oldest = "2024-11-05"
	older  = "2025-06-18"
	newest = "2026-07-28"

	png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89"
)

type (
	files = map[string]string
	args  = map[string]any
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"berth": func() {
			os.Exit(cli.Run(context.Background(), cli.Process{
				Args: os.Args[1:], Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
			}))
		},
		"noisy-server": noisyServer,
	})
}

// site is a repository and a state directory, used through the berth program.
type site struct {
	*testing.T
	home, repo string
	// url and token are set once berth serve runs, and clients then use it.
	url, token string
}

func newSite(t *testing.T, config string, content files) *site {
	t.Helper()
	s := &site{T: t, home: gittest.Dir(t), repo: gittest.New(t, content)}
	gittest.Write(t, s.home, files{"config.toml": config})
	t.Cleanup(func() {
		_, err := daemon.Dir(s.home).Stop(context.Background())
		berthtest.Must(t, err)
	})
	return s
}

func (s *site) command(arguments ...string) *exec.Cmd {
	cmd := exec.Command("berth", arguments...)
	cmd.Dir, cmd.Env = s.repo, append(gittest.Env(), "BERTH_HOME="+s.home)
	if s.url != "" && arguments[0] != "token" {
		cmd.Env = append(cmd.Env, "BERTH_SERVER="+s.url, "BERTH_TOKEN="+s.token, "BERTH_REPO=shop")
	}
	return cmd
}

func (s *site) berth(arguments ...string) string {
	s.Helper()
	cmd := s.command(arguments...)
	cmd.Stderr = s.Output()
	out, err := cmd.Output()
	berthtest.Must(s, err)
	return strings.TrimSpace(string(out))
}

// serve starts berth serve on loopback, with an operator's token.
func (s *site) serve(flags ...string) *site {
	s.Helper()
	s.berth("repo", "add", "shop", s.repo)
	s.token = s.berth("token", "create", "boss", "--role", "operator")
	server := s.command(append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	stdout, err := server.StdoutPipe()
	berthtest.Must(s, err)
	berthtest.Must(s, server.Start())
	s.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt)
		berthtest.Must(s, server.Wait())
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	berthtest.Must(s, err)
	s.url = strings.TrimSpace(url)
	return s
}

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

// setup says what a client asks for, in a way that both transports can give.
type setup struct {
	workspace, version string
	readOnly           bool
	options            sdk.ClientOptions
}

// peer is a connected client.
type peer struct {
	*testing.T
	*sdk.ClientSession
}

func (s *site) connect(c setup) peer {
	s.Helper()
	if s.url != "" {
		endpoint := fmt.Sprintf("%s/v1/mcp?repo=shop&workspace=%s&read_only=%t", s.url, c.workspace, c.readOnly)
		return s.over(&sdk.StreamableClientTransport{
			Endpoint: endpoint, HTTPClient: &http.Client{Transport: bearer(s.token)},
		}, c)
	}
	return s.over(&sdk.CommandTransport{
		Command: s.command(strings.Fields(fmt.Sprintf("mcp %s --read-only=%t", c.workspace, c.readOnly))...),
	}, c)
}

func (s *site) over(transport sdk.Transport, c setup) peer {
	s.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, &c.options).Connect(s.Context(), transport,
		&sdk.ClientSessionOptions{ProtocolVersion: c.version})
	berthtest.Must(s, err)
	s.Cleanup(func() { berthtest.Must(s, session.Close()) })
	if got := session.InitializeResult().ProtocolVersion; c.version != "" && got != c.version {
		s.Fatalf("the server speaks %s, not %s", got, c.version)
	}
	return peer{s.T, session}
}

// overBoth runs a test on stdio and on streamable HTTP, each with a site of its own.
func overBoth(t *testing.T, config string, content files, test func(*site)) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		test(newSite(t, config, content))
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		test(newSite(t, config, content).serve())
	})
}

// call checks whether a call failed, and its text for parts; one that starts
// with ! must be absent.
func (p peer) call(failed bool, name string, a args, parts ...string) *sdk.CallToolResult {
	p.Helper()
	result, err := p.CallTool(p.Context(), &sdk.CallToolParams{Name: name, Arguments: a})
	berthtest.Must(p, err)
	if result.IsError != failed || result.StructuredContent != nil {
		p.Fatalf("%s %.200v: error %t, structured %v:\n%s",
			name, a, result.IsError, result.StructuredContent, textOf(result))
	}
	has(p, textOf(result), parts...)
	return result
}

func (p peer) ok(name string, a args, parts ...string) *sdk.CallToolResult {
	p.Helper()
	return p.call(false, name, a, parts...)
}

func (p peer) fails(name string, a args, parts ...string) *sdk.CallToolResult {
	p.Helper()
	return p.call(true, name, a, parts...)
}

func (p peer) tools() []*sdk.Tool {
	p.Helper()
	list, err := p.ListTools(p.Context(), nil)
	berthtest.Must(p, err)
	return list.Tools
}

func (p peer) toolNames() (names string) {
	p.Helper()
	for _, t := range p.tools() {
		names += t.Name + " "
	}
	return names
}

func textOf(result *sdk.CallToolResult) string { return result.Content[0].(*sdk.TextContent).Text }

func has(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if absent, negated := strings.CutPrefix(part, "!"); strings.Contains(text, absent) == negated {
			tb.Errorf("want %q in:\n%.2000s", part, text)
		}
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("it never happened that %s", what)
		}
	}
}
