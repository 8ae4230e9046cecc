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
	ReadOnly   bool     `json:"read_only,omitempty" jsonschema:"Keep it from changing the workspace. It then waits for no other command."`
	Reserve    []string `json:"reserve,omitempty" jsonschema:"The only workspace paths that it may change, such as dist/, or . for all. Until it ends, other writers of them wait, as does any command without read_only or reserve."`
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
	return acting("Bash", description, s.planBash).WithHints(api.ToolHints{Destructive: true, OpenWorld: true}).Alone()
}

func (s *shell) newReadOnlyBash() tool.Tool {
	const description = "Run a shell command in the workspace's sandbox, " +
		"where the kernel keeps it from changing the workspace. " + aboutBash
	return acting("Bash", description, func(ctx context.Context, w workspace, a commandArgs) (tool.Plan, error) {
		return s.planBash(ctx, w, bashArgs{commandArgs: a})
	}).WithHints(api.ToolHints{OpenWorld: true})
}

// checkCommand returns the absolute directory that a command starts in.
func checkCommand(ctx context.Context, w workspace, line, workdir string) (dir string, _ error) {
	switch {
	case strings.TrimSpace(line) == "" || strings.Contains(line, "\x00"):
		return "", fault.New(fault.Invalid, "the command is empty, or has a NUL in it")
	case len(line) > maxCommand:
		return "", fault.New(fault.Limit, "the command has %d bytes, over the limit of %d", len(line), maxCommand).
			WithHint("Write it to a file, and run that")
	case workdir == "":
		return w.Root(), nil
	}
	at, err := w.resolve(ctx, workdir)
	if err == nil && !at.Dir {
		err = fault.New(fault.NotFound, "the workdir %s is not there, or is not a directory", at).
			WithHint("leave workdir out to start at the top of the workspace")
	}
	return at.abs, err
}

func commandNeed(spec tool.ProcessSpec) gate.Requirement {
	return gate.Requirement{Kind: gate.Command, Target: spec.Line, Dir: spec.Dir}
}

func (s *shell) planBash(ctx context.Context, w workspace, a bashArgs) (tool.Plan, error) {
	spec, err := s.bashSpec(ctx, w, a)
	if err != nil {
		return tool.Plan{}, err
	}
	requires := append([]gate.Requirement{commandNeed(spec)}, spec.Grants...)
	run := func(ctx context.Context) (tool.Result, error) {
		e := tool.Current(ctx)
		if err := e.Grant.Redeem(e.ID, requires...); err != nil {
			return tool.Result{}, err
		}
		ready, err := s.prepare(ctx, w, spec)
		if err != nil {
			return tool.Result{}, err
		}
		ready.watch = backgroundPatience
		j, err := ready.start(ctx)
		if err != nil {
			return tool.Result{}, err
		}
		return s.outcome(j), nil
	}
	// Whether it can be typed into is part of what is approved.
	identity := fmt.Sprint(a.Background || a.TTY)
	return tool.Plan{Requires: requires, Identity: identity, Summary: a.Command, Run: run}, nil
}

func (s *shell) bashSpec(ctx context.Context, w workspace, a bashArgs) (spec tool.ProcessSpec, err error) {
	spec = tool.ProcessSpec{
		Line: a.Command, Stdin: a.Background, Timeout: milliseconds(a.Timeout),
		Reserve: api.Reservation{ReadOnly: a.ReadOnly, Write: a.Reserve},
	}
	spec.Dir, err = checkCommand(ctx, w, a.Command, a.Workdir)
	if err != nil {
		return spec, err
	}
	if a.Timeout < 0 {
		return spec, fault.New(fault.Invalid, "timeout cannot be negative")
	}
	if a.TTY {
		spec.Terminal = &api.TerminalSize{Rows: 40, Cols: 120}
	}
	switch {
	case a.Background:
	case a.TTY:
		spec.Foreground = min(s.options.Patience, terminalPatience)
	default:
		spec.Foreground, spec.Timeout = s.options.Patience, cmp.Or(spec.Timeout, defaultTimeout)
	}
	spec.Grants, err = w.grantsFor(a, spec.Dir)
	return spec, err
}

func milliseconds(n int64) time.Duration {
	const year = 365 * 24 * 3600 * 1000
	return time.Duration(min(n, year)) * time.Millisecond
}

func errTooManyGrants() error {
	return fault.New(fault.Limit, "a command can ask for at most %d hosts and paths", maxExtra)
}

// grantsFor returns what a command asks for beyond its sandbox.
func (v View) grantsFor(a bashArgs, dir string) (grants []gate.Requirement, _ error) {
	if len(a.Hosts)+len(a.ReadPaths)+len(a.WritePaths) > maxExtra {
		return nil, errTooManyGrants()
	}
	for _, host := range a.Hosts {
		host = strings.ToLower(strings.TrimSpace(host))
		if _, _, err := net.SplitHostPort(host); err != nil {
			host += ":443"
		}
		if err := checkHost(host); err != nil {
			return nil, err
		}
		grants = append(grants, gate.Requirement{Kind: gate.Network, Target: host})
	}
	grants = append(grants, v.outside(gate.Read, dir, a.ReadPaths)...)
	return append(grants, v.outside(gate.Write, dir, a.WritePaths)...), nil
}

func checkHost(host string) error {
	_, _, splitErr := net.SplitHostPort(host)
	if _, err := gate.ParseRule("Net(" + host + ")"); err != nil || splitErr != nil || strings.Contains(host, "*") {
		return fault.New(fault.Invalid, "%.80q is not one host and port", host).
			WithHint("write it as api.example.com:443")
	}
	return nil
}

// outside returns requirements for those of the paths that are not in the workspace.
func (v View) outside(kind gate.Kind, dir string, names []string) (needs []gate.Requirement) {
	for _, name := range names {
		if name == "~" || strings.HasPrefix(name, "~/") {
			name = v.Policy.Places.Home + name[1:]
		}
		if !path.IsAbs(name) {
			name = path.Join(dir, name)
		}
		if name = realPath(name); !subpath.Within(v.Root(), name) {
			needs = append(needs, gate.Requirement{Kind: kind, Target: name, Outside: true})
		}
	}
	return needs
}

// realPath follows a host path's links. Whether it exists is for the sandbox to
// say, after the gate.
func realPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	return path.Clean(name)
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
