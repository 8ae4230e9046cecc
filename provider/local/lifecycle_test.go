package local_test

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
)

// witness starts a detached process in b, and returns a function that tells
// whether it still runs: it holds a named pipe open for as long as it does.
func witness(m *machine, b *box) (running func() bool) {
	m.t.Helper()
	path := m.spec.Root + "/witness"
	_ = os.Remove(path)
	must(m.t, syscall.Mkfifo(path, 0o666))
	b.background("exec 3<> witness; nohup sleep 600 > /dev/null 2>&1 & echo started")
	return func() bool {
		pipe, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err == nil && pipe.Close() == nil
	}
}

func TestProcessesEndWithTheirGuest(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		for name, end := range map[string]func(*box){
			"closing the stream": func(b *box) { must(t, b.Stream.Close()) },
			"provisioning again": func(*box) { m.start() },
			"hibernating": func(*box) {
				must(t, m.provider.Teardown(t.Context(), m.spec.Place, provider.Hibernate))
			},
		} {
			b := m.start()
			running := witness(m, b)
			must(t, m.provider.Teardown(t.Context(), m.spec.Place, provider.Keep))
			if !running() {
				t.Fatal("the process did not last")
			}
			end(b)
			if running() {
				t.Errorf("a process survived %s", name)
			}
		}
	})
}

func TestAnOlderOwnerIsFenced(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		older := m.spec
		m.spec.Fence++
		b := m.start()
		if _, err := m.provider.Provision(t.Context(), older); !fault.Is(err, fault.Fenced) {
			t.Errorf("Provision: %v", err)
		}
		if err := m.provider.Teardown(t.Context(), older.Place, provider.Destroy); !fault.Is(err, fault.Fenced) {
			t.Errorf("Teardown: %v", err)
		}
		b.prints("echo alive", "alive")
		must(t, m.provider.Teardown(t.Context(), m.spec.Place, provider.Destroy))
		if _, err := os.Stat(m.spec.Dir + "/provider"); !os.IsNotExist(err) {
			t.Errorf("Destroy left the provider's directory: %v", err)
		}
	})
}

func TestAVisitorSeesMoreAndLeavesTheGuestAlone(t *testing.T) {
	eachLevel(t, func(t *testing.T, m *machine) {
		gittest.Write(t, m.home, map[string]string{"data/f": "data"})
		resident := m.start()
		m.spec.Visitor, m.spec.Read = true, []string{m.home + "/data"}
		visitor := m.start()
		visitor.run("cp " + m.home + "/data/f copy")
		must(t, visitor.Stream.Close())
		resident.prints("cat copy", "data")
		resident.cannotRead(m.home + "/data/f")
	})
}

func TestNoSandboxIsGivenOnlyWhenAskedForAndSaysSo(t *testing.T) {
	t.Parallel()
	if b := newMachine(t, "").start(); b.Level == "none" || slices.Contains(b.Lacks, provider.HomeHidden) {
		t.Errorf("the default is %s, lacking %v", b.Level, b.Lacks)
	}
	m := newMachine(t, "none")
	gittest.Write(t, m.home, map[string]string{"notes": "mine"})
	b := m.start()
	b.prints("cat "+m.home+"/notes", "mine")
	if b.Level != "none" || !slices.Contains(b.Lacks, provider.HomeHidden) ||
		!slices.Contains(b.Lacks, provider.WritesConfined) {
		t.Errorf("got %s, lacking %v", b.Level, b.Lacks)
	}
	m.spec.Level = "chroot"
	if _, err := m.provider.Provision(t.Context(), m.spec); !fault.Is(err, fault.Invalid) {
		t.Errorf("an unknown level: %v", err)
	}
}
