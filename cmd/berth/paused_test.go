package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/server/daemon"
)

func TestAPausedOwnerThatWakesChangesNeitherRecordNorTree(t *testing.T) {
	t.Parallel()
	r := berthtest.New(t, "[daemon]\nlease_ttl = \"3s\"\n")
	repo := gittest.New(t, map[string]string{"a": "base\n"})
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command("berth", args...)
		cmd.Dir, cmd.Env = repo, append(gittest.Env(), "BERTH_HOME="+r.Home)
		return cmd
	}
	run := func(args ...string) []byte {
		out, err := command(args...).Output()
		berthtest.Must(t, err)
		return out
	}
	defer func() {
		_, err := daemon.Dir(r.Home).Stop(t.Context())
		berthtest.Must(t, err)
	}()
	run("new", "fix")
	run("checkpoint", "fix", "-m", "start")
	run("exec", "fix", "--detach", "--", "sh", "-c", "until [ -e go ]; do sleep 0.05; done; echo old > a")
	var status struct{ PID int }
	berthtest.Must(t, json.Unmarshal(run("daemon", "status", "--json"), &status))
	if status.PID <= 1 {
		t.Fatalf("the daemon's process id is %d", status.PID)
	}
	wake := func() { _ = syscall.Kill(status.PID, syscall.SIGCONT) }
	defer wake()
	berthtest.Must(t, syscall.Kill(status.PID, syscall.SIGSTOP))

	ws, err := r.Find(r.Ctx, repo, "fix")
	berthtest.Must(t, err)
	for {
		_, err = ws.Processes(r.Ctx)
		if !fault.Is(err, fault.Busy) {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	berthtest.Must(t, err)
	r.Sh(ws, "echo new > a; touch go; sleep 0.2")
	before := r.Info(ws)

	wake()
	for _, args := range [][]string{
		{"restore", "fix", "start"}, {"rm", "--force", "fix"}, {"exec", "fix", "--", "rm", "a"},
	} {
		if out, err := command(args...).CombinedOutput(); err == nil {
			t.Errorf("berth %s went through the old owner:\n%s", strings.Join(args, " "), out)
		}
	}
	run("daemon", "stop")
	if after := r.Info(ws); after.Version != before.Version {
		t.Errorf("the record went from version %d to %d", before.Version, after.Version)
	}
	if got := r.Sh(ws, "cat a"); got != "new" {
		t.Errorf("the file says %q", got)
	}
}
