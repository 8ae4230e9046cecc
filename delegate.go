package berth

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/delegate"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// AgentType is a kind of child agent that runs in the caller's process.
type AgentType = sdk.AgentTypeOf[*Session]

// Agent is a child that runs in the caller's process.
type Agent = sdk.Agent

func (s *Session) newController(lineage delegate.Lineage) (*delegate.Controller, error) {
	supplied := map[string]delegate.Supplied{}
	for _, t := range s.options.Agents {
		_, twice := supplied[t.Name]
		if record.CheckName(t.Name) != nil || t.Start == nil || twice ||
			!slices.Contains([]tool.Isolation{"", tool.Fork, tool.Shared, tool.ReadOnly}, t.Isolation) {
			return nil, fault.New(fault.Invalid, "the agent type %.80q cannot be used", t.Name).
				WithHint("give each a name of its own, of letters, digits, - and _; a Start function; " +
					"and no isolation but those of package tool")
		}
		supplied[t.Name] = delegate.Supplied{
			Description: t.Description, Modes: t.Modes, Models: t.Models, Efforts: t.Efforts, Isolation: t.Isolation,
		}
	}
	return delegate.New(delegate.Parent{
		Manager: s.workspace.rt.manager, Workspace: s.workspace.key, Session: s.ID(), Lineage: lineage,
		Supplied: supplied, Open: s.openChild,
	}), nil
}

func (s *Session) openChild(
	ctx context.Context, in record.Workspace, child tool.Child, lineage delegate.Lineage,
) (delegate.Session, error) {
	opts := s.options
	// The parent was admitted, and its work in progress need not pass the checks.
	opts.ID, opts.Insist, opts.ReadOnly = child.ID, true, child.Isolation == tool.ReadOnly
	// A rule that names a path in the parent's tree holds for the fork's too.
	for _, rules := range []*[]gate.Rule{&opts.Rules.Deny, &opts.Rules.Ask} {
		for _, rule := range *rules {
			moved, err := gate.ParseRule(strings.ReplaceAll(rule.String(), s.workspace.path, in.Root))
			if err == nil && moved != rule {
				*rules = append(slices.Clip(*rules), moved)
			}
		}
	}
	w, _ := s.workspace.rt.handle(in, nil)
	own, err := w.openSession(ctx, opts, lineage)
	if err != nil {
		return nil, err
	}
	own.secretEnv = s.secretEnv
	return childSession{own}, nil
}

// childSession is a child's session, as its parent's controller uses it.
type childSession struct{ *Session }

func (s childSession) Begin(ctx context.Context, child tool.Child) (delegate.Agent, error) {
	i := slices.IndexFunc(s.options.Agents, func(t AgentType) bool { return t.Name == child.Type })
	return s.options.Agents[i].Start(ctx, s.Session, child)
}

// Bridge offers the session's tools inside the sandbox.
func (s childSession) Bridge(ctx context.Context, ws *live.Workspace) (*bridge.Bridge, error) {
	return ws.OpenBridge(ctx, map[bridge.Verb]bridge.Handler{bridge.MCP: s.serveMCP})
}

func (s childSession) Hidden(ws *live.Workspace) ([]string, error) { return s.hidden(ws) }

// ownTool is what questions and audit events call a tool that an agent runs by itself.
const ownTool = "Agent"

func (s childSession) Permit(
	ctx context.Context, summary string, needs func(context.Context) ([]gate.Requirement, error),
) error {
	_, err := within(ctx, s.Session, func(ctx context.Context) (*gate.Grant, error) {
		began, request := time.Now(), gate.Request{Execution: rand.Text(), Tool: ownTool}
		var err error
		request.Requirements, err = needs(ctx)
		if err == nil {
			_, err = s.authorize(ctx, request)
		}
		audit := tool.Audit{Execution: request.Execution, Tool: ownTool, Outcome: "ok", Duration: time.Since(began)}
		words := strings.FieldsFunc(redact(ctx, summary), func(r rune) bool {
			return unicode.IsSpace(r) || !unicode.IsGraphic(r)
		})
		audit.Summary = fmt.Sprintf("%.160s", strings.Join(words, " "))
		if err != nil {
			audit.Outcome = string(tool.Failure(err).Code)
		}
		s.audit(context.WithoutCancel(ctx), audit)
		return nil, err
	})
	return err
}
