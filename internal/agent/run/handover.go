package run

import (
	"context"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// errHandedOver ends this owner's part in a run, and not the run.
var errHandedOver error = fault.New(fault.OutcomeUnknown, "the server is restarting, and the agent goes on").
	WithHint("berth attach returns to it")

// leave reports whether the next owner will go on with the agent.
func (s *supervision) leave(p *process.Process) bool {
	handed := s.handed
	handed.Profile, handed.Teardown, handed.Bridge = s.agent.Profile.Name, s.agent.Teardown, s.link.Name()
	if hosted := s.agent.Hosted; hosted != nil {
		handed.Hosted, handed.Size = true, hosted.terminal.Size()
	}
	s.left = s.ws.LeaveAgent(p, handed)
	return s.left
}

// GoOn is [Agent.Run] for one that an earlier owner started.
func (agent Agent) GoOn(ctx context.Context, ws *live.Workspace, from live.InheritedAgent) (api.Run, error) {
	return inStep(ctx, ws, from.Label, from.From, func(ctx context.Context, _ string) (api.Process, error) {
		s, err := agent.supervise(ctx, ws, from.HandedAgent)
		if err != nil {
			return api.Process{}, err
		}
		defer s.close(ctx)
		s.state.recall(from.Process.Handle())
		if agent.Hosted != nil {
			agent.Hosted.redraw(from.Process, from.Printed)
			from.Connect(agent.Hosted.terminal)
		}
		return s.await(ctx, from.Process, from.Secrets, api.Streams{})
	})
}

// recall starts from the state that the last owner recorded.
func (t *tracker) recall(handle string) {
	for _, agent := range t.ws.Record().Agents {
		if agent.Handle == handle {
			t.recorded = agent
			t.with(func(j *judge, _ time.Time) {
				j.become(agent.Since, agent.State, agent.Message, bySilence)
				j.since = agent.Since
			})
		}
	}
}

// redraw puts on the screen what the process has printed up to a cursor, as far as that is kept.
func (h *Hosted) redraw(p *process.Process, until int64) {
	const page = 256 << 10
	for cursor := int64(0); cursor < until; {
		out := p.Read(cursor, int(min(until-cursor, page)))
		if out.Next == cursor || out.Next > until {
			return
		}
		h.terminal.Replay(out.Data)
		cursor = out.Next
	}
}

// RunUnseen does a job whose agent has no terminal and no caller, until it is over or the
// host is closed.
func (host *Host) RunUnseen(ctx context.Context, key store.Key, job Job) error {
	unseen := func(ctx context.Context, _ *Hosted) (api.Run, error) { return job(ctx, nil) }
	return host.launch(ctx, key, newHosted(api.TerminalSize{}), unseen)
}
