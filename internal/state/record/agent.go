package record

import (
	"cmp"
	"slices"

	"github.com/berth/berth/api"
)

// Agents are the whole agents that run in a workspace or, if none does, the last that did.
type Agents []api.Agent

// With returns the agents after news of one.
func (all Agents) With(agent api.Agent) Agents {
	others := slices.DeleteFunc(slices.Clone(all), func(other api.Agent) bool {
		return other.Handle == agent.Handle || other.State == api.AgentExited
	})
	if agent.State == api.AgentExited && len(others) > 0 {
		return others
	}
	return append(others, agent)
}

// First returns the one that a workspace is shown with, or nil: one that waits, else
// one that works, and of those the one that has done so for longest.
func (all Agents) First() *api.Agent {
	if len(all) == 0 {
		return nil
	}
	order := []api.AgentState{api.AgentWaiting, api.AgentWorking, api.AgentDone, api.AgentExited}
	return new(slices.MinFunc(all, func(a, b api.Agent) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), a.Since.Compare(b.Since))
	}))
}

// Lost returns the agents of a workspace whose sandbox is gone. When that ended them
// is not known, so they keep the time of their last change.
func (all Agents) Lost() Agents {
	lost := slices.Clone(all)
	for i := range lost {
		lost[i].State = api.AgentExited
	}
	return lost
}

// LostEvents are those that go with [Agents.Lost]: none, if all had exited.
func (all Agents) LostEvents() (events []api.Event) {
	for _, agent := range all {
		if agent.State != api.AgentExited {
			agent.State = api.AgentExited
			events = append(events, AgentEvent(agent))
		}
	}
	return events
}

// AgentEvent says that an agent has come into its state. Its message is content, which
// the log does not hold.
func AgentEvent(agent api.Agent) api.Event {
	return api.Event{Type: "agent." + string(agent.State), Attrs: map[string]string{"handle": agent.Handle}}
}
