package delegate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/tools"
	"github.com/berth/berth/tool"
)

// maxDescription is where MCP clients cut a tool's description.
const maxDescription = 2000

const (
	aboutStart = "Start another agent on a task. It knows nothing of your conversation, so say all that it needs. " +
		"It stays for further messages. By default it works in a fork of your workspace: " +
		"see its changes with DiffAgent, and get them with TakeAgentWork. " +
		"For a long task, or several at once, set wait=false and follow it with ListAgents. The types:"
	aboutMessage = "Send one of your agents a message. " +
		"If it is working, the message joins its response or waits its turn."
	aboutList = "List your agents and their states. With agent_id, get that agent's oldest unread response, " +
		"and wait for one if need be."
	aboutStop = "Interrupt an agent, which stays usable, or end it for good. Its work is kept either way."
	aboutDiff = "Show what an agent has changed in its fork, since it started or its work was last taken."
	aboutTake = "Merge what an agent has changed in its fork into your files, uncommitted. " +
		"If that conflicts with your own changes, nothing is taken."
)

var toolNames = []string{"StartAgent", "MessageAgent", "ListAgents", "StopAgent", "DiffAgent", "TakeAgentWork"}

// Definition is the bundle of delegation tools.
func (c *Controller) Definition() tool.Definition {
	return tools.Bundle(
		tools.Viewing("StartAgent", aboutStart, c.prepareStart).
			WithHints(api.ToolHints{Destructive: true, OpenWorld: true}),
		tool.New("MessageAgent", aboutMessage, c.prepareMessage),
		tools.Viewing("ListAgents", aboutList, c.prepareList).WithHints(api.ToolHints{}),
		tools.Viewing("StopAgent", aboutStop, c.prepareStop).WithHints(api.ToolHints{Destructive: true}),
		tools.Viewing("DiffAgent", aboutDiff, c.prepareDiff).Alone(),
		tools.Viewing("TakeAgentWork", aboutTake, c.prepareTake).
			WithHints(api.ToolHints{Destructive: true, Idempotent: true}).Alone(),
	)
}

// Offer brings a session's tools into line with the catalogue as it is now: it
// lists the types, or leaves the bundle out when no child can be started.
func (c *Controller) Offer(specs []tool.Spec) []tool.Spec {
	agents, err := c.catalogue()
	types := agents.describe()
	if err != nil || len(types) == 0 || c.parent.Lineage.depth >= agents.MaxDepth {
		return slices.DeleteFunc(specs, func(s tool.Spec) bool { return slices.Contains(toolNames, s.Name) })
	}
	text := aboutStart + "\n" + strings.Join(types, "\n")
	if len(text) > maxDescription {
		text = fmt.Sprintf("%s %.1400s. ListAgents describes them.", aboutStart, strings.Join(agents.names(), ", "))
	}
	if i := slices.IndexFunc(specs, func(s tool.Spec) bool { return s.Name == "StartAgent" }); i >= 0 {
		specs[i].Description = text
	}
	return specs
}

// News names, once each, the children that have a response which the model has not read.
func (c *Controller) News() (text string) {
	const notice = "\n[A response of the agent %s has ended. ListAgents with agent_id=%[1]s has it.]"
	for _, ch := range c.all() {
		if ch.news() {
			text += fmt.Sprintf(notice, ch.id)
		}
	}
	return text
}

type waitArgs struct {
	Wait    *bool   `json:"wait,omitempty" jsonschema:"Wait for the response; true by default. If the call is cancelled, the agent goes on."`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"Interrupt the response if it has not ended by then; no limit by default."`
}

func (a waitArgs) message(text string) tool.Message {
	return tool.Message{Text: text, Wait: a.Wait == nil || *a.Wait, Timeout: seconds(a.Timeout)}
}

// seconds keeps the sign of an amount too small to count.
func seconds(n float64) time.Duration {
	const year = 365 * 24 * 3600
	return cmp.Or(time.Duration(min(max(n, -year), year)*float64(time.Second)), time.Duration(cmp.Compare(n, 0)))
}

type startArgs struct {
	Type         string         `json:"agent_type" jsonschema:"One of the types above."`
	Instructions string         `json:"instructions" jsonschema:"The task."`
	Name         string         `json:"name,omitempty" jsonschema:"A short name to use instead of its id."`
	Harness      string         `json:"harness,omitempty" jsonschema:"One that its type lists."`
	Mode         string         `json:"mode,omitempty" jsonschema:"One that its harness lists."`
	Model        string         `json:"model,omitempty" jsonschema:"One that its harness lists."`
	Effort       string         `json:"effort,omitempty" jsonschema:"One that its harness lists."`
	Isolation    tool.Isolation `json:"isolation,omitempty" enum:"fork,shared,read_only" jsonschema:"Where it works: in a fork, in your workspace, or there without changing it."`
	waitArgs
}

func (c *Controller) prepareStart(_ context.Context, v tools.View, a startArgs) (tool.Plan, error) {
	choice := tool.AgentChoice{
		Type: a.Type, Harness: a.Harness, Mode: a.Mode, Model: a.Model, Effort: a.Effort, Isolation: a.Isolation,
	}
	first := a.message(a.Instructions)
	_, e, err := c.resolve(a.Name, choice, first)
	run := func(ctx context.Context) (tool.Result, error) {
		return outcome(c.start(ctx, a.Name, choice, first, &e))
	}
	return tool.Plan{Requires: e.requires(v.Root()), Summary: e.Type + " on " + e.Harness, Run: run}, err
}

type messageArgs struct {
	AgentID string `json:"agent_id" jsonschema:"The agent's id or name."`
	Message string `json:"message" jsonschema:"What to tell it."`
	waitArgs
}

func (c *Controller) prepareMessage(_ context.Context, a messageArgs) (tool.Plan, error) {
	return tool.Plan{Summary: a.AgentID, Run: func(ctx context.Context) (tool.Result, error) {
		return outcome(c.Send(ctx, a.AgentID, a.message(a.Message)))
	}}, nil
}

type listArgs struct {
	AgentID string  `json:"agent_id,omitempty" jsonschema:"The id or name of the agent whose response you want."`
	Wait    float64 `json:"wait_seconds,omitempty" jsonschema:"How long to wait for its response; 30 by default. The agent goes on in any case."`
}

func (c *Controller) prepareList(_ context.Context, _ tools.View, a listArgs) (tool.Plan, error) {
	if a.Wait < 0 {
		return tool.Plan{}, fault.New(fault.Invalid, "wait_seconds cannot be negative")
	}
	return tool.Plan{Summary: a.AgentID, Run: func(ctx context.Context) (tool.Result, error) {
		if a.AgentID != "" {
			return c.follow(ctx, a.AgentID, cmp.Or(seconds(a.Wait), 30*time.Second))
		}
		var lines []string
		for _, child := range c.Children() {
			lines = append(lines, describe(child))
		}
		agents, err := c.catalogue()
		started := cmp.Or(strings.Join(lines, "\n\n"), "You have started no agents.")
		types := cmp.Or(strings.Join(agents.describe(), "\n"), "none")
		return tool.Result{Text: started + "\n\nThe types that can be started:\n" + types}, err
	}}, nil
}

// follow gives one response at a time, because one may fill a result.
func (c *Controller) follow(ctx context.Context, id string, patience time.Duration) (tool.Result, error) {
	ch, err := c.find(id)
	if err != nil {
		return tool.Result{}, err
	}
	if open := ch.openTurns(); len(open) > 0 && ch.view().Unread == 0 {
		waiting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if ch.drain(waiting, open[:1]) != nil && ctx.Err() != nil {
			return tool.Result{}, ctx.Err()
		}
	}
	if replies := ch.collect(1); len(replies) > 0 {
		return outcome(replies[0], nil)
	}
	return tool.Result{Text: describe(ch.view()) + "\n\nIt has no unread response."}, nil
}

type stopArgs struct {
	AgentID string `json:"agent_id" jsonschema:"The agent's id or name."`
	Mode    string `json:"mode,omitempty" enum:"interrupt,end" jsonschema:"By default one that is working is interrupted, and any other is ended."`
}

func (c *Controller) prepareStop(_ context.Context, _ tools.View, a stopArgs) (tool.Plan, error) {
	ch, err := c.find(a.AgentID)
	return tool.Plan{Summary: a.AgentID, Run: func(ctx context.Context) (tool.Result, error) {
		stop, text := c.End, "It has ended."
		if a.Mode == "interrupt" || a.Mode == "" && ch.view().State == tool.Working {
			stop = c.Interrupt
			text = "It was interrupted. MessageAgent carries on, and StopAgent with mode=end ends it."
		}
		child, err := stop(ctx, ch.id)
		if child.State == tool.Unavailable {
			text = "It has ended."
			if child.Workspace != "" {
				text += " DiffAgent and TakeAgentWork still work."
			}
		}
		return tool.Result{Text: describe(child) + "\n\n" + text}, err
	}}, err
}

// describe gives a child as lines of "key: value".
func describe(c tool.Child) string {
	var lines []string
	add := func(key, value string) {
		if slices.Contains(c.Explicit, key) {
			value += " (chosen)"
		}
		if value != "" && value != "0" {
			lines = append(lines, key+": "+value)
		}
	}
	add("agent_id", c.ID)
	add("name", c.Name)
	add("agent_type", c.Type)
	add("harness", c.Harness)
	add("mode", c.Mode)
	add("model", c.Model)
	add("effort", c.Effort)
	add("isolation", string(c.Isolation))
	add("workspace", c.Workspace)
	add("state", string(c.State))
	add("reason", c.Reason)
	add("queued", fmt.Sprint(c.Queued))
	add("unread", fmt.Sprint(c.Unread))
	return strings.Join(lines, "\n")
}

// outcome puts what the child said last, so that it cannot pass for berth's own
// lines about it.
func outcome(r tool.Reply, err error) (tool.Result, error) {
	if r.Delivery == "" || err != nil && r.Delivery != tool.Rejected {
		return tool.Result{}, err
	}
	text := describe(r.Child) + "\ndelivery: " + string(r.Delivery)
	if err != nil {
		result := tool.Failure(err)
		result.Text += "\n\n" + text
		return result, nil
	}
	if r.Response > 0 {
		text += fmt.Sprintf("\nresponse: %d", r.Response)
	}
	if r.End != "" {
		text += "\nend: " + string(r.End)
	}
	for _, note := range r.Notes {
		text += "\nnote: " + note
	}
	switch {
	case r.Delivery == tool.Unknown:
		text += "\n\nThe message may or may not have arrived, and was not sent again. " +
			"Ask the agent before you repeat it."
	case r.Delivery == tool.Untrackable:
		text += "\n\nThe agent took the message, but its answer cannot be followed. Ask it for the outcome."
	case r.End == "":
		text += "\n\nListAgents with this agent_id waits for the response."
	case r.Text != "":
		text += "\n\nIt said:\n" + r.Text
	}
	return tool.Result{Text: text, IsError: r.End == tool.Failed || r.End == tool.TimedOut}, nil
}
