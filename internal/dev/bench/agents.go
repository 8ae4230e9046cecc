package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/creack/pty"
)

const noNotifications = "[notify]\ncommand = []\n"

// attachEcho types to cat through berth attach and through tmux attach. In both, the
// echo is that of the inner terminal.
func attachEcho(l *lab, runs int) []result {
	u := l.user(l.small(), noSpares+noNotifications)
	u.do("run", "task", "--detach", "--", "cat")
	tmux := []string{"tmux", "-f", os.DevNull, "-S", filepath.Join(l.scratch(), "tmux")}
	// The session ends with its one client, so that no server is left.
	session := l.command("", append(tmux, "new-session", "cat", ";", "set", "status", "off", ";",
		"set", "destroy-unattached", "on")...)
	p := interleave(runs, l.typist(u.berthCommand("attach", "task")), l.typist(session))
	for _, all := range []samples{p.ours, p.theirs} {
		for i := range all {
			all[i] *= 1000
		}
	}
	r := p.against("a keystroke's echo through `attach`", "through tmux", 2)
	r.unit = "µs"
	return []result{r}
}

// typist runs a command on a terminal. Its trial types a key there and waits to see it.
func (l *lab) typist(cmd *exec.Cmd) trial {
	// No escape sequence of either has the key in it.
	const key, erase, betweenKeys = '#', 0x7f, 20 * time.Millisecond
	cmd.Env = append(cmd.Env, "TERM=xterm-256color", "TMUX=")
	terminal := get(pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 120}))
	l.cleanups = append(l.cleanups, func() { _, _, _ = cmd.Process.Kill(), terminal.Close(), cmd.Wait() })
	echoes := make(chan time.Time, 1)
	go func() {
		defer close(echoes)
		buffer := make([]byte, 4096)
		for {
			n, err := terminal.Read(buffer)
			if err != nil {
				return
			}
			if bytes.IndexByte(buffer[:n], key) >= 0 {
				echoes <- time.Now()
			}
		}
	}()
	time.Sleep(2 * time.Second) // until it has attached, the outer terminal would echo
	return func(int) time.Duration {
		time.Sleep(betweenKeys)
		expect(len(echoes) == 0, "%s has shown the key twice", cmd)
		typed := time.Now()
		get(terminal.Write([]byte{key}))
		seen, open := <-echoes
		expect(open, "%s has ended", cmd)
		get(terminal.Write([]byte{erase}))
		return seen.Sub(typed)
	}
}

// idleAgents compares twenty live workspaces with the same twenty when each has an agent that waits.
func idleAgents(l *lab, _ int) []result {
	const count, idle = 20, time.Minute
	u := l.user(l.small(), noSpares+noNotifications)
	var names []string
	for i := range count {
		names = append(names, task(i))
		u.do("new", task(i))
	}
	daemon := u.daemon()
	percent := func() float64 {
		l.run("", "sleep", "5")
		before := cpuOf(daemon)
		l.run("", "sleep", fmt.Sprint(idle.Seconds()))
		return 100 * (cpuOf(daemon) - before).Seconds() / idle.Seconds()
	}
	without := percent()
	for _, name := range names {
		u.do("run", name, "--detach", "--", "sh", "-c", "echo Ready?; read answer")
	}
	states := u.do(append([]string{"wait", "--timeout", "2m"}, names...)...)
	expect(strings.Count(states, ": waiting") == count, "not all are waiting:\n%s", states)
	return []result{figure(fmt.Sprintf("CPU time that %d idle agents add", count), percent()-without, "% of a core", 1)}
}
