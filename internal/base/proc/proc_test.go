package proc_test

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/base/proc"
)

func TestASignalReachesOnlyTheProcessThatWasRead(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := cmd.Process.Pid
	child, ok := proc.Read(pid)
	if !ok || child.Parent != os.Getpid() || child.Group != pid || child.Session != pid || child.Ended {
		t.Fatalf("the child is %+v", child)
	}
	if !slices.ContainsFunc(proc.Table(), func(e proc.Entry) bool { return e.PID == pid && e.Start == child.Start }) {
		t.Error("the table lacks the child")
	}

	earlier := child
	earlier.Start--
	earlier.Signal(syscall.SIGKILL)
	child.Signal(syscall.SIGTERM)
	err := cmd.Wait()
	if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGTERM {
		t.Errorf("it ended with %v", err)
	}
}
