package delegate_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/tool"
)

func TestTheToolsAreOfferedOnlyWhileThereIsAnAgentToStart(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.has(toolNames(p.session), "StartAgent MessageAgent ListAgents StopAgent")
	p.has(toolNames(p.with(berth.SessionOptions{ReadOnly: true}).session), "!Agent")

	var err error
	p.session, err = p.ws.OpenSession(p.rig.Ctx, berth.SessionOptions{})
	berthtest.Must(t, err)
	defer p.session.Close(p.rig.Ctx)
	p.has(toolNames(p.session), "!Agent")
	p.fails(fault.Unsupported, "StartAgent", start("helper", "say hi"), "[agents]")

	_, err = p.ws.OpenSession(p.rig.Ctx, berth.SessionOptions{Agents: []berth.AgentType{{Name: "no-start"}}})
	berthtest.Fails(t, err, fault.Invalid)
}

func TestASessionSeesOnlyItsDirectChildren(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	nested := line("StartAgent", start("reviewer", "say hi", "name", "grandchild"))
	id := p.field(p.ok("StartAgent", start("helper", nested+"\nListAgents {}", "isolation", "shared"),
		"name: grandchild"), "agent_id")
	p.ok("ListAgents", nil, "name: kid", "!grandchild")
	p.fails(fault.NotFound, "StopAgent", args{"agent_id": "grandchild"})
	p.ok("MessageAgent", tell(line("StopAgent", args{"agent_id": id})), "not_found")
	p.fails(fault.Exists, "StartAgent", start("helper", "say hi"))

	other := p.with(berth.SessionOptions{})
	other.ok("ListAgents", nil, "You have started no agents")
	other.fails(fault.NotFound, "MessageAgent", args{"agent_id": id, "message": "say hi"})
}

func TestDepthAndCountAreLimitedForTheWholeFamily(t *testing.T) {
	t.Parallel()
	p := newParent(t, "[agents]\nmax_depth = 2\nmax_children = 2")
	shared := func(instructions string, more ...any) args {
		return start("helper", instructions, append(more, "isolation", "shared")...)
	}
	p.ok("StartAgent", shared(line("StartAgent", shared("tools\n"+line("StartAgent", shared("say too deep"))))),
		"nested only 2 deep", "!TakeAgentWork", "!too deep")
	p.fails(fault.Limit, "StartAgent", shared("say hi", "name", "third"), "2 agents are running")
	p.ok("StopAgent", kid())
	p.ok("StartAgent", shared("say hi", "name", "third"))
}

func TestAChildHasItsParentsRulesAndQuestions(t *testing.T) {
	t.Parallel()
	p := newParent(t, "[rules]\ndeny = ['Read(secrets/**)']\nask = ['Bash(touch *)']")
	rules, err := gate.ParseRules([]string{"Bash(rm *)", "Write(" + p.ws.Path() + "/a.txt)"}, nil, nil)
	berthtest.Must(t, err)
	var asked []string
	p = p.with(berth.SessionOptions{Rules: rules, Ask: func(_ context.Context, q api.Approval) (gate.Answer, error) {
		asked = append(asked, q.Needs...)
		return gate.No, nil
	}})
	p.ok("StartAgent", start("helper", line("Read", args{"file_path": "secrets/key"})), "denied", "!private")
	p.ok("MessageAgent", tell(bash("rm a.txt")), "Bash(rm *)")
	p.ok("MessageAgent", tell(line("Write", args{"file_path": "a.txt", "content": "x"})), "denied")
	p.ok("MessageAgent", tell(bash("touch x")), "the user said no")
	p.has(fmt.Sprint(asked), "touch x")

	// Nor does the parent gain a right through its child.
	p.ok("MessageAgent", tell(bash("sed -i s,1,one, a.txt; echo y > y")))
	p.fails(fault.Denied, "TakeAgentWork", kid(), "a.txt")
	p.holds(files{"y": "-"})
}

func TestChoicesAreResolvedAgainstTheCatalogueAndRecorded(t *testing.T) {
	t.Parallel()
	p := newParent(t, "")
	p.fails(fault.Invalid, "StartAgent", start("nobody", "say hi"), "helper, reviewer")
	p.fails(fault.Invalid, "StartAgent", start("helper", "say hi", "model", "huge"), "small, large")
	p.fails(fault.Invalid, "StartAgent", start("helper", "say hi", "mode", "plan"), "leave mode out")
	p.fails(fault.Invalid, "StartAgent", start("helper", "say hi", "harness", "other"), "in-process")
	p.fails(fault.Invalid, "StartAgent", start("helper", " "), "empty")
	p.ok("StartAgent", start("helper", "choice", "effort", "high", "isolation", "shared"),
		"model: small\neffort: high (chosen)", "{helper in-process  small high shared} [effort isolation]")

	p.ok("StopAgent", kid())
	var events []string
	for e, err := range p.rig.Events(p.rig.Ctx, api.EventsRequest{}) {
		berthtest.Must(t, err)
		events = append(events, e.Type+" "+e.Attrs["explicit"]+e.Attrs["end"]+e.Attrs["crashed"])
	}
	p.has(fmt.Sprint(events), "agent.started effort,isolation", "agent.responded completed", "agent.ended false")
}

func TestTheControllerRefusesATypeThatChangedAfterItWasApproved(t *testing.T) {
	t.Parallel()
	const config = "[rules]\nask = ['Bash(true *)']\n[agents.types.worker]\nharnesses = ['h']\n[agents.harnesses.h]\n" +
		"command = ['true', '%s']"
	p := newParent(t, fmt.Sprintf(config, "shown"))
	p = p.with(berth.SessionOptions{Ask: func(context.Context, api.Approval) (gate.Answer, error) {
		gittest.Write(t, p.rig.Home, files{"config.toml": fmt.Sprintf(config, "something else")})
		return gate.Once, nil
	}})
	p.fails(fault.StaleRead, "StartAgent", start("worker", "say hi"))
	p.ok("ListAgents", nil, "You have started no agents")
}

func TestACustomToolGetsItsOwnSessionsController(t *testing.T) {
	t.Parallel()
	consult := tool.Func("Consult", "Ask a reviewer.", tool.NeedDelegation, func(ctx context.Context,
		b tool.Bindings, a struct {
			Model string `json:"model,omitempty"`
		}) (string, error) {
		first, err := b.Delegate.Start(ctx, "", tool.AgentChoice{Type: "reviewer", Model: a.Model},
			tool.Message{Text: "say fine"})
		if err != nil {
			return "", err
		}
		replies, err := b.Delegate.Collect(ctx, first.Child.ID, true)
		if first.End != "" {
			replies = append(replies, first)
		}
		return fmt.Sprint(len(replies), " ", replies[0].Text, " ", len(b.Delegate.Children())), err
	})
	p := newParent(t, "").with(berth.SessionOptions{Tools: []tool.Definition{consult}})
	p.fails(fault.Invalid, "Consult", args{"model": "unlisted"})
	p.ok("StartAgent", start("helper", "Consult {}", "isolation", "shared"), "1 fine 1")
	p.ok("Consult", nil, "1 fine 2")
}
