package berth_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
)

// desk is a user with a home, a token, a repository and no berth settings.
type desk struct {
	rt                       *berth.Runtime
	level, home, state, repo string
	env                      []string
}

func atEachLevel(t *testing.T, test func(*testing.T, *desk)) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		need.Skip(t, "needs Linux")
	}
	for _, level := range []string{"namespaces", "landlock"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			d := &desk{level: level, home: gittest.Dir(t), repo: gittest.New(t, map[string]string{
				".gitignore":   ".venv\n",
				"go.mod":       "module shop\n",
				"shop_test.go": "package shop\n\nimport \"testing\"\n\nfunc TestShop(t *testing.T) { t.TempDir() }\n",
				"package.json": `{"scripts": {"test": "node --test"}}`,
				"shop.test.js": "require('node:test')('shop', () => {})\n",
			})}
			d.state = filepath.Join(d.home, "berth")
			gittest.Write(t, d.home, map[string]string{
				".ssh/id_ed25519": "private key", ".gitconfig": "[user]\nname = Test\nemail = test@example.com\n",
			})
			d.env = []string{
				"HOME=" + d.home, "PATH=" + os.Getenv("PATH"), "PYENV_ROOT=" + os.Getenv("PYENV_ROOT"),
				"API_TOKEN=hunter2",
			}
			var err error
			d.rt, err = berth.Open(berth.WithEnv(t.Context(), d.env), berth.Options{Home: d.state})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				if err := d.rt.Close(); err != nil {
					t.Error(err)
				}
				// Overlays leave directories that their owner cannot enter.
				_ = exec.Command("chmod", "-R", "u+rwX", d.state).Run()
			})
			test(t, d)
		})
	}
}

// sandboxed is a workspace whose commands must succeed.
type sandboxed struct {
	*berth.Workspace
	desk *desk
}

func (d *desk) create(t *testing.T, name string) sandboxed {
	t.Helper()
	w, err := d.rt.Create(berth.WithEnv(t.Context(), d.env),
		api.CreateRequest{Name: name, Dir: d.repo, Sandbox: d.level})
	if fault.Is(err, fault.SandboxUnavailable) {
		need.Skip(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return sandboxed{w, d}
}

func (s sandboxed) sh(t *testing.T, script, want string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	p, err := s.Exec(berth.WithEnv(t.Context(), s.desk.env),
		api.ExecRequest{Argv: []string{"sh", "-ec", script}, TimeoutMS: (3 * time.Minute).Milliseconds()},
		api.Streams{Stdout: &stdout, Stderr: &stderr})
	if err != nil || p.ExitCode == nil || *p.ExitCode != 0 || !strings.Contains(stdout.String(), want) {
		t.Fatalf("%s: %s, %v; want %q in:\n%s%s", script, p.Reason, err, want, &stdout, &stderr)
	}
	return strings.TrimSuffix(stdout.String(), "\n")
}

// serve leaves a web server running that answers with the workspace's name, and
// returns its port.
func (s sandboxed) serve(t *testing.T, port string) string {
	t.Helper()
	need.Program(t, "node")
	need.Program(t, "curl")
	const server = `const s = require("http").createServer((_, r) => r.end(process.argv[1])).listen(+process.argv[2], "127.0.0.1", () => console.log(s.address().port))`
	return s.sh(t, fmt.Sprintf(`cd "$TMPDIR"; mkfifo up; node -e '%s' %s %s > up & head -n 1 up; rm up`,
		server, s.Name(), port), "")
}

func (s sandboxed) lacks(t *testing.T, guarantee string) bool {
	info, err := s.Info(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return slices.Contains(info.Lacks, guarantee)
}

func TestOrdinaryWorkNeedsNoSettings(t *testing.T) {
	atEachLevel(t, func(t *testing.T, d *desk) {
		w := d.create(t, "one")
		t.Run("git add and commit", func(t *testing.T) {
			w.sh(t, "echo a > a; git add a; git commit -qm 'Add a'", "")
			if got := gittest.Git(t, d.repo, "log", "-1", "--format=%s", "berth/one"); got != "Add a" {
				t.Errorf("the host's branch is at %q", got)
			}
		})
		t.Run("stash and pop", func(t *testing.T) {
			w.sh(t, "echo changed >> go.mod; git stash -q; git diff --quiet", "")
			w.sh(t, "git stash pop -q; cat go.mod; git checkout -q go.mod", "changed")
		})
		t.Run("rebase", func(t *testing.T) {
			w.sh(t,
				`git switch -qc side main; echo b > b; git add b; git commit -qm 'Add b'; git switch -q berth/one; git rebase -q side`, "")
			gittest.Git(t, d.repo, "cat-file", "-e", "berth/one:b")
		})
		t.Run("git status is equal inside and outside", func(t *testing.T) {
			inside := w.sh(t, "echo s > staged; git add staged; echo u > untracked; echo >> .gitignore; "+
				"git status --porcelain --branch --ignored", "A  staged")
			if outside := gittest.Git(t, w.Path(), "status",
				"--porcelain", "--branch", "--ignored"); inside != outside {
				t.Errorf("inside:\n%s\noutside:\n%s", inside, outside)
			}
		})
		t.Run("go test", func(t *testing.T) {
			need.Env(t, "BERTH_TEST_LONG") // this user has no build cache yet
			w.sh(t, "go test ./...", "ok")
		})
		t.Run("npm test", func(t *testing.T) {
			need.Program(t, "npm")
			w.sh(t, "npm test --no-update-notifier", "pass 1")
		})
		t.Run("a Python venv with multiprocessing", func(t *testing.T) {
			need.Program(t, "python3")
			w.sh(t,
				`python3 -m venv --without-pip .venv; .venv/bin/python -c 'import multiprocessing as m; print(m.get_context("spawn").Pool(2).map(abs, [-1, -2]))'`, "[1, 2]")
		})
		t.Run("a temp file is read by the next command", func(t *testing.T) {
			w.sh(t, "cat "+w.sh(t, `f=$(mktemp); echo kept > "$f"; echo "$f"`, ""), "kept")
		})
		t.Run("a localhost server is fetched by the next command", func(t *testing.T) {
			w.sh(t, "curl -fsS localhost:"+w.serve(t, "0"), "one")
		})
		t.Run("two workspaces use the same port", func(t *testing.T) {
			other, port := d.create(t, "two"), w.serve(t, "0")
			if !w.lacks(t, "own_localhost") {
				other.sh(t, "curl -fsS localhost:"+other.serve(t, port), "two")
			} else if !w.lacks(t, "network_closed") {
				// The port is taken, but at least it is not the wrong server that answers.
				other.sh(t, "curl -fsS localhost:"+port+" || echo refused", "refused")
			}
			w.sh(t, "curl -fsS localhost:"+port, "one")
		})
		t.Run("a unix socket joins two own processes", func(t *testing.T) {
			need.Program(t, "node")
			need.Program(t, "curl")
			const server = `require("http").createServer((_, r) => r.end("over unix")).listen("s", () => console.log("up")).on("error", e => console.log(e.code))`
			if w.sh(t, `cd "$TMPDIR"; mkfifo up; node -e '`+server+`' > up & head -n 1 up; rm up`, "") == "EACCES" &&
				d.level == "landlock" {
				t.Skip("this kernel's Landlock cannot tell the workspace's sockets from the host's")
			}
			w.sh(t, `cd "$TMPDIR"; curl -fsS --unix-socket s localhost`, "over unix")
		})
		t.Run("a background job does not hold its command up", func(t *testing.T) {
			// The job outlasts the command's time limit, and a later command can end it.
			w.sh(t, "kill "+w.sh(t, "sleep 3000 & echo $!", ""), "")
		})
		t.Run("keys and tokens are hidden", func(t *testing.T) {
			seen := w.sh(t, "env; cat "+d.home+"/.ssh/id_ed25519 ~/.ssh/id_ed25519 /proc/$PPID/environ 2>&1 || true",
				"HOME=")
			if strings.Contains(seen, "private key") || strings.Contains(seen, "hunter2") {
				t.Error("the sandbox saw a secret")
			}
		})
	})
}

func TestPortsCrossTheSandboxOnlyWhenAsked(t *testing.T) {
	atEachLevel(t, func(t *testing.T, d *desk) {
		var ports [3]int
		for i := range ports {
			server := httptest.NewServer(
				http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "host", i) }))
			t.Cleanup(server.Close)
			ports[i] = server.Listener.Addr().(*net.TCPAddr).Port
		}
		gittest.Write(t, d.state, map[string]string{
			"config.toml": fmt.Sprintf("[sandbox]\nhost_ports = [%d]\nhosts = ['127.0.0.1:%d']\n", ports[0], ports[1]),
		})
		w := d.create(t, "one")
		var req api.ForwardRequest
		if _, err := fmt.Sscan(w.serve(t, "0"), &req.Port); err != nil {
			t.Fatal(err)
		}
		w.sh(t, fmt.Sprint("curl -fsS localhost:", ports[0]), "host0")
		w.sh(t, fmt.Sprint("curl -fsS --noproxy '' 127.0.0.1:", ports[1]), "host1")
		w.sh(t, fmt.Sprint("curl -fsS --noproxy '' --socks5-hostname ${HTTP_PROXY#http://} 127.0.0.1:", ports[1]),
			"host1")
		w.sh(t, fmt.Sprint("curl -sS --noproxy '' 127.0.0.1:", ports[2]), "the sandbox blocked")
		if !w.lacks(t, "network_closed") {
			w.sh(t, fmt.Sprint("curl -fsS 127.0.0.1:", ports[2], " || echo refused"), "refused")
		}

		forward, err := w.Forward(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.Get(forward.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != "one" {
			t.Errorf("%s answered %q, %v", forward.URL, body, err)
		}
		req.HostPort = ports[2]
		if _, err := w.Forward(t.Context(), req); !fault.Is(err, fault.Busy) {
			t.Errorf("forwarding from a port that is taken: %v", err)
		}
	})
}
