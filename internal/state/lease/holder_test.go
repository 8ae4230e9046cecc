package lease_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/store"
)

func holder(t *testing.T, s store.Store, dir string) *lease.Holder {
	h, err := lease.NewHolder(s, filepath.Join(dir, "holders"), "")
	check(t, err)
	t.Cleanup(func() { check(t, h.Close()) })
	return h
}

func TestKilledHolderIsReplacedAtOnceAndAStoppedOneIsNot(t *testing.T) {
	t.Parallel()
	terms := lease.Terms{TTL: time.Hour}
	if dir := os.Getenv("BERTH_TEST_HOLDER"); dir != "" {
		_, err := holder(t, open(t, dir), dir).Create(t.Context(), draft(), terms)
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	dir := t.TempDir()
	other := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	other.Env = append(os.Environ(), "BERTH_TEST_HOLDER="+dir)
	_, err := other.StdinPipe()
	check(t, err)
	out, err := other.StdoutPipe()
	check(t, err)
	check(t, other.Start())
	if answer, err := bufio.NewReader(out).ReadString('\n'); answer != fmt.Sprintln(nil) {
		t.Fatal(answer, err)
	}

	check(t, other.Process.Signal(syscall.SIGSTOP))
	h := holder(t, open(t, dir), dir)
	holdersAfterSweep := func(want int) {
		t.Helper()
		check(t, h.Sweep(time.Now().Add(time.Hour)))
		if entries, err := os.ReadDir(filepath.Join(dir, "holders")); len(entries) != want {
			t.Fatal(entries, err)
		}
	}
	holdersAfterSweep(2)
	_, err = h.Acquire(t.Context(), draft().Key, terms)
	fails(t, fault.Busy, err)
	if !strings.Contains(err.Error(), strconv.Itoa(other.Process.Pid)) {
		t.Errorf("%q does not name the process", err)
	}

	check(t, other.Process.Kill())
	_ = other.Wait()
	l, err := h.Acquire(t.Context(), draft().Key, terms)
	check(t, err)
	check(t, l.Update(t.Context(), note("mine")))
	check(t, l.Release(t.Context()))
	holdersAfterSweep(1)
}

func TestHolderOnAnotherMachineIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	s, terms := open(t, t.TempDir()), lease.Terms{TTL: time.Hour}
	l, err := holder(t, s, t.TempDir()).Create(t.Context(), draft(), terms)
	check(t, err)
	defer func() { check(t, l.Release(t.Context())) }()
	_, err = holder(t, s, t.TempDir()).Acquire(t.Context(), l.Key(), terms)
	fails(t, fault.Busy, err)
}

func TestRecordOverTheLimitIsNotCreated(t *testing.T) {
	t.Parallel()
	s := open(t, t.TempDir())
	_, err := holder(t, s, t.TempDir()).Create(t.Context(), draft(), lease.Terms{TTL: time.Hour, MaxRecord: 10})
	fails(t, fault.Limit, err)
	_, err = s.Get(t.Context(), draft().Key)
	fails(t, fault.NotFound, err)
}
