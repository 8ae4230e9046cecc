package cli

import (
	"context"
	"errors"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
)

// command gives cmd its run function. The arguments are checked against
// cmd.Use, where WORD is required, [WORD] optional and WORD... repeats, and
// what follows "--" is a command line of its own:
//
//	restore [NAME] ID
//	exec [NAME] -- ARGV...
//
// Ctrl-C cancels run's context, and progress is shown while it runs.
func (a *app) command(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	cmd.Args = checkArgs
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if isPassthrough(cmd) {
			return run(cmd.Context(), args)
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop) // a second Ctrl-C ends the process
		a.progress.start()
		err := run(ctx, args)
		if err != nil && ctx.Err() != nil {
			a.progress.stop()
			a.fail(fault.New(fault.Canceled, "interrupted").WithHint("repeat the command to finish it"), a.json)
			return exitStatus(exitInterrupted)
		}
		return err
	}
	return cmd
}

// clientCommand is [app.command] for a cmd that connects before anything else.
func (a *app) clientCommand(
	cmd *cobra.Command, run func(ctx context.Context, c *client.Client, args []string) error,
) *cobra.Command {
	return a.command(cmd, func(ctx context.Context, args []string) error {
		c, err := a.client(ctx)
		if err != nil {
			return err
		}
		return run(ctx, c, args)
	})
}

// workspaceCommand is [app.command] for a cmd whose Use starts with [NAME]. The
// first argument is the name if there are more than the rest requires; run gets
// the others. The handle has cost no round trip, and has no Seen() but its name.
func (a *app) workspaceCommand(
	cmd *cobra.Command, run func(ctx context.Context, ws *client.Workspace, args []string) error,
) *cobra.Command {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = a.completeInWorkspace
	}
	return a.command(cmd, func(ctx context.Context, args []string) error {
		name, g := "", parseUse(cmd)
		own := len(g.own(cmd, args))
		// With an optional argument after it, the first one can be either.
		either := own < len(g.required)+g.optional
		if own > len(g.required) && (!either || a.takesForName(ctx, args[0])) {
			name, args = args[0], args[1:]
			if err := record.CheckName(name); err != nil {
				return err
			}
		}
		ws, err := a.workspace(ctx, name)
		if err != nil {
			return err
		}
		return run(ctx, ws, args)
	})
}

// takesForName is false only for a word that names no workspace, when the
// command stands in one.
func (a *app) takesForName(ctx context.Context, word string) bool {
	exists := func(name string) bool {
		_, err := a.find(ctx, name)
		return err == nil
	}
	return word == "" || exists(word) || !exists("")
}

const passthroughKey = "passthrough"

// passthrough marks a command that hands its streams to another program. It
// handles signals itself, shows progress only through a [console], and exits
// with 125 when berth fails after the arguments were accepted. Return an
// [exitStatus] for the program's own code.
func passthrough(cmd *cobra.Command) *cobra.Command {
	cmd.Annotations = map[string]string{passthroughKey: "true"}
	return cmd
}

func isPassthrough(cmd *cobra.Command) bool { return cmd.Annotations[passthroughKey] != "" }

// grammar is what a command's Use says about its arguments.
type grammar struct {
	required []string
	optional int
	repeats  bool
	// tail is the word after "--", if any.
	tail string
}

func parseUse(cmd *cobra.Command) (g grammar) {
	words := strings.Fields(cmd.Use)[1:]
	if dash := slices.IndexFunc(words, func(w string) bool { return w == "--" || w == "[--" }); dash >= 0 {
		words, g.tail = words[:dash], words[dash+1]
	}
	for _, word := range words {
		g.repeats = g.repeats || strings.Contains(word, "...")
		if strings.HasPrefix(word, "[") {
			g.optional++
		} else {
			g.required = append(g.required, word)
		}
	}
	return g
}

// own returns the arguments that are berth's rather than the tail's.
func (g grammar) own(cmd *cobra.Command, args []string) []string {
	if dash := cmd.ArgsLenAtDash(); g.tail != "" && dash >= 0 {
		return args[:dash]
	}
	return args
}

func checkArgs(cmd *cobra.Command, args []string) error {
	g := parseUse(cmd)
	own, most := g.own(cmd, args), len(g.required)+g.optional
	switch {
	case g.tail != "" && !strings.HasSuffix(g.tail, "]") && len(own) == len(args):
		return usage(cmd, "the command to run is missing; put it after --")
	case len(own) < len(g.required):
		return usage(cmd, "%s is missing", g.required[len(own)])
	case len(own) > most && !g.repeats:
		return usage(cmd, "unexpected argument %q", own[most])
	}
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return usage(cmd, "%s", err.Error())
	}
	return nil
}

// usageError marks a mistake in the command line.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// usage is a [usageError] that shows how cmd is called.
func usage(cmd *cobra.Command, format string, args ...any) error {
	return usageError{fault.New(fault.Invalid, format, args...).
		WithHint("usage:  %s\nmore:   %s --help", synopsis(cmd), cmd.CommandPath())}
}
