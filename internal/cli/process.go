package cli

import (
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/base/clip"
)

func (a *app) printLoad(ctx context.Context, ws *client.Workspace) error {
	load, err := ws.Load(ctx)
	if err != nil {
		return err
	}
	return a.printf(load, "%.2f CPUs, %s of memory", load.CPUs, humanize.IBytes(uint64(load.MemoryBytes)))
}

func (a *app) psCommand() *cobra.Command {
	var all, load bool
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "ps [NAME]",
		Short: "List a workspace's processes",
		Long: `List what is running, and the background or lost processes that ended lately.
A command that has exited and left others running is lingering.`,
		Example: "berth ps fix",
	}, func(ctx context.Context, ws *client.Workspace, _ []string) error {
		if load {
			return a.printLoad(ctx, ws)
		}
		list, err := ws.Processes(ctx)
		if err != nil {
			return err
		}
		list.Processes = slices.DeleteFunc(list.Processes, func(p api.Process) bool {
			return !all && p.State == api.ProcessEnded && !p.Background && p.Reason != api.EndLost
		})
		return a.print(list, func(w io.Writer) {
			var rows [][]string
			for _, p := range list.Processes {
				command := strings.Join(p.Command, " ")
				if len(p.Survivors) > 0 {
					command = strings.Join(p.Survivors, ", ") + " (left by " + command + ")"
				}
				command += reservedNote(p)
				rows = append(rows, []string{p.Handle, processCondition(p), age(p.Started), p.Origin, command})
			}
			if len(rows) == 0 {
				a.note("nothing is running")
				return
			}
			a.table(w, []string{"HANDLE", "STATE", "AGE", "ORIGIN", "COMMAND"}, rows)
		})
	})
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include foreground commands that ended lately")
	cmd.Flags().BoolVar(&load, "load", false, "measure their CPU and memory use instead")
	return cmd
}

func reservedNote(p api.Process) string {
	switch {
	case p.State == api.ProcessEnded || p.Reserved.IsZero():
		return ""
	case p.Reserved.ReadOnly:
		return " (read-only)"
	}
	return " (reserves " + strings.Join(p.Reserved.Write, ", ") + ")"
}

func processCondition(p api.Process) string {
	switch {
	case p.State != api.ProcessEnded:
		return string(p.State)
	case p.Reason == api.EndExited && p.ExitCode != nil:
		return fmt.Sprintf("exited %d", *p.ExitCode)
	}
	return strings.ReplaceAll(string(p.Reason), "_", " ")
}

// logsResult is what logs prints under --json.
type logsResult struct {
	Output  string `json:"output"`
	Dropped int64  `json:"dropped"`
	Next    int64  `json:"next"`
	End     bool   `json:"end"`
}

func (a *app) logsCommand() *cobra.Command {
	var (
		req    api.OutputRequest
		follow bool
	)
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "logs [NAME] [HANDLE]",
		Short: "Print an agent's screen or a process's output",
		Long: `Print the screen of the workspace's agent as text, after what has scrolled away.

With a handle, print that process's stdout and stderr together, also after a
stop or a crash. If some is no longer kept, a note says how much. With --json
and --follow, the output comes as one object to a line.

A pipe gets the exact bytes. A terminal gets colours and no other escape codes.`,
		Example: `berth logs fix
berth logs fix pk3v7q2mzd
berth logs fix pk3v7q2mzd --follow`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		agent, err := agentFor(ctx, ws, args)
		switch {
		case err != nil:
			return err
		case len(args) > 0:
			req.Handle = args[0]
		case agent != nil && (!agent.Detachable || follow || req != api.OutputRequest{}):
			req.Handle = agent.Handle
		default:
			return a.printScreen(ctx, ws, agent)
		}
		if follow {
			a.progress.stop()
		}
		err = a.runLogs(ctx, ws, req, follow)
		if follow && ctx.Err() != nil {
			return exitStatus(exitInterrupted) // the usual way to end, so it needs no words
		}
		return err
	})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more until the process ends")
	cmd.Flags().Int64Var(&req.Cursor, "cursor", 0, "start at byte `N`; if negative, count from the end")
	cmd.Flags().StringVar((*string)(&req.Stream), "stream", "", "print only `STREAM`: stdout or stderr")
	_ = cmd.RegisterFlagCompletionFunc("stream", oneOf(string(api.Stdout), string(api.Stderr))) // the flag exists
	return cmd
}

// agentFor returns the workspace's agent, unless a handle is given.
func agentFor(ctx context.Context, ws *client.Workspace, handles []string) (*api.Agent, error) {
	if len(handles) > 0 {
		return nil, nil
	}
	w, err := ws.Info(ctx)
	return w.Agent, err
}

func (a *app) printScreen(ctx context.Context, ws *client.Workspace, agent *api.Agent) error {
	var (
		req    api.AgentRequest
		result logsResult
	)
	if agent != nil {
		req.Handle, result.End = agent.Handle, agent.State == api.AgentExited
	}
	screen, err := ws.AgentScreen(ctx, req)
	if err != nil {
		return err
	}
	result.Output = screen.Text
	return a.print(result, func(w io.Writer) { fmt.Fprint(w, screen.Text) })
}

func (a *app) runLogs(ctx context.Context, ws *client.Workspace, req api.OutputRequest, follow bool) error {
	var (
		text    []byte
		dropped int64
	)
	printed, finish := a.programOutput()
	defer finish()
	stretches := keptOutput(ctx, ws, req)
	if follow {
		stretches = followedOutput(ctx, ws, req)
	}
	for out, err := range stretches {
		if err != nil {
			return err
		}
		last := out.End || !follow && out.Next >= out.Total
		if a.json {
			if out.Dropped > 0 {
				out.Dropped += int64(len(text) - len(clip.TrimEnd(text)))
				text = clip.TrimEnd(text)
			}
			text, dropped = append(text, out.Data...), dropped+out.Dropped
			// JSON cannot hold half a character, so that waits for the next result.
			whole := text
			if !out.End {
				whole = clip.TrimEnd(text)
			}
			if rest := text[len(whole):]; last || follow && len(whole) > 0 {
				err = a.printJSON(logsResult{
					Output: string(whole), Dropped: dropped, Next: out.Next - int64(len(rest)), End: out.End,
				})
				text, dropped = rest, 0
			}
		} else {
			if out.Dropped > 0 {
				a.note("%d bytes of output are no longer kept", out.Dropped)
			}
			_, err = printed.Write(out.Data)
		}
		if last || err != nil {
			return err
		}
	}
	return nil
}

// keptOutput gives each stretch the total that there was at first, or a process that
// prints without end would keep its reader for ever.
func keptOutput(ctx context.Context, ws *client.Workspace, req api.OutputRequest) iter.Seq2[api.Output, error] {
	return func(yield func(api.Output, error) bool) {
		for total := int64(math.MaxInt64); ; {
			out, err := ws.Output(ctx, req)
			total = min(total, out.Total)
			req.Cursor, out.Total = out.Next, total
			if !yield(out, err) {
				return
			}
		}
	}
}

func followedOutput(ctx context.Context, ws *client.Workspace, req api.OutputRequest) iter.Seq2[api.Output, error] {
	return func(yield func(api.Output, error) bool) {
		for c, err := range ws.Follow(ctx,
			api.FollowRequest{Handle: req.Handle, Cursor: req.Cursor, Stream: req.Stream}) {
			ended := c.Process != nil && c.Process.State == api.ProcessEnded
			if !yield(api.Output{Data: c.Data, Dropped: c.Dropped, Next: c.Next, End: ended}, err) {
				return
			}
		}
	}
}

// replayed is how much earlier output attach shows: enough to redraw a screen.
const replayed = 64 << 10

func (a *app) attachCommand() *cobra.Command {
	return passthrough(a.workspaceCommand(&cobra.Command{
		Use:   "attach [NAME] [HANDLE]",
		Short: "Return to an agent or a background process",
		Long: `Draw the screen of the workspace's agent on this terminal, and connect the two.
Several terminals can be attached; the one used last gives the agent its size.
With a handle, show that process's latest output and pass input on to it.

The exit code is the agent's or the process's. To leave it running, type Ctrl-]
if it has a terminal, and Ctrl-\ if not.`,
		Example: `berth attach fix
berth attach fix pk3v7q2mzd`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		req := api.AttachRequest{Terminal: a.terminalSize()}
		if len(args) > 0 {
			req.Handle = args[0]
		}
		if _, err := ws.Info(ctx); err != nil { // which tells the handle its name
			return err
		}
		if req.Handle == "" || hasScreen(ctx, ws, req.AgentRequest) {
			return a.lendToAgent(ctx, ws, true, false, func(ctx context.Context, s api.Streams) (api.Run, error) {
				return ws.AttachAgent(ctx, req, s)
			})
		}
		ctx, c := a.newConsole(ctx, true)
		p, err := ws.Join(ctx, api.JoinRequest{Handle: args[0], Cursor: -replayed}, c.streams())
		switch c.close(); {
		case c.detached.Load():
			a.note("detached from %s", args[0])
			return nil
		case err != nil:
			return err
		}
		return a.exitLike(ws, p)
	}))
}

func hasScreen(ctx context.Context, ws *client.Workspace, req api.AgentRequest) bool {
	if agent := ws.Seen().Agent; agent == nil || agent.State == api.AgentExited {
		return false
	}
	_, err := ws.AgentScreen(ctx, req)
	return err == nil
}

func (a *app) killCommand() *cobra.Command {
	var mode string
	modes := []string{string(api.StopInterrupt), string(api.StopTerminate), string(api.StopKill)}
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "kill [NAME] HANDLE",
		Short: "Stop a process and all that it started",
		Long: `Stop a process and all that it started. terminate sends SIGTERM, and SIGKILL two
seconds later; interrupt sends SIGINT, which the process may survive.`,
		Example: `berth kill fix pk3v7q2mzd
berth kill fix pk3v7q2mzd --mode interrupt`,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains(modes, mode) {
				return usage(cmd, "--mode %s is not interrupt, terminate or kill", mode)
			}
			return nil
		},
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		p, err := ws.Kill(ctx, api.KillRequest{Handle: args[0], Mode: api.StopMode(mode)})
		if err != nil {
			return err
		}
		return a.printf(p, "%s: %s", p.Handle, processCondition(p))
	})
	cmd.Flags().StringVar(&mode, "mode", string(api.StopTerminate), "the `MODE`: interrupt, terminate or kill")
	_ = cmd.RegisterFlagCompletionFunc("mode", oneOf(modes...)) // the flag exists
	return cmd
}
