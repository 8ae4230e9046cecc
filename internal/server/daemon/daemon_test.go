package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/protocol/httpwire"
)

const asDaemon = "run-as-daemon"

// TestMain lets the test binary be the daemon that its tests start.
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != asDaemon {
		os.Exit(m.Run())
	}
	idle, _ := time.ParseDuration(os.Args[3])
	err := Run(context.Background(), Dir(os.Args[2]), func(context.Context, *slog.Logger) (Service, error) {
		if idle == 0 {
			return nil, fault.New(fault.Unsupported, "made by a newer berth").WithHint("upgrade")
		}
		return mirror{os.Args[2], idle}, nil
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// mirror answers with what its process is like. It is busy while a file says so.
type mirror struct {
	dir  string
	idle time.Duration
}

func (m mirror) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	cwd, _ := os.Getwd()
	httpwire.Reply(w, api.Collection{Orphans: os.Getpid(), Kept: os.Environ(), Finished: []string{cwd}})
}

func (m mirror) Busy() []string {
	names, _ := os.ReadFile(filepath.Join(m.dir, "busy"))
	return strings.Fields(string(names))
}
func (mirror) Awaited(context.Context) bool { return false }

func (m mirror) Idle() time.Duration { return m.idle }
func (m mirror) Close() error        { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func launcherAt(t *testing.T, dir string, idle time.Duration) Launcher {
	t.Cleanup(func() {
		_, err := Dir(dir).Stop(context.WithoutCancel(t.Context()))
		must(t, err)
	})
	return Launcher{Dir: Dir(dir), Args: []string{asDaemon, dir, idle.String()}, Env: []string{"ONLY=this"}}
}

func newLauncher(t *testing.T, idle time.Duration) Launcher {
	t.Parallel()
	return launcherAt(t, t.TempDir(), idle)
}

func connect(t *testing.T, l Launcher) (*client.Client, int) {
	t.Helper()
	c, err := l.Connect(t.Context())
	must(t, err)
	seen, err := c.GC(t.Context())
	must(t, err)
	return c, seen.Orphans
}

// start starts the daemon and leaves no connection open.
func start(t *testing.T, l Launcher) card {
	t.Helper()
	conn, c, err := l.dialOrStart(t.Context())
	must(t, err)
	must(t, conn.Close())
	return c
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func gone(pid int) func() bool { return func() bool { return syscall.Kill(pid, 0) != nil } }

func TestSixteenClientsAtOnceShareOneDaemon(t *testing.T) {
	l := newLauncher(t, time.Hour)
	pids := make([]int, 16)
	var clients sync.WaitGroup
	for i := range pids {
		clients.Go(func() {
			c, err := l.Connect(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			seen, _ := c.GC(t.Context())
			pids[i] = seen.Orphans
		})
	}
	clients.Wait()
	log, _ := os.ReadFile(l.Dir.file(logFile))
	if pids[0] == 0 || len(slices.Compact(pids)) != 1 || strings.Count(string(log), "msg=started") > 1 {
		t.Fatalf("pids %v, log:\n%s", pids, log)
	}
}

func TestTheDaemonInheritsNothing(t *testing.T) {
	l := launcherAt(t, t.TempDir(), time.Hour) // not parallel: the pipe below leaks into any child
	var pipe [2]int
	must(t, syscall.Pipe(pipe[:]))
	c, _ := connect(t, l)
	must(t, syscall.Close(pipe[1]))
	must(t, syscall.SetNonblock(pipe[0], true))
	r := os.NewFile(uintptr(pipe[0]), "pipe")
	defer r.Close()
	must(t, r.SetReadDeadline(time.Now().Add(30*time.Second)))
	if _, err := io.ReadAll(r); err != nil {
		t.Errorf("the daemon holds its starter's pipe open: %v", err)
	}
	seen, err := c.GC(t.Context())
	must(t, err)
	if !slices.Equal(seen.Kept, l.Env) || seen.Finished[0] != "/" {
		t.Errorf("environment %q in %q", seen.Kept, seen.Finished)
	}
}

func TestALongStateDirectoryGetsAShortPrivateSocket(t *testing.T) {
	t.Parallel()
	l := launcherAt(t, filepath.Join(t.TempDir(), strings.Repeat("long", 40)), time.Hour)
	first := start(t, l)
	dir, err := os.Stat(filepath.Dir(first.Socket))
	must(t, err)
	if len(first.Socket) > maxSocketPath || dir.Mode().Perm() != 0o700 {
		t.Fatalf("%s in a directory of mode %v", first.Socket, dir.Mode())
	}
	must(t, os.Chmod(filepath.Dir(first.Socket), 0o777))
	if _, _, err := l.Dir.dial(); err == nil {
		t.Error("dialled a socket that another user could have replaced")
	}
	must(t, os.Chmod(filepath.Dir(first.Socket), 0o700))

	must(t, syscall.Kill(first.PID, syscall.SIGKILL))
	eventually(t, "killed", gone(first.PID))
	second := start(t, l)
	_, err = l.Dir.Stop(t.Context())
	must(t, err)
	for _, c := range []card{first, second} {
		if _, err := os.Stat(filepath.Dir(c.Socket)); err == nil {
			t.Errorf("%s was left behind", c.Socket)
		}
	}
}

func TestARequestWithoutTheTokenIsRefused(t *testing.T) {
	l := newLauncher(t, time.Hour)
	start(t, l)
	token, err := os.ReadFile(l.Dir.file(tokenFile))
	must(t, err)
	if file, _ := os.Stat(l.Dir.file(tokenFile)); file.Mode().Perm() != 0o600 {
		t.Errorf("the token has the mode %v", file.Mode())
	}
	must(t, l.Dir.publish(tokenFile, nil))
	c, err := l.Connect(t.Context())
	must(t, err)
	if _, err := c.GC(t.Context()); !fault.Is(err, fault.Unauthorized) {
		t.Errorf("got %v", err)
	}
	must(t, l.Dir.publish(tokenFile, token))
}

func TestAClientOutlivesAKilledDaemon(t *testing.T) {
	c, pid := connect(t, newLauncher(t, time.Hour))
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	eventually(t, "killed", gone(pid))
	eventually(t, "a new daemon answers", func() bool {
		seen, err := c.GC(t.Context())
		return err == nil && seen.Orphans != pid
	})
}

func TestTheDaemonLeavesOnlyWithNoClientAndNothingBusy(t *testing.T) {
	const idle = 200 * time.Millisecond
	l := newLauncher(t, idle)
	busy := filepath.Join(string(l.Dir), "busy")
	conn, c, err := l.dialOrStart(t.Context())
	must(t, err)
	for _, next := range []func() error{
		func() error { defer conn.Close(); return os.WriteFile(busy, []byte("fix"), 0o600) },
		func() error { return os.Remove(busy) },
	} {
		time.Sleep(4 * idle)
		if gone(c.PID)() {
			t.Fatal("it left while in use")
		}
		must(t, next())
	}
	eventually(t, "it leaves", gone(c.PID))
}

func TestNoRequestIsLostToADaemonThatIsLeaving(t *testing.T) {
	l := newLauncher(t, 20*time.Millisecond)
	for pause := time.Duration(0); pause < 120*time.Millisecond; pause += 6 * time.Millisecond {
		time.Sleep(pause)
		conn, _, err := l.dialOrStart(t.Context())
		must(t, err)
		_, err = l.Dir.ask(t.Context(), conn, http.MethodGet, statusPath)
		must(t, err)
	}
}

func TestTheDaemonLeavesWithItsStateDirectory(t *testing.T) {
	l := newLauncher(t, time.Hour)
	_, old := connect(t, l)
	must(t, os.RemoveAll(string(l.Dir)))
	_, successor := connect(t, l)
	eventually(t, "the old one leaves", gone(old))
	if _, now := connect(t, l); now != successor {
		t.Error("it took its successor's socket with it")
	}
}

func TestANewerClientReplacesAnIdleDaemonAndNamesABusyOne(t *testing.T) {
	l := newLauncher(t, time.Hour)
	older := start(t, l)
	older.Build.Version, older.Build.Time = "v0.0.1", time.Unix(1, 0)
	must(t, l.Dir.publishCard(older))
	busy := filepath.Join(string(l.Dir), "busy")
	must(t, os.WriteFile(busy, []byte("fix"), 0o600))
	var note string
	ctx := caller.WithProgress(t.Context(), func(p api.Progress) { note = p.Message })
	conn, _, err := l.Dir.dial()
	must(t, err)
	conn, err = l.replace(ctx, conn, older)
	must(t, err)
	conn.Close()
	if gone(older.PID)() || !strings.Contains(note, "v0.0.1") || !strings.Contains(note, "fix") {
		t.Fatalf("the note was %q", note)
	}
	must(t, os.Remove(busy))
	// The daemon counts a connection until it has seen it closed.
	eventually(t, "the idle older daemon is replaced", func() bool {
		conn, now, err := l.Dir.dial()
		must(t, err)
		if now.PID == older.PID {
			conn, err = l.replace(ctx, conn, older)
			must(t, err)
		}
		conn.Close()
		return now.PID != older.PID
	})

	successor := start(t, l)
	successor.Build.Version, successor.Build.Time = "v0.0.2", time.Unix(2, 0)
	must(t, l.Dir.publishCard(successor))
	must(t, os.WriteFile(busy, []byte("fix"), 0o600))
	_, err = l.Connect(ctx)
	must(t, err)
	if !strings.Contains(note, "v0.0.2") {
		t.Errorf("connecting did not try to replace it; the note was %q", note)
	}
	must(t, os.Remove(busy))
}

func TestAnOlderClientLeavesANewerDaemonAlone(t *testing.T) {
	l := newLauncher(t, time.Hour)
	newer := start(t, l)
	newer.Build.Version, newer.Build.Time = "v99.0.0", time.Now().Add(time.Hour)
	must(t, l.Dir.publishCard(newer))
	if _, pid := connect(t, l); pid != newer.PID {
		t.Fatal("it was replaced")
	}
}

func TestACallerInAnotherNamespaceIsTold(t *testing.T) {
	if runtime.GOOS != "linux" {
		need.Skip(t, "needs Linux")
	}
	l := newLauncher(t, time.Hour)
	c := start(t, l)
	c.Within["mount namespace"] = "mnt:[1]"
	must(t, l.Dir.publishCard(c))
	if _, err := l.Connect(t.Context()); !fault.Is(err, fault.Unsupported) ||
		!strings.Contains(err.Error(), "mount namespace") {
		t.Fatalf("got %v", err)
	}
}

func TestAFailureToStartReachesTheClientWhole(t *testing.T) {
	_, err := newLauncher(t, 0).Connect(t.Context())
	if got := fault.From(err); got == nil || got.Code != fault.Unsupported || got.Hint != "upgrade" {
		t.Fatalf("got %+v", got)
	}
}
