package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// site is a state directory and a repository, with a runtime for them.
type site struct {
	sdk.Runtime
	t   *testing.T
	ctx context.Context
	// home is BERTH_HOME. Repo has a README, and a server knows it by this path.
	home, repo string
	env        []string
	// url and stop are the server's, if there is one.
	url  string
	stop func()
}

// both runs a test twice: with the library, and with an operator's client of a real berth serve.
func both(t *testing.T, test func(*testing.T, *site)) {
	t.Run("embedded", func(t *testing.T) { test(t, embedded(t)) })
	t.Run("remote", func(t *testing.T) { test(t, remote(t)) })
}

func newSite(t *testing.T) *site {
	dir := got(filepath.EvalSymlinks(t.TempDir()))(t)
	s := &site{t: t, home: filepath.Join(dir, "home"), repo: filepath.Join(dir, "repo")}
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=/nonexistent", "BERTH_HOME=" + s.home,
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com",
		"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com",
	}
	s.ctx = berth.WithEnv(t.Context(), s.env)
	must(t, os.Mkdir(s.home, 0o700))
	s.run("git", "init", "-q", "-b", "main", "--template=", s.repo)
	s.commit(map[string]string{"README": "hello\n"})
	return s
}

func embedded(t *testing.T) *site {
	s := newSite(t)
	s.Runtime = got(sdk.From(berth.Open(s.ctx, berth.Options{})))(t)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func remote(t *testing.T) *site {
	s := newSite(t)
	s.berth("repo", "add", "repo", s.repo)
	s.serve("127.0.0.1:0")
	s.Runtime = s.as("operator")
	return s
}

// serve starts the server, which s.stop ends as an operator would.
func (s *site) serve(address string) {
	cmd := exec.Command(program(s.t, "cmd/berth"), "serve", "--listen", address)
	cmd.Env = s.env
	lines, stop := start(s.t, cmd)
	s.url, s.stop = nextLine(s.t, lines), stop
}

// as returns a client that has a new token, which is named after its role.
func (s *site) as(role string) sdk.Runtime {
	token := s.berth("token", "create", role, "--role", role)
	rt := got(sdk.From(client.New(client.Options{Server: s.url, Token: token})))(s.t)
	s.t.Cleanup(func() { must(s.t, rt.Close()) })
	return rt
}

// berth runs the command line on the site's state, and returns what it printed.
func (s *site) berth(args ...string) string { return s.run(program(s.t, "cmd/berth"), args...) }

func (s *site) run(name string, args ...string) string {
	s.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Env, cmd.Stderr = s.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// commit adds files to the repository.
func (s *site) commit(files map[string]string) {
	for name, content := range files {
		path := filepath.Join(s.repo, name)
		must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(s.t, os.WriteFile(path, []byte(content), 0o644))
	}
	s.run("git", "-C", s.repo, "add", "-A")
	s.run("git", "-C", s.repo, "commit", "-qm", "Add files")
}

// configure replaces the operator's config.toml.
func (s *site) configure(text string) {
	must(s.t, os.WriteFile(filepath.Join(s.home, "config.toml"), []byte(text), 0o600))
}

func (s *site) create(name string) sdk.Workspace {
	s.t.Helper()
	return got(s.Create(s.ctx, api.CreateRequest{Dir: s.repo, Name: name}))(s.t)
}

// open opens a session that is closed when the test ends.
func (s *site) open(ws sdk.Workspace, opts sdk.SessionOptions) sdk.Session {
	s.t.Helper()
	session := got(ws.OpenSession(s.ctx, opts))(s.t)
	s.t.Cleanup(func() { must(s.t, session.Close(context.Background())) })
	return session
}

// with opens a session that has custom tools.
func (s *site) with(ws sdk.Workspace, tools ...tool.Definition) sdk.Session {
	s.t.Helper()
	return s.open(ws, sdk.SessionOptions{Tools: tools})
}

// call makes a call whose arguments are JSON. Its result may be an error for the model.
func (s *site) call(session sdk.Toolbox, name, arguments string) api.ToolResult {
	s.t.Helper()
	return got(session.Call(s.ctx, api.ToolCall{Tool: name, Arguments: json.RawMessage(arguments)}))(s.t)
}

// read returns a file of a workspace.
func (s *site) read(ws sdk.Files, path string) string {
	s.t.Helper()
	var content strings.Builder
	got(ws.ReadFile(s.ctx, api.FileRequest{Path: path}, &content))(s.t)
	return content.String()
}

// events returns a workspace's events of one type.
func (s *site) events(ws sdk.Identity, kind string) (found []api.Event) {
	s.t.Helper()
	for event, err := range s.Events(s.ctx, api.EventsRequest{Workspace: ws.ID()}) {
		must(s.t, err)
		if event.Type == kind {
			found = append(found, event)
		}
	}
	return found
}

// start starts a program and returns its output. It is terminated by stop, or when the test ends.
func start(t *testing.T, cmd *exec.Cmd) (lines *bufio.Reader, stop func()) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out := got(cmd.StdoutPipe())(t)
	must(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		_ = cmd.Wait()                          // the signal is its exit status
		if t.Failed() {
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), &stderr)
		}
	})
	t.Cleanup(stop)
	return bufio.NewReader(out), stop
}

func nextLine(t *testing.T, lines *bufio.Reader) string {
	t.Helper()
	return strings.TrimSpace(got(lines.ReadString('\n'))(t))
}

// programs is a directory of berth's own programs. They are built from the
// checkout as they are needed, unless BERTH_TEST_PROGRAMS names one that has them.
var programs = os.Getenv("BERTH_TEST_PROGRAMS")

func program(t *testing.T, pkg string) string {
	t.Helper()
	path := filepath.Join(programs, filepath.Base(pkg))
	if _, err := os.Stat(path); err != nil {
		if out, err := exec.Command("go", "-C", "../..", "build", "-o", path, "./"+pkg).CombinedOutput(); err != nil {
			t.Fatalf("build %s: %v\n%s", pkg, err, out)
		}
	}
	return path
}

func TestMain(m *testing.M) {
	if os.Getenv("AGENT_TEST_MAIN") != "" {
		main()
		return
	}
	if programs == "" {
		dir, err := os.MkdirTemp("", "programs-")
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		defer os.RemoveAll(dir)
		programs = dir
	}
	m.Run()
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

// says checks a tool's result. The code is empty for one that is no error.
func says(t *testing.T, result api.ToolResult, code fault.Code, part string) {
	t.Helper()
	if result.Code != code || result.IsError != (code != "") || !strings.Contains(result.Text, part) {
		t.Fatalf("got %.2000q with the code %q, want %q with the code %q", result.Text, result.Code, part, code)
	}
}
