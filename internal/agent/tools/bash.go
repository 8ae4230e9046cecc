package tools

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

const (
	defaultTimeout = 2 * time.Minute
	// maxCommand is just under what Linux takes as one argument.
	maxCommand = 120 << 10
	maxExtra   = 32
	// A program on a terminal is likely to be waiting for input, and one in the
	// background that fails does so at once.
	terminalPatience   = 3 * time.Second
	backgroundPatience = 200 * time.Millisecond
)

type commandArgs struct {
	Command     string `json:"command" jsonschema:"The command line."`
	Timeout     int64  `json:"timeout,omitempty" jsonschema:"Milliseconds until it is stopped. 120000 by default; no limit in the background or on a terminal."`
	Description string `json:"description,omitempty" jsonschema:"What it is for, in a few words."`
	Workdir     string `json:"workdir,omitempty" jsonschema:"The directory to start in; the workspace by default."`
}

type bashArgs struct {
	commandArgs
	Background bool     `json:"run_in_background,omitempty" jsonschema:"Return a handle at once, for a server or a watcher. It can be given input."`
	TTY        bool     `json:"tty,omitempty" jsonschema:"Run it on a terminal, for an interactive program."`
	Hosts      []string `json:"hosts,omitempty" jsonschema:"Further hosts that it must reach, as host:port. The user is asked."`
	ReadPaths  []string `json:"read_paths,omitempty" jsonschema:"Absolute paths outside the sandbox that it must read. The user is asked."`
	WritePaths []string `json:"write_paths,omitempty" jsonschema:"Absolute paths outside the sandbox that it must write. The user is asked."`
}

const aboutBash = "Each call starts a new shell at the top of the workspace, with no input; " +
	"cd and variables do not carry over. " +
	"The result is stdout and stderr together, without the middle if it is long. " +
	"A command that takes long goes on in the background, and you get a handle for ProcessOutput. "

func (s *shell) newBash() tool.Tool {
	const description = "Run a shell command in the workspace's sandbox. " + aboutBash +
		"The sandbox can write the workspace, $HOME and $TMPDIR, and reaches only approved hosts. " +
		"If that blocks a command, repeat it with hosts, read_paths or write_paths. " +
		"Git works, on this workspace's own branch. Prefer Read, Edit, Glob and Grep to cat, sed, find and grep."
	return acting("Bash", description, s.prepare).WithHints(api.ToolHints{Destructive: true, OpenWorld: true}).Alone()
}

func (s *shell) newReadOnlyBash() tool.Tool {
	const description = "Run a shell command in the workspace's sandbox, " +
		"where the kernel keeps it from changing the workspace. " + aboutBash
	return acting("Bash", description, func(ctx context.Context, w workspace, a commandArgs) (tool.Plan, error) {
		return s.prepare(ctx, w, bashArgs{commandArgs: a})
	}).WithHints(api.ToolHints{OpenWorld: true})
}

// command is a prepared command.
type command struct {
	line, dir                      string
	timeout                        time.Duration
	readOnly, background, terminal bool
	extra                          live.ExtraAccess
	// requires has the command itself first.
	requires []gate.Requirement
}

func prepareCommand(ctx context.Context, w workspace, line, workdir string) (command, error) {
	c := command{line: line, dir: w.Root()}
	switch {
	case strings.TrimSpace(line) == "" || strings.Contains(line, "\x00"):
		return c, fault.New(fault.Invalid, "the command is empty, or has a NUL in it")
	case len(line) > maxCommand:
		return c, fault.New(fault.Limit, "the command has %d bytes, over the limit of %d", len(line), maxCommand).
			WithHint("Write it to a file, and run that")
	case workdir != "":
		at, err := w.resolve(ctx, workdir)
		if err != nil {
			return c, err
		}
		c.dir = at.abs
		if !at.Dir {
			return c, fault.New(fault.NotFound, "the workdir %s is not there, or is not a directory", at).
				WithHint("leave workdir out to start at the top of the workspace")
		}
	}
	c.requires = []gate.Requirement{{Kind: gate.Command, Target: line, Dir: c.dir}}
	return c, nil
}

func (s *shell) prepare(ctx context.Context, w workspace, a bashArgs) (tool.Plan, error) {
	c, err := prepareCommand(ctx, w, a.Command, a.Workdir)
	if err != nil {
		return tool.Plan{}, err
	}
	if a.Timeout < 0 {
		return tool.Plan{}, fault.New(fault.Invalid, "timeout cannot be negative")
	}
	c.timeout, c.readOnly, c.background, c.terminal = milliseconds(a.Timeout), s.options.ReadOnly, a.Background, a.TTY
	if !c.background && !c.terminal {
		c.timeout = cmp.Or(c.timeout, defaultTimeout)
	}
	if err := c.widen(w.View, a); err != nil {
		return tool.Plan{}, err
	}
	run := func(ctx context.Context) (tool.Result, error) {
		e := tool.Current(ctx)
		if err := e.Grant.Redeem(e.ID, c.requires...); err != nil {
			return tool.Result{}, err
		}
		j, err := s.run(ctx, w, c, time.Now().Add(s.options.Patience))
		if err != nil {
			return tool.Result{}, err
		}
		return s.outcome(j), nil
	}
	// Whether it can be typed into is part of what is approved.
	identity := fmt.Sprint(c.background || c.terminal)
	return tool.Plan{Requires: c.requires, Identity: identity, Summary: a.Command, Run: run}, nil
}

func milliseconds(n int64) time.Duration {
	const year = 365 * 24 * 3600 * 1000
	return time.Duration(min(n, year)) * time.Millisecond
}

// widen adds what the command asks for beyond its sandbox.
func (c *command) widen(v View, a bashArgs) error {
	if len(a.Hosts)+len(a.ReadPaths)+len(a.WritePaths) > maxExtra {
		return fault.New(fault.Limit, "a command can ask for at most %d hosts and paths", maxExtra)
	}
	for _, host := range a.Hosts {
		host = strings.ToLower(strings.TrimSpace(host))
		if _, _, err := net.SplitHostPort(host); err != nil {
			host += ":443"
		}
		if _, err := gate.ParseRule("Net(" + host + ")"); err != nil || strings.Contains(host, "*") {
			return fault.New(fault.Invalid, "%.80q is not one host and port", host).
				WithHint("write it as api.example.com:443")
		}
		c.extra.Hosts = append(c.extra.Hosts, host)
		c.requires = append(c.requires, gate.Requirement{Kind: gate.Network, Target: host})
	}
	c.extra.Read = c.requireOutside(v, gate.Read, a.ReadPaths)
	c.extra.Write = c.requireOutside(v, gate.Write, a.WritePaths)
	return nil
}

// requireOutside requires and returns those of the paths that are not in the workspace.
func (c *command) requireOutside(v View, kind gate.Kind, names []string) (outside []string) {
	for _, name := range names {
		if name == "~" || strings.HasPrefix(name, "~/") {
			name = v.Policy.Places.Home + name[1:]
		}
		if !path.IsAbs(name) {
			name = path.Join(c.dir, name)
		}
		// Whether a path exists is for the sandbox to say, after the gate.
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			name = resolved
		}
		name = path.Clean(name)
		if !subpath.Within(v.Root(), name) {
			outside = append(outside, name)
			c.requires = append(c.requires, gate.Requirement{Kind: kind, Target: name, Outside: true})
		}
	}
	return outside
}

// outcome describes how a command stands when its call returns.
func (s *shell) outcome(j *job) tool.Result {
	info := s.report(j)
	text, next := j.ends(0)
	j.cursor.Store(next)
	failed := info.Reason != "" && info.Reason != api.EndExited || info.ExitCode != nil && *info.ExitCode != 0
	if text == "" && !failed && info.State == api.ProcessEnded {
		text = "(no output)"
	}
	if failed || info.State != api.ProcessEnded {
		text = withLine(text, j.state(info))
	}
	return tool.Result{Text: withLine(text, s.blocked(j)), IsError: failed}
}

func withLine(text, line string) string {
	if text != "" && line != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + line
}
