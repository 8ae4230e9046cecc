// Package cli is the berth command. It is a client of the HTTP API and has no
// logic of its own: each command turns arguments into a request, and the result
// into text or JSON. commands.go lists them, and those for one job share a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
)

// Process is all that a run takes from its surroundings.
type Process struct {
	// Args are without the program's name.
	Args           []string
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// app is one run of the command.
type app struct {
	// These are the process's own streams. What berth prints goes through the
	// methods in output.go instead, which keep the terminal safe.
	stdin          io.Reader
	stdout, stderr io.Writer
	env            caller.Environ

	// json and chdir are the global flags.
	json  bool
	chdir string

	progress *progress
	// printed is true once the result is out, so that --json adds no error to it.
	printed bool
	// preflight is what must hold before a daemon is started for this command.
	preflight func(context.Context) error
	connected *client.Client
}

// Exit codes beyond those of package fault.
const (
	exitOwnFailure  = 125
	exitInterrupted = 128 + int(syscall.SIGINT)
)

// exitStatus ends a run with a code, and prints nothing.
type exitStatus int

func (e exitStatus) Error() string { return "exit status " + strconv.Itoa(int(e)) }

// Run runs the command and returns its exit code.
func Run(ctx context.Context, p Process) int {
	a := &app{stdin: p.Stdin, stdout: p.Stdout, stderr: p.Stderr, env: p.Env}
	a.progress = newProgress(a.stderr, a.colour(a.stderr))
	ctx = client.WithProgress(client.WithEnv(ctx, p.Env), a.progress.report)

	root := a.root()
	root.SetArgs(append([]string{}, p.Args...))
	cmd, err := root.ExecuteContextC(ctx)
	a.progress.stop()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	failure := fault.From(err)
	// A usage error may have stopped the parser before it reached the flag.
	a.fail(failure, a.json || asksForJSON(p.Args))
	if _, misused := errors.AsType[usageError](err); isPassthrough(cmd) && !misused {
		return exitOwnFailure
	}
	return failure.Code.ExitCode()
}

func asksForJSON(args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	return slices.Contains(args, "--json") || slices.Contains(args, "--json=true")
}

func (a *app) fail(failure *fault.Error, asJSON bool) {
	if asJSON && !a.printed && a.printJSON(httpwire.Failure{Error: failure}) == nil {
		return
	}
	prefix := "berth:"
	if a.colour(a.stderr) {
		prefix = red + prefix + reset
	}
	fmt.Fprintln(a.stderr, prefix, printable(failure.Message))
	for line := range strings.Lines(failure.Hint) {
		fmt.Fprintln(a.stderr, " ", printable(strings.TrimRight(line, "\n")))
	}
	if failure.RequestID != "" && (failure.Code == fault.Internal || failure.Code == fault.OutcomeUnknown) {
		fmt.Fprintln(a.stderr, "  in the server's log, this is request", oneLine(failure.RequestID))
	}
}
