package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const noSpares = "[spares]\ncount = 0\n"

// user stands in a repository, with a state directory and a daemon of their own.
type user struct {
	*lab
	repo, home string
	// extra is added to their environment.
	extra []string
}

func (l *lab) user(repo, config string) *user {
	u := &user{lab: l, repo: repo, home: l.scratch()}
	write(filepath.Join(u.home, "config.toml"), config)
	l.cleanups = append(l.cleanups, func() {
		// It has to run also when the benchmark has been interrupted.
		calm, lab := *u, *l
		calm.lab, lab.ctx = &lab, context.WithoutCancel(l.ctx)
		_ = calm.berthCommand("daemon", "stop").Run()
		_ = lab.command(repo, "sh", "-c", `rm -rf .git/worktrees
			git for-each-ref --format='delete %(refname)' refs/berth 'refs/berth-*' refs/heads/berth 'refs/heads/plain-*' | git update-ref --stdin`).Run()
	})
	u.do("ls")
	return u
}

func (u *user) berthCommand(args ...string) *exec.Cmd {
	cmd := u.command(u.repo, append([]string{u.berth}, args...)...)
	cmd.Env = append(append(cmd.Env, "BERTH_HOME="+u.home), u.extra...)
	return cmd
}

func (u *user) do(args ...string) string { return output(u.berthCommand(args...)) }

func (u *user) sh(name, script string) string { return u.do("exec", name, "--", "sh", "-ec", script) }

// warm waits for a spare, and for all background work.
func (u *user) warm() {
	u.do("warm")
	settle()
}

func (u *user) daemon() int {
	var status struct{ PID int }
	must(json.Unmarshal([]byte(u.do("daemon", "status", "--json")), &status))
	return status.PID
}

// agent is an MCP client that does as little as it can, so that the time
// measured is the server's.
type agent struct {
	in  io.Writer
	out *bufio.Reader
	id  int
	// tree is the workspace's path.
	tree string
}

// agent makes a workspace and connects to berth mcp for it.
func (u *user) agent(name string) *agent {
	u.do("new", name)
	cmd := u.berthCommand("mcp", name)
	cmd.Stderr = os.Stderr
	in := get(cmd.StdinPipe())
	a := &agent{in: in, out: bufio.NewReader(get(cmd.StdoutPipe())), tree: u.do("path", name)}
	must(cmd.Start())
	u.cleanups = append(u.cleanups, func() { _, _ = in.Close(), cmd.Wait() })
	a.request("initialize",
		`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"bench","version":"0"}}`)
	get(fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return a
}

// call runs a tool, which must succeed, and returns its text.
func (a *agent) call(tool, arguments string) string {
	var result struct {
		Content []struct{ Text string }
		IsError bool
	}
	raw := a.request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
	must(json.Unmarshal(raw, &result))
	if result.IsError || len(result.Content) == 0 {
		must(fmt.Errorf("%s failed: %s", tool, raw))
	}
	return result.Content[0].Text
}

func (a *agent) request(method, params string) json.RawMessage {
	a.id++
	get(fmt.Fprintf(a.in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", a.id, method, params))
	for {
		var reply struct {
			ID            int
			Result, Error json.RawMessage
		}
		must(json.Unmarshal(get(a.out.ReadBytes('\n')), &reply))
		if reply.Error != nil {
			must(fmt.Errorf("%s: %s", method, reply.Error))
		}
		if reply.ID == a.id {
			return reply.Result
		}
	}
}
