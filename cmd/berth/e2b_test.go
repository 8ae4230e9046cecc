package main

import (
	"bufio"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/kubetest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/netnstest"
)

// These tests run E2B's own SDK. Each has only loopback, as the engines' tests do.

func TestRealE2B(t *testing.T) {
	need.Env(t, "BERTH_TEST_E2B")
	if netnstest.Enter(t) {
		newE2BSite(t).runSuite("")
	}
}

func TestDockerE2B(t *testing.T) {
	t.Parallel()
	newE2BSite(t, "DOCKER_HOST="+need.Env(t, "BERTH_TEST_DOCKER")).
		runSuite("provider = 'docker'\nimage = 'localhost/berth-test:git'")
}

func TestKubernetesE2B(t *testing.T) {
	t.Parallel()
	c := kubetest.New(t)
	newE2BSite(t, "KUBECONFIG="+c.Kubeconfig).runSuite(fmt.Sprintf("provider = 'kubernetes'\nimage = %q", c.Image))
}

func TestRealE2BQuickStart(t *testing.T) {
	need.Env(t, "BERTH_TEST_E2B")
	if !netnstest.Enter(t) {
		return
	}
	s := newE2BSite(t)
	page := gittest.Read(t, "../../docs", "e2b.md")
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)[1]
	}
	gittest.Write(t, s.project, map[string]string{"hello.mts": block("ts")})
	programs, _ := filepath.Glob(filepath.Join(s.project, "*.mts"))
	s.output(slices.Concat(
		strings.Fields("tsc --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node"),
		[]string{"--allowImportingTsExtensions"}, programs)...)

	commands := block("sh")
	server, rest, _ := strings.Cut(commands, " &\n")
	s.serve(strings.Fields(server)...)
	// The package is installed already, and there is no network to do it again.
	got := s.output("sh", "-ec", "npm() { :; }\n"+rest)
	if want := strings.TrimSpace(block("text")); got != want {
		t.Errorf("the quick start printed\n%s\nand the page says\n%s", got, want)
	}
}

// e2bSite is a state directory, and a project that has the SDK and testdata/e2b.
type e2bSite struct {
	*testing.T
	home, project string
	env           []string
}

func newE2BSite(t *testing.T, env ...string) *e2bSite {
	tools := need.Env(t, "BERTH_TEST_E2B")
	s := &e2bSite{T: t, home: gittest.Dir(t), project: gittest.Dir(t)}
	berthtest.Must(t, os.CopyFS(s.project, os.DirFS("testdata/e2b")))
	berthtest.Must(t, os.Symlink(filepath.Join(tools, "node_modules"), filepath.Join(s.project, "node_modules")))
	s.env = slices.Concat(gittest.Env(), env, []string{
		"BERTH_HOME=" + s.home, "E2B_DOMAIN=e2b.invalid",
		"PATH=" + tools + "/node/bin:" + tools + "/node_modules/.bin:" + os.Getenv("PATH"),
	})
	return s
}

func (s *e2bSite) command(argv ...string) *exec.Cmd {
	cmd := exec.Command("env", argv...) // which searches the site's PATH
	cmd.Env, cmd.Dir = s.env, s.project
	return cmd
}

func (s *e2bSite) output(argv ...string) string {
	s.Helper()
	cmd := s.command(argv...)
	cmd.Stderr = s.Output()
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s: %v\n%s", argv[0], err, out)
	}
	return strings.TrimSpace(string(out))
}

// serve starts a server, and returns its URL.
func (s *e2bSite) serve(argv ...string) string {
	server := s.command(argv...)
	var log strings.Builder
	server.Stderr = &log
	stdout, err := server.StdoutPipe()
	berthtest.Must(s, err)
	berthtest.Must(s, server.Start())
	s.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		err := server.Wait()
		trouble := regexp.MustCompile(`.*(panic|"level":"ERROR").*`).FindAllString(log.String(), -1)
		if err != nil || trouble != nil {
			s.Errorf("the server ended with %v, and logged:\n%s", err, strings.Join(trouble, "\n"))
		}
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	berthtest.Must(s, err)
	return strings.TrimSpace(url)
}

// runSuite has one replica answer the control API and another the sandboxes' own, so that
// most requests are passed on. The template has the lines that choose a provider.
func (s *e2bSite) runSuite(template string) {
	host := func() string {
		web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		s.Cleanup(web.Close)
		return web.Listener.Addr().String()
	}
	open, approved := host(), host()
	gittest.Write(s, s.home, map[string]string{"config.toml": fmt.Sprintf(`
sandbox.hosts = [%q]
tasks.hosts = [%q]
[e2b.templates.base]
%[3]s
[e2b.templates.shop]
%[3]s
repository = "shop"
env = { FROM_TEMPLATE = "yes" }
`, open, approved, template)})
	repo := gittest.New(s, map[string]string{
		"berth.toml": "[[setup]]\nrun = 'echo set up >built'\n", ".gitignore": "built\n",
	})
	s.output("berth", "repo", "add", "shop", repo)
	token := func(args ...string) string { return s.output(append([]string{"berth", "token", "create"}, args...)...) }
	replica := []string{"berth", "serve", "--listen", "127.0.0.1:0"}
	s.env = append(s.env,
		"E2B_API_KEY="+token("app", "--role", "agent"), "READER_KEY="+token("viewer", "--role", "reader"),
		"STRANGER_KEY="+token("app", "--role", "operator", "--tenant", "other"),
		"E2B_API_URL="+s.serve(replica...), "E2B_SANDBOX_URL="+s.serve(replica...),
		"OPEN_HOST="+open, "APPROVED_HOST="+approved)
	files, _ := filepath.Glob(filepath.Join(s.project, "*.test.mts"))
	suite := s.command(append([]string{"node", "--test", "--test-concurrency=2", "--test-reporter=spec"}, files...)...)
	suite.Stdout = s.Output()
	suite.Stderr = suite.Stdout
	berthtest.Must(s, suite.Run())
}
