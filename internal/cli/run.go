package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/base/teardown"
	"github.com/berth/berth/internal/state/record"
)

// summaryFiles is how many changed files a summary names.
const summaryFiles = 15

func (a *app) runCommand() *cobra.Command {
	var (
		o      agentOptions
		insist bool
		resume resumeFlag
	)
	cmd := passthrough(a.command(&cobra.Command{
		Use:   "run NAME -- AGENT...",
		Short: "Run a whole agent in a workspace's sandbox",
		Long: `Make the workspace if need be, prove it ready, and run an agent inside it, on
your terminal. Its edits are checkpointed as it goes, and what it changed is
listed when it ends. The exit code is the agent's.

Ctrl-] or closing the terminal leaves it running, and berth attach returns to
it. --detach starts it that way. With no terminal, it ends when berth run does.

claude, codex, gemini and opencode have profiles, which give them their hosts,
variables and copies of your login and your own set-up; you confirm each once.
Any other command runs too.

If the agent has had a conversation in the workspace, run offers to resume it.`,
		Example: `berth run fix -- claude
berth run fix --detach -- claude "make the failing test pass"
berth run fix -- codex exec "make the failing test pass"`,
		PreRunE:           o.checkArgs,
		ValidArgsFunction: a.completeNames(inUse),
	}, func(ctx context.Context, args []string) error {
		preparing, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
		a.progress.start()
		ws, err := a.prepareForAgent(preparing, o, args, insist)
		a.progress.stop()
		if err == nil {
			o.resume, err = a.wantsResume(preparing, resume, ws.Seen(), o.profile, args[1:])
		}
		interrupted := preparing.Err() != nil
		stop()
		switch {
		case interrupted:
			return exitStatus(exitInterrupted)
		case err != nil: // no agent has started whose exit code this could be taken for
			a.fail(fault.From(err), a.json)
			return exitStatus(fault.From(err).Code.ExitCode())
		}
		return a.runAgent(ctx, ws, o, args[1:], insist)
	}))
	o.addFlags(cmd)
	resume.add(cmd)
	cmd.Flags().Func("teardown", "when it ends, `MODE` the workspace: keep (default), hibernate or destroy",
		func(mode string) error {
			o.teardown = api.TeardownMode(mode)
			return teardown.Check(o.teardown)
		})
	cmd.Flags().BoolVarP(&o.detach, "detach", "d", false, "run it in the background, on a terminal of its own")
	cmd.Flags().BoolVar(&insist, "insist", false, "run it in a workspace that is not ready")
	return cmd
}

func (o *agentOptions) checkArgs(cmd *cobra.Command, args []string) error {
	if err := record.CheckName(args[0]); err != nil {
		return usageError{err}
	}
	if args[1] == "" {
		return usage(cmd, "the agent's program is empty")
	}
	return o.check(cmd, args)
}

// prepareForAgent takes NAME and the agent's command line.
func (a *app) prepareForAgent(
	ctx context.Context, o agentOptions, args []string, insist bool,
) (*client.Workspace, error) {
	if err := a.confirmProfile(ctx, o, args[1]); err != nil {
		return nil, err
	}
	o.create.Name = args[0]
	ws, made, err := a.findOrCreate(ctx, o.create, o.create.From != "" || o.create.Provider != "" || o.create.Dirty)
	if err != nil || ws.Seen().Ready || insist {
		return ws, err
	}
	w := ws.Seen()
	if w.Problem != nil && w.Problem.Code == fault.NotReady { // the agent may be just the one to repair it
		a.note("%s", w.Problem.Message)
		return ws, nil
	}
	if !made { // it may have been repaired since
		_, err = ws.Ready(ctx, api.ReadyRequest{})
		if err == nil {
			w, err = ws.Info(ctx)
		}
	}
	return ws, cmp.Or(err, explain.NotReady(w))
}

// findOrCreate takes the workspace of that name however it was made, unless it
// has to be exactly as the request says.
func (a *app) findOrCreate(
	ctx context.Context, req api.CreateRequest, exactly bool,
) (ws *client.Workspace, made bool, err error) {
	c, dir, err := a.repository(ctx)
	if err != nil {
		return nil, false, err
	}
	ws, err = c.Find(ctx, dir, req.Name)
	absent := fault.Is(err, fault.NotFound) ||
		err == nil && (ws.Seen().State == api.Closed || ws.Seen().State == api.Provisioning)
	if !absent && (err != nil || !exactly) {
		return ws, false, err
	}
	ws, err = a.create(ctx, req)
	if err != nil {
		return nil, false, err
	}
	a.notes(ws.Seen().Notes)
	a.noteWithheld(ws.Seen())
	return ws, true, nil
}

func (a *app) runAgent(ctx context.Context, ws *client.Workspace, o agentOptions, argv []string, insist bool) error {
	o.tty = o.detach || !a.json && isTerminal(a.stdin) && isTerminal(a.stdout)
	if o.tty { // agents choose their key bindings by these
		o.env = append([]string{"TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR"}, o.env...)
	}
	req := api.RunRequest{ExecRequest: a.execRequest(ws, o.execOptions, argv), Profile: o.profile, Insist: insist}
	req.Teardown, req.Resume = o.teardown, o.resume
	req.Combined, req.Detachable = a.json || sameFile(a.stdout, a.stderr), o.tty
	if other := ws.Seen().Agent; other != nil && other.Detachable && other.State != api.AgentExited {
		a.note("%s runs in %s already, and now has company; berth attach %[2]s %s returns to it",
			other.Program, ws.Name(), other.Handle)
	}
	if o.detach {
		return a.startAgent(ctx, ws, req)
	}
	return a.lendToAgent(ctx, ws, req.Detachable, true, func(ctx context.Context, s api.Streams) (api.Run, error) {
		return ws.Run(ctx, req, s)
	})
}

func (a *app) startAgent(ctx context.Context, ws *client.Workspace, req api.RunRequest) error {
	// That is what a script has, and not the terminal that will attach.
	req.Env = slices.DeleteFunc(req.Env, func(entry string) bool { return entry == "TERM=dumb" || entry == "TERM=" })
	p, err := ws.StartAgent(ctx, req)
	if err != nil {
		return err
	}
	a.note("the agent runs in %s; berth attach %[1]s goes to it", ws.Name())
	return a.printf(p, "%s", p.Handle)
}

// lendToAgent connects this process's streams through call, and then says what came of the run.
func (a *app) lendToAgent(
	ctx context.Context, ws *client.Workspace, detachable, ours bool,
	call func(context.Context, api.Streams) (api.Run, error),
) error {
	ctx, c := a.newConsole(ctx, detachable)
	c.ours = ours
	streams := c.streams()
	if a.json {
		streams.Stdout = a.stderr
	}
	run, err := call(ctx, streams)
	c.cutShort = err != nil || run.Signal != ""
	c.close()
	// With no error and no end, what reads stdout has had enough.
	if err != nil && c.detached.Load() || err == nil && run.State == api.ProcessRunning {
		a.note("detached; the agent goes on, and berth attach %s returns to it", ws.Name())
		return a.print(run, func(io.Writer) {})
	} else if err != nil {
		return err
	}
	if a.json {
		if err := a.printJSON(run); err != nil {
			return err
		}
	} else {
		var summary strings.Builder
		summarise(&summary, ws.Seen(), run)
		a.show(summary.String())
	}
	return a.exitLike(ws, run.Process)
}

// summarise says what an agent changed, and what can be done about it.
func summarise(w io.Writer, of api.Workspace, run api.Run) {
	name, files := of.Name, run.Diff.Files
	if run.Teardown == api.TeardownDestroy {
		fmt.Fprintf(w, "\n%s: %s changed; removed, with its work saved\n", name, english.Plural(len(files), "file", ""))
		field(w, "revive", "berth revive %s", name)
		return
	}
	if len(files) == 0 {
		fmt.Fprintf(w, "\n%s: no file changed\n", name)
		field(w, "review", "berth diff %s", name)
		field(w, "remove", "berth rm %s", name)
		return
	}
	fmt.Fprintf(w, "\n%s: %s changed, +%d -%d\n",
		name, english.Plural(len(files), "file", ""), run.Diff.Added, run.Diff.Deleted)
	for _, f := range files[:min(len(files), summaryFiles)] {
		field(w, f.Status, "%s", f.Path)
	}
	if more := len(files) - summaryFiles; more > 0 {
		fmt.Fprintf(w, "  and %d more\n", more)
	}
	fmt.Fprintln(w, "next:")
	field(w, "review", "berth diff %s", name)
	field(w, "go back", "berth restore %s %s   (berth log %[1]s has each step)", name, run.From)
	if of.Empty {
		field(w, "take it", "berth export %s --format tar", name)
	} else {
		field(w, "land it", "berth merge %s   (or berth push %[1]s)", name)
	}
}
