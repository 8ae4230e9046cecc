//go:build linux

package local_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/provider"
)

func TestCommandsHaveNoPrivileges(t *testing.T) {
	eachLevel(t, func(_ *testing.T, m *machine) {
		b := m.start()
		b.prints(`awk '/^(CapPrm|CapEff|CapAmb|NoNewPrivs|Seccomp):/ {print $2 + 0}' /proc/self/status | xargs`,
			"0 0 0 1 2")
		b.refuses("cat /proc/$PPID/environ")
		if m.spec.Level == "namespaces" {
			b.prints(
				`echo $PPID; test $(id -u) != 0; test ! -w /proc/sys/kernel/core_pattern; test ! -w /usr; test ! -w /; getent passwd $(id -u) | cut -d: -f6`, "1\n"+m.spec.Home)
			b.prints(`awk -F: 'NR > 2 {print $1}' /proc/net/dev | xargs -n 1 | grep -x 'lo\|eth.*\|en.*'`, "lo")
		}
	})
}

func TestNoSignalThatCanBeCaughtEndsTheGuest(t *testing.T) {
	eachLevel(t, func(_ *testing.T, m *machine) {
		b := m.start()
		// All but SIGKILL, SIGSTOP and the three that C libraries keep for themselves.
		b.run("for s in $(seq 1 8) $(seq 10 18) $(seq 20 31) $(seq 35 64); do kill -$s $PPID 2>/dev/null || :; " +
			"done; sleep 0.1")
		b.prints("echo still here", "still here")
	})
}

func TestTemporarySpaceSharedMemoryAndTerminalsWork(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		m.spec.HostEnv = append(m.spec.HostEnv, "TMPDIR=/nonexistent")
		b := m.start()
		b.run(
			`rm "$(mktemp -p /dev/shm)"; echo x > /dev/stdout; head -c 1 /dev/urandom > /dev/null; echo x > "$TMPPREFIX"`)
		file := b.run(`f=$(mktemp); echo kept > "$f"; echo "$f"`)
		b = m.start()
		b.prints("cat "+file, "kept")
		need.Program(t, "script")
		if tty := b.run("script -qec tty /dev/null"); !strings.HasPrefix(tty, "/dev/pts/") {
			t.Errorf("the terminal is %q", tty)
		}
	})
}

func TestCachesAreWarmAndWritableAndStayTheUsersOwn(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "namespaces")
	gittest.Write(t, m.home, map[string]string{
		".cache/go-build/a/old": "warm", ".cache/go-build/gone": "gone", "go/pkg/mod/m/f": "module",
		".cargo/registry/crate": "crate", ".cargo/credentials.toml": "secret", ".npm/_cacache/p": "package",
		".npm/_logs/log": "secret",
	})
	b := m.start()
	b.prints(`cat "$GOCACHE/a/old" "$GOMODCACHE/m/f" ~/.cargo/registry/crate ~/.npm/_cacache/p`,
		"warmmodulecratepackage")
	b.run(
		`cd "$GOCACHE"; printf er >> a/old; printf new > a/new; rm gone; mkdir "$GOMODCACHE/n"; touch "$GOMODCACHE/n/f"; chmod a-w "$GOMODCACHE/n"`)
	b.cannotRead(m.home + "/.cargo/credentials.toml")
	b.cannotRead(m.home + "/.npm/_logs/log")
	const changed = `cd "$GOCACHE"; test ! -e gone; cat a/old a/new`
	m.start().prints(changed, "warmernew")
	m.spec.Visitor = true
	m.start().prints(changed+"; echo x > visited", "warmernew")
	if _, err := os.Stat(m.home + "/.cache/go-build/a/new"); err == nil ||
		gittest.Read(t, m.home, ".cache/go-build/a/old")+gittest.Read(t, m.home, ".cache/go-build/gone") != "warmgone" {
		t.Error("a write reached the user's cache")
	}
}

func TestWithoutMountsGoModulesComeFromTheUsersCache(t *testing.T) {
	t.Parallel()
	need.Program(t, "go")
	m := newMachine(t, "landlock")
	gittest.Write(t, m.home, map[string]string{
		"go/pkg/mod/cache/download/example.com/m/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"go/pkg/mod/cache/download/example.com/m/@v/v1.0.0.mod":  "module example.com/m\n",
	})
	b := m.start()
	b.prints(`GOFLAGS=-modcacherw GOSUMDB=off GOPROXY=${GOPROXY%%,*} go list -m example.com/m@v1.0.0`,
		"example.com/m v1.0.0")
	b.refuses("echo x > " + m.home + "/go/pkg/mod/new")
}

func TestTheHostsSocketsAreOutOfReach(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		need.Program(t, "node")
		dir, err := os.MkdirTemp("", "s") //nolint:usetesting // a socket's path must be short
		must(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		b := m.start()
		for address, script := range map[string]string{
			dir + "/s": `"` + dir + `/s"`,
			"@" + strings.Repeat("s", 107-len(dir)) + dir: `"\0` + strings.Repeat("s", 107-len(dir)) + dir + `"`,
		} {
			listener, err := net.Listen("unix", address)
			must(t, err)
			t.Cleanup(func() { _ = listener.Close() })
			connect := `node -e 'require("net").connect(` + script + `, () => process.exit(0))'`
			must(t, exec.Command("sh", "-c", connect).Run())
			b.refuses(connect)
		}
	})
}

func TestNestedSandboxesRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "namespaces")
	b := m.start()
	t.Run("bubblewrap", func(t *testing.T) {
		need.Program(t, "bwrap")
		proc := "--proc /proc"
		if b.run("grep -c ' /proc/sys ' /proc/self/mountinfo || true") != "0" {
			proc = "" // root without mapped mounts
		}
		b.prints("bwrap --unshare-all --ro-bind / / --dev /dev "+proc+" echo nested", "nested")
	})
	t.Run("Chromium", func(t *testing.T) {
		need.Env(t, "BERTH_TEST_LONG")
		need.Program(t, "chromium")
		b.prints(`echo '<script>document.write(6 * 7)</script>' > page.html
			timeout 120 chromium --headless --dump-dom "file://$PWD/page.html" 2> log | grep -o '>42' || cat log`,
			">42")
	})
}

func TestProcessesThatOutliveAKilledGuestAreFound(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "landlock")
	b := m.start()
	running := witness(m, b)
	var guest int
	_, err := fmt.Sscan(b.run("echo $PPID"), &guest)
	must(t, err)
	must(t, syscall.Kill(guest, syscall.SIGKILL))
	must(t, m.provider.Teardown(t.Context(), m.spec.Place, provider.Hibernate))
	if running() {
		t.Error("a process survived")
	}
}

func TestAProcessLimitHoldsOrIsReportedAsLacking(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		m.spec.Limits.Processes = 200
		b := m.start()
		limit := sandbox.Limit(m.spec.Dir, m.spec.Limits)
		if lacking := slices.Contains(b.Lacks, provider.ResourceLimits); lacking == limit.Delegated() {
			t.Fatalf("lacking: %v, with cgroups delegated: %v", lacking, limit.Delegated())
		} else if lacking {
			return
		}
		b.refuses(`trap 'kill 0' EXIT; for i in $(seq 250); do sleep 600 & done; trap 'trap "" TERM; kill 0' EXIT`)
		must(t, m.provider.Teardown(t.Context(), m.spec.Place, provider.Hibernate))
		if _, err := os.Stat(limit.Dirs()[0]); !os.IsNotExist(err) {
			t.Errorf("the cgroup was left behind: %v", err)
		}
	})
}

// The test runs itself again in a user namespace, where it is root and sets a
// limit that binds only that namespace.
func TestTheLevelIsWhatReallyStarts(t *testing.T) {
	t.Parallel()
	const variable = "BERTH_TEST_NESTED"
	switch os.Getenv(variable) {
	case "root":
		m := newMachine(t, "")
		b := m.start()
		b.prints("echo $PPID; test $(id -u) != 0; test ! -w /proc/sys/kernel/core_pattern; echo x > f", "1")
	case "refused":
		must(t, os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0))
		m := newMachine(t, "")
		gittest.Write(t, m.home, map[string]string{"notes": "mine"})
		_, err := m.provider.Provision(t.Context(), m.spec)
		if !fault.Is(err, fault.SandboxUnavailable) {
			t.Fatalf("with no fallback accepted: %v", err)
		}
		if hint := fault.From(err).Hint; !strings.Contains(hint, "doctor --fix") ||
			!strings.Contains(hint, "doctor --accept landlock") {
			t.Errorf("the hint is %q", hint)
		}
		m.spec.Fallback = "landlock"
		b := m.start()
		b.cannotRead(filepath.Join(m.home, "notes"))
		if b.Level != "landlock" || !slices.Contains(b.Lacks, provider.OwnLocalhost) {
			t.Errorf("got %s, lacking %v", b.Level, b.Lacks)
		}
		m.spec.Level = "namespaces"
		if _, err := m.provider.Provision(t.Context(), m.spec); !fault.Is(err, fault.SandboxUnavailable) {
			t.Errorf("demanding namespaces: %v", err)
		}
	default:
		newMachine(t, "namespaces").start()
		for _, situation := range []string{"root", "refused"} {
			cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), variable+"="+situation)
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Cloneflags:  syscall.CLONE_NEWUSER,
				UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
				GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
			}
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%s: %v\n%s", situation, err, output)
			}
		}
	}
}
