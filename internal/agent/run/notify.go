package run

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
)

const notifyTimeout = 30 * time.Second

// notify runs the operator's command, on the host and in the environment of whoever
// started the agent. A machine with no desktop has no default one, which is no failure.
func notify(ctx context.Context, settings config.Notify, workspace string, agent api.Agent) {
	argv := notification(settings, runtime.GOOS, workspace, agent)
	if len(argv) == 0 {
		return
	}
	env, program := caller.Env(ctx), argv[0]
	if rest, inHome := strings.CutPrefix(program, "~/"); inHome {
		program = filepath.Join(env.Get("HOME"), rest)
	} else if !filepath.IsAbs(program) {
		program = env.LookPath(program)
	}
	err := exec.ErrNotFound
	if program != "" {
		running, cancel := context.WithTimeout(ctx, notifyTimeout)
		defer cancel()
		cmd := exec.CommandContext(running, program, argv[1:]...)
		cmd.Env, cmd.Dir = env, "/"
		err = cmd.Run()
	}
	if err != nil && settings.Command != nil {
		caller.Note(ctx, "notify.command in config.toml failed: %s: %v", argv[0], err)
	}
}

// notification returns the command line, or nil if the operator wants none. The agent's
// words are the end of the last argument, so they are never an option or a script.
func notification(settings config.Notify, platform, workspace string, agent api.Agent) []string {
	command := []string{"notify-send"}
	if settings.Command != nil {
		command = *settings.Command
	} else if platform == "darwin" {
		command = []string{
			"osascript", "-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)",
			"-e", "end run",
		}
	}
	if len(command) == 0 {
		return nil
	}
	text := strings.TrimLeft(agent.Program, "-") + ": " + cmp.Or(agent.Message, string(agent.State))
	if filepath.Base(command[0]) == "notify-send" { // which takes backslash escapes and markup
		text = strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
	}
	return slices.Concat(command, []string{"berth: " + workspace + " " + predicate(agent), text})
}

func predicate(agent api.Agent) string {
	switch {
	case agent.State != api.AgentExited:
		return "is " + string(agent.State)
	case agent.ExitCode != nil && hasFailed(agent):
		return fmt.Sprintf("has exited with code %d", *agent.ExitCode)
	}
	return "has exited"
}

func hasFailed(exited api.Agent) bool { return exited.ExitCode == nil || *exited.ExitCode != 0 }
