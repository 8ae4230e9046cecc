package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/internal/state/record"
)

func (a *app) sendCommand() *cobra.Command {
	var req api.SendRequest
	cmd := a.workspaceCommand(&cobra.Command{
		Use:   "send [NAME] TEXT",
		Short: "Type a line to a workspace's agent",
		Long: `Type TEXT and Enter on the terminal of the workspace's agent, attached or not.
Several lines are pasted as one message. An empty TEXT is Enter alone.
At a permission prompt, send the key of a choice. Words are refused there, since
they could agree to it by mistake.`,
		Example: `berth send fix "now add a test for it"
berth send fix 1`,
	}, func(ctx context.Context, ws *client.Workspace, args []string) error {
		req.Text = args[0]
		if err := ws.SendToAgent(ctx, req); err != nil {
			return err
		}
		return a.print(struct{}{}, func(io.Writer) {})
	})
	cmd.Flags().BoolVarP(&req.NoEnter, "no-enter", "n", false, "do not press Enter after it")
	cmd.Flags().BoolVar(&req.Prompt, "prompt", false, "refuse unless the agent waits for its next prompt")
	cmd.Flags().StringVar(&req.Handle, "handle", "", "type to the agent with this `HANDLE`, if several run")
	return cmd
}

type waitOptions struct {
	any     bool
	timeout time.Duration
}

// waitResult is what wait prints under --json.
type waitResult struct {
	Workspaces []waited `json:"workspaces"`
	TimedOut   bool     `json:"timed_out"`
}

type waited struct {
	Name  string    `json:"name"`
	Agent api.Agent `json:"agent"`
}

func (a *app) waitCommand() *cobra.Command {
	var o waitOptions
	cmd := a.command(&cobra.Command{
		Use:   "wait [NAME...]",
		Short: "Wait until agents need someone",
		Long: `Wait until the agent of none of the workspaces is working: each waits for an
answer, is done with its turn, or has exited. Then print their states and last
messages. The exit code is 124 after a time-out.`,
		Example: `berth wait fix
berth wait fix docs deps --any --timeout 10m`,
		ValidArgsFunction: func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return a.completeNames(inUse)(cmd, nil, typed)
		},
		PreRunE: func(cmd *cobra.Command, names []string) error {
			if o.timeout < 0 {
				return usage(cmd, "--timeout %s is negative", o.timeout)
			}
			for _, name := range names {
				if err := record.CheckName(name); err != nil {
					return err
				}
			}
			return nil
		},
	}, func(ctx context.Context, names []string) error { return a.runWait(ctx, o, names) })
	cmd.Flags().BoolVar(&o.any, "any", false, "stop waiting as soon as one is not working")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "give up after `DURATION`, such as 90s or 5m")
	return cmd
}

func (a *app) runWait(ctx context.Context, o waitOptions, names []string) error {
	if len(names) == 0 {
		names = []string{""}
	}
	var workspaces []*client.Workspace
	for _, name := range names {
		ws, err := a.find(ctx, name)
		if err != nil {
			return err
		}
		workspaces = append(workspaces, ws)
	}
	a.progress.stop()
	waiting := ctx
	if o.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, o.timeout)
		defer cancel()
	}
	// One that was idle may be working again by the time that the last is idle.
	for {
		err := awaitAgents(waiting, workspaces, o.any)
		if ctx.Err() != nil {
			return exitStatus(exitInterrupted)
		} else if err != nil && waiting.Err() == nil {
			return err
		}
		result, working, err := agentsOf(ctx, workspaces)
		if err != nil {
			return err
		}
		over := working == 0 || o.any && working < len(workspaces)
		if result.TimedOut = !over; over || waiting.Err() != nil {
			return a.printWaited(result)
		}
	}
}

// awaitAgents returns once each, or the first, has been seen not to be working.
func awaitAgents(ctx context.Context, workspaces []*client.Workspace, first bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ends := make(chan error, len(workspaces))
	for _, ws := range workspaces {
		go func() {
			_, err := ws.WaitForAgent(ctx)
			ends <- err
		}()
	}
	for range workspaces {
		if err := <-ends; err != nil || first {
			return err
		}
	}
	return nil
}

func agentsOf(ctx context.Context, workspaces []*client.Workspace) (result waitResult, working int, _ error) {
	for _, ws := range workspaces {
		w, err := ws.Info(ctx)
		if err == nil && w.Agent == nil { // the server says why
			w.Agent = new(api.Agent)
			*w.Agent, err = ws.WaitForAgent(ctx)
		}
		if err != nil {
			return result, 0, err
		}
		if w.Agent.State == api.AgentWorking {
			working++
		}
		result.Workspaces = append(result.Workspaces, waited{Name: w.Name, Agent: *w.Agent})
	}
	return result, working, nil
}

func (a *app) printWaited(result waitResult) error {
	err := a.print(result, func(out io.Writer) {
		for _, w := range result.Workspaces {
			fmt.Fprintln(out, agentLine(w.Name, w.Agent))
		}
	})
	if err == nil && result.TimedOut {
		return exitStatus(exitTimedOut)
	}
	return err
}

func agentCondition(agent api.Agent) string {
	if agent.ExitCode != nil && *agent.ExitCode != 0 {
		return fmt.Sprintf("%s %d", agent.State, *agent.ExitCode)
	}
	return string(agent.State)
}

func agentLine(name string, agent api.Agent) string {
	line := name + ": " + agentCondition(agent)
	if agent.Message != "" && agent.State != api.AgentWorking {
		line += ": " + agent.Message
	}
	return oneLine(line)
}

func describeAgent(out io.Writer, w api.Workspace) {
	if w.Agent == nil {
		return
	}
	field(out, "agent", "%s: %s, since %s ago", w.Agent.Program, agentCondition(*w.Agent), age(w.Agent.Since))
	if w.Agent.Message != "" {
		field(out, "message", "%s", w.Agent.Message)
	}
}

// byNeed puts the workspaces whose agents wait first, and then those whose agents are
// done, each with the longest wait first. The rest keep their order.
func byNeed(workspaces []api.Workspace) {
	need := func(w api.Workspace) int {
		if w.Agent == nil {
			return -1
		}
		return slices.Index([]api.AgentState{api.AgentDone, api.AgentWaiting}, w.Agent.State)
	}
	slices.SortStableFunc(workspaces, func(a, b api.Workspace) int {
		if need(a) < 0 || need(b) < 0 {
			return need(b) - need(a)
		}
		return cmp.Or(need(b)-need(a), a.Agent.Since.Compare(b.Agent.Since))
	})
}

// withAgents inserts a column for them, if there is any. The first row is the header.
func withAgents(rows [][]string, at int, workspaces []api.Workspace) {
	if !slices.ContainsFunc(workspaces, func(w api.Workspace) bool { return w.Agent != nil }) {
		return
	}
	rows[0] = slices.Insert(rows[0], at, agentColumn)
	for i, w := range workspaces {
		cell := "-"
		if w.Agent != nil && w.Agent.State == api.AgentExited {
			cell = agentCondition(*w.Agent)
		} else if w.Agent != nil {
			cell = string(w.Agent.State) + " " + age(w.Agent.Since)
		}
		rows[i+1] = slices.Insert(rows[i+1], at, cell)
	}
}

const agentColumn = "AGENT"

// listMessages follows the table, with a line for each agent that needs someone.
func listMessages(out io.Writer, room int, workspaces []api.Workspace) {
	gap := "\n"
	for _, w := range workspaces {
		agent := w.Agent
		if agent != nil && agent.Message != "" && (agent.State == api.AgentWaiting || agent.State == api.AgentDone) {
			fmt.Fprintf(out, "%s  %s\n", gap, cut(oneLine(w.Name+": "+agent.Message), room-2))
			gap = ""
		}
	}
}
