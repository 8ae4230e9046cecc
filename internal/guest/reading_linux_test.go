package guest

import (
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/berth/berth/internal/base/proc"
	"github.com/berth/berth/internal/dev/need"
)

func TestAProgramAwaitsALineHoweverItWaitsForOne(t *testing.T) {
	need.Program(t, "python3")
	for name, wait := range map[string]string{
		"read":   "os.read(fd, 1)",
		"select": "select.select([fd], [], [])",
		"poll":   "p = select.poll(); p.register(fd, select.POLLIN); p.poll()",
		"epoll":  "p = select.epoll(); p.register(fd, select.EPOLLIN); p.poll()",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, terminal, err := pty.Open()
			if err != nil {
				t.Fatal(err)
			}
			defer master.Close()
			defer terminal.Close()
			other, release, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer other.Close()
			defer release.Close()
			// It waits in the same way for a pipe first, and then for its terminal.
			script := "import os, select\nprint(flush=True)\nfor fd in 3, 0: exec(" + strconv.Quote(wait) + ")"
			cmd := exec.CommandContext(t.Context(), "python3", "-c", script)
			cmd.Stdin, cmd.Stdout, cmd.ExtraFiles = terminal, terminal, []*os.File{other}
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = cmd.Wait() })
			awaits := func() bool { return awaitsLine(terminal.Name(), []proc.Entry{{PID: cmd.Process.Pid}}) }
			_, _ = master.Read(make([]byte, 1))
			time.Sleep(100 * time.Millisecond)
			if awaits() {
				t.Fatal("a wait for a pipe counts")
			}
			_ = release.Close()
			for deadline := time.Now().Add(time.Minute); !awaits(); time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatal("a wait for the terminal does not count")
				}
			}
		})
	}
}
