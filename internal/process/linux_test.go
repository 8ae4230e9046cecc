//go:build linux

package process_test

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
)

func TestAConfinedCommandIsNarrowedAloneAndOutlivesTheThreadThatForkedIt(t *testing.T) {
	f := parallel(t)
	f.must(os.Mkdir(filepath.Join(f.root, "scope"), 0o755))
	const script = "true > scope/in && echo in; (true > out) 2>/dev/null && echo out"
	scoped, err := f.Start(t.Context(), process.Spec{
		Argv: []string{"sh", "-c", script + "; read line; echo alive"}, Stdin: true,
		Confine: &wire.Confinement{Write: []string{filepath.Join(f.root, "scope")}},
	})
	if fault.Is(err, fault.SandboxUnavailable) {
		need.Skip(t, "needs Landlock: %v", err)
	}
	f.must(err)
	free := f.sh(script, process.Spec{})
	f.wait(free)
	if output(free) != "in\nout\n" {
		t.Errorf("an ordinary command got %q", output(free))
	}
	// By now the thread that forked the first has ended, and it must not care.
	f.must(scoped.CloseStdin(t.Context()))
	f.wait(scoped)
	if output(scoped) != "in\nalive\n" {
		t.Errorf("a scoped command got %q", output(scoped))
	}
}

// Not parallel, because it counts this process's goroutines.
func TestManyCommandsLeakNoDescriptorGoroutineOrZombie(t *testing.T) {
	rounds := 40
	if os.Getenv("BERTH_TEST_LONG") != "" {
		rounds = 250
	}
	f := setUp(t, process.Options{})
	proc := "/proc/" + strconv.Itoa(f.guest.Pid)
	round := func() {
		<-f.sh("echo out; echo err >&2", process.Spec{Stdin: true, Stdout: io.Discard}).Done()
		<-f.sh("(true &); echo terminal", process.Spec{Terminal: &api.TerminalSize{}}).Done()
		f.must(f.sh("sleep 600 & wait", process.Spec{}).Stop(t.Context(), api.StopKill))
		if _, err := f.Start(t.Context(), process.Spec{Argv: []string{os.DevNull}}); err == nil {
			t.Fatal("the null device ran")
		}
	}
	descriptors := func() int {
		entries, err := os.ReadDir(proc + "/fd")
		f.must(err)
		return len(entries)
	}
	round()
	fds, goroutines := descriptors(), runtime.NumGoroutine()
	for range rounds {
		round()
	}
	f.eventually("the guest's descriptors are closed", func() bool { return descriptors() <= fds })
	f.eventually("the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
	p := f.sh("grep -l '^PPid:.'$PPID'$' /proc/[0-9]*/status 2>/dev/null | wc -l", process.Spec{})
	f.wait(p)
	if output(p) != "1\n" {
		t.Errorf("the guest has %s children, counting this one", output(p))
	}
}
