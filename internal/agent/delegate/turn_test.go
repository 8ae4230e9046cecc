package delegate_test

import (
	"context"
	"strings"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/tool"
)

func TestMessagesQueueInOrderUpToTheLimit(t *testing.T) {
	t.Parallel()
	p := newParent(t, "[agents]\nmax_queue = 2\nmax_message = '1KiB'")
	p.ok("StartAgent", start("helper", "hold\nsay first", "wait", false, "isolation", "shared"), "response: 1", "!end:")
	<-p.held
	p.ok("MessageAgent", tell("say second", "wait", false), "state: working", "delivery: queued")
	p.fails(fault.Limit, "MessageAgent", tell(strings.Repeat("x", 1025)), "delivery: rejected", "1024")
	p.ok("MessageAgent", tell("say third", "wait", false), "queued: 2")
	p.fails(fault.Limit, "MessageAgent", tell("say fourth"), "delivery: rejected")

	close(p.release)
	for _, said := range []string{"first", "second", "third"} {
		p.ok("ListAgents", kid(), "delivery: accepted", "end: completed", "It said:\n"+said)
	}
	p.ok("ListAgents", kid(), "state: idle", "no unread response")
}

func TestInterruptingLeavesTheChildUsable(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.ok("StartAgent", start("helper", "say begun\nhold", "wait", false, "isolation", "shared"))
	<-p.held
	p.ok("MessageAgent", tell("say never", "wait", false))
	p.ok("StopAgent", kid(), "state: idle", "It was interrupted", "[A response of the agent")
	both := p.ok("ListAgents", kid(), "![A response") + p.ok("ListAgents", kid())
	p.has(both, "delivery: accepted\nresponse: 1\nend: interrupted", "begun",
		"delivery: rejected\nresponse: 2", "!never")
	p.ok("MessageAgent", tell("say again"), "end: completed", "again")

	p.ok("StopAgent", kid(), "state: unavailable", "reason: it was stopped")
	<-p.closed
	p.fails(fault.Missing, "MessageAgent", tell("say anything"), "delivery: rejected")
}

func TestAResponseEndsInOneOfFourWays(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.fails(fault.Invalid, "StartAgent", start("helper", "say hi", "timeout_seconds", -1), "negative")
	p.ok("StartAgent", start("helper", "flood\nsay the answer", "isolation", "shared"), "end: completed",
		"are left out", "the answer")
	p.fails(fault.Invalid, "MessageAgent", tell("say hi", "timeout_seconds", -1e-12), "negative", "delivery: rejected")
	p.fails("", "MessageAgent", tell("fail with a private detail"), "end: failed", "state: idle", "!private detail")
	p.fails("", "MessageAgent", tell("hold", "timeout_seconds", 0.05), "end: timed_out", "state: idle")
	p.ok("MessageAgent", tell("hold", "timeout_seconds", 0.05, "wait", false))
	p.fails("", "ListAgents", kid(), "end: timed_out")
	p.ok("MessageAgent", tell("say still here"), "end: completed")
}

func TestCancellingAWaitLeavesTheResponseToCollect(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	ctx, cancel := context.WithCancel(p.rig.Ctx)
	go func() {
		<-p.held
		cancel()
	}()
	if result := p.call(ctx, "StartAgent",
		start("helper", "hold\nsay done", "isolation", "shared")); result.Code != fault.Canceled {
		t.Fatal(result.Text)
	}
	p.ok("ListAgents", kid("wait_seconds", 0.01), "state: working", "no unread response")
	close(p.release)
	p.ok("ListAgents", kid(), "end: completed", "done")
}

func TestAChildThatPanicsIsUnavailableWithItsWorkIntact(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.fails("", "StartAgent", start("helper", bash("echo kept > kept")+"\npanic a private detail"),
		"state: unavailable", "end: failed", "!private detail")
	p.ok("TakeAgentWork", kid())
	p.holds(files{"kept": "kept\n"})
}

func TestAChildIsStartingUntilItsAgentIsThereAndAFailedStartLeavesNoFork(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p = p.with(berth.SessionOptions{
		Agents: []berth.AgentType{
			{Name: "broken", Start: func(context.Context, *berth.Session, tool.Child) (berth.Agent, error) {
				p.held <- struct{}{}
				<-p.release
				return nil, fault.New(fault.Missing, "there is no API key")
			}},
		},
	})
	p.ok("StartAgent", start("broken", "say hi", "wait", false), "state: starting", "delivery: queued")
	<-p.held
	fork := p.fork(p.ok("ListAgents", nil, "state: starting"))
	close(p.release)
	p.fails("", "ListAgents", kid(), "state: unavailable", "no API key", "delivery: rejected", "end: failed")
	p.ok("StopAgent", kid())
	if state := p.rig.Info(fork).State; state != api.Closed {
		t.Errorf("its fork is %s", state)
	}
}

func TestEndingTheParentEndsEveryDescendant(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*parent) error{
		"the session is closed":    func(p *parent) error { return p.session.Close(p.rig.Ctx) },
		"the workspace is stopped": func(p *parent) error { return p.ws.Stop(p.rig.Ctx) },
		"the runtime is closed":    func(p *parent) error { return p.rig.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newParent(t, "")
			grandchild := line("StartAgent", start("helper", "hold", "isolation", "shared"))
			fork := p.fork(p.ok("StartAgent", start("helper", bash("echo kept > kept"))))
			p.ok("MessageAgent", tell(grandchild, "wait", false))
			<-p.held
			berthtest.Must(t, end(p))
			if first, second := <-p.closed, <-p.closed; first == second {
				t.Errorf("%s was closed twice", first)
			}
			p.ws = fork
			p.holds(files{"kept": "kept\n"})
		})
	}
}

func TestAChildWithNothingToDoIsEnded(t *testing.T) {
	t.Parallel()
	p := newParent(t, "[agents]\nidle = '100ms'")
	p.ok("StartAgent", start("reviewer", "say hi"))
	<-p.closed
	p.ok("ListAgents", nil, "state: unavailable", "nothing to do")
	p.ok("StartAgent", start("reviewer", "say the name is free again"))
}
