package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/sdk"
	"github.com/berth/berth/tool"
)

// errPanic wraps a panic in the caller's code.
var errPanic = errors.New("panic")

// shield runs the caller's code. What a model may not read of a failure goes to
// the client's log, and not to the server.
func (l *link) shield(ctx context.Context, what string, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", errPanic, cause, debug.Stack())
		}
		if err == nil || tool.Failure(err).Code != fault.Internal {
			return
		}
		w, why := l.root.workspace, err.Error()
		for _, secret := range caller.From(ctx).Secrets.Values(w.Seen().Secrets) {
			if secret != "" {
				why = strings.ReplaceAll(why, secret, "[redacted]")
			}
		}
		w.c.logger.ErrorContext(ctx, "a callback of a session failed", "callback", what, "error", why)
		hidden := fault.New(fault.Internal, "%w", err)
		hidden.Message = what + " failed in the client, which has logged why"
		err = hidden
	}()
	return run()
}

// callback has the caller's code answer a method.
func callback[In, Out any](
	l *link, p *duplex.Peer, m duplex.Method[In, Out], f func(context.Context, In) (Out, error),
) {
	m.Handle(p, func(ctx context.Context, in In) (out Out, err error) {
		err = l.shield(ctx, string(m), func() (err error) {
			out, err = f(ctx, in)
			return err
		})
		return out, err
	})
}

// toolset returns the tools of the root session, or those that were built for a child.
func (l *link) toolset(p *duplex.Peer, which duplex.Handle) (*tool.Runner, error) {
	if which == sessionwire.Root {
		return l.tools, nil
	}
	return duplex.Held[*tool.Runner](p, which)
}

func (l *link) tool(p *duplex.Peer, set duplex.Handle, name string) (tool.Tool, error) {
	tools, err := l.toolset(p, set)
	if err != nil {
		return nil, err
	}
	t := tools.Tool(name)
	if t == nil {
		return nil, fault.New(fault.NotFound, "there is no tool %.64q", name)
	}
	return t, nil
}

func (l *link) handleTools(p *duplex.Peer) {
	callback(l, p, sessionwire.OpenTools, func(_ context.Context, theirs duplex.Handle) (duplex.Handle, error) {
		tools, err := l.build(func(context.Context) (*duplex.Peer, error) { return p, nil }, theirs)
		if err != nil {
			return 0, err
		}
		return duplex.Hold(p, tools, func(context.Context) error { return tools.Close() })
	})
	sessionwire.CloseTools.Handle(p, func(ctx context.Context, which duplex.Handle) (duplex.None, error) {
		switch {
		case which != sessionwire.Root:
			return duplex.None{}, p.Drop(ctx, which)
		case l.closing.Load():
			return duplex.None{}, l.tools.Close()
		}
		return duplex.None{}, nil // the server is stopping, and the session goes on with another
	})
	callback(l, p, sessionwire.Prepare,
		func(ctx context.Context, req sessionwire.Preparation) (sessionwire.Plan, error) {
			t, err := l.tool(p, req.Tools, req.Execution.Tool)
			if err != nil {
				return sessionwire.Plan{}, err
			}
			plan, err := t.Prepare(tool.WithExecution(ctx, req.Execution.Execution), json.RawMessage(req.Arguments))
			if err != nil {
				return sessionwire.Plan{}, err
			}
			if plan.Run == nil {
				return sessionwire.Plan{}, errors.New("its plan has nothing to run")
			}
			plan.Requires = slices.Clone(plan.Requires)
			held, err := duplex.Hold(p, plan, nil)
			return sessionwire.Plan{
				Handle: held, Requires: plan.Requires, Identity: sessionwire.Text(plan.Identity), Summary: plan.Summary,
			}, err
		})
	callback(l, p, sessionwire.Run, func(ctx context.Context, req sessionwire.Planned) (tool.Result, error) {
		plan, err := duplex.Held[tool.Plan](p, req.Plan)
		if err := errors.Join(err, p.Drop(ctx, req.Plan)); err != nil {
			return tool.Result{}, err
		}
		// The grant that counts is the server's. This copy lets the tool see what it covers.
		e := req.Execution.Execution
		granted := gate.Request{Execution: e.ID, Tool: e.Tool, Requirements: plan.Requires}
		e.Grant, err = gate.Policy{}.Authorize(ctx, granted, approved{})
		if err == nil {
			defer e.Grant.Revoke()
		}
		return plan.Run(tool.WithExecution(ctx, e))
	})
	callback(l, p, sessionwire.Witness, func(ctx context.Context, req sessionwire.Testimony) (duplex.None, error) {
		t, err := l.tool(p, req.Tools, req.Evidence.Tool)
		if witness, ok := t.(tool.Witness); ok {
			err = witness.Recheck(ctx, req.Evidence.Token)
		}
		return duplex.None{}, err
	})
}

// approved says yes to what the server's gate has let through.
type approved struct{}

func (approved) Saved(context.Context) ([]gate.Rule, error) { return nil, nil }

func (approved) Ask(context.Context, gate.Question) (gate.Answer, error) { return gate.Once, nil }

func (l *link) handleOptions(p *duplex.Peer) {
	next := func(ctx context.Context, call tool.Call) tool.Result {
		result, err := sessionwire.Next.Call(ctx, p, sessionwire.Pack(call))
		if err != nil {
			return tool.Failure(err)
		}
		return result
	}
	callback(l, p, sessionwire.Wrap, func(ctx context.Context, req sessionwire.Wrapped) (tool.Result, error) {
		return l.options.Middleware[req.Index](next)(ctx, req.Call.Unpack()), nil
	})
	if l.options.Ask != nil {
		callback(l, p, sessionwire.Ask, l.options.Ask)
	}
	if l.options.Env != nil {
		callback(l, p, sessionwire.Env, func(context.Context, duplex.None) (api.Strings, error) {
			return l.options.Env(), nil
		})
	}
}

func (l *link) handleAgents(p *duplex.Peer) {
	// outcome tells a panic, which ends a child, from an error, which may not.
	outcome := func(err error) (sessionwire.AgentOutcome, error) {
		if errors.Is(err, errPanic) {
			return sessionwire.AgentOutcome{Crashed: true}, nil
		}
		return sessionwire.AgentOutcome{}, err
	}
	sessionwire.StartAgent.Handle(p,
		func(ctx context.Context, req sessionwire.NewAgent) (sessionwire.AgentStarted, error) {
			var started sessionwire.AgentStarted
			err := l.shield(ctx, string(sessionwire.StartAgent), func() (err error) {
				started.Agent, err = l.startAgent(ctx, p, req)
				return err
			})
			started.AgentOutcome, err = outcome(err)
			return started, err
		})
	sessionwire.Respond.Handle(p, func(ctx context.Context, req sessionwire.Prompt) (sessionwire.AgentOutcome, error) {
		agent, err := duplex.Held[sdk.Agent](p, req.Agent)
		if err != nil {
			return sessionwire.AgentOutcome{}, err
		}
		return outcome(l.shield(ctx, string(sessionwire.Respond), func() error {
			return agent.Respond(ctx, req.Text, replyWriter{context.WithoutCancel(ctx), p})
		}))
	})
}

// startAgent gives a child a context that lasts until the server releases it.
func (l *link) startAgent(ctx context.Context, p *duplex.Peer, req sessionwire.NewAgent) (held duplex.Handle, _ error) {
	own := &Session{
		workspace: l.root.workspace, link: l, handle: req.Session.Session, peer: p,
		request: api.SessionRequest{ID: req.Session.ID},
	}
	own.tools.Store(&req.Session.Tools)
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	defer func() {
		if held == 0 {
			end()
		}
	}()
	i := slices.IndexFunc(l.options.Agents, func(t AgentType) bool { return t.Name == req.Child.Type })
	agent, err := l.options.Agents[i].Start(life, own, req.Child)
	if err != nil {
		return 0, err
	}
	return duplex.Hold(p, agent, func(ctx context.Context) error {
		end()
		if closer, ok := agent.(io.Closer); ok {
			return l.shield(ctx, "agent.close", closer.Close)
		}
		return nil
	})
}

// replyWriter writes a child's response.
type replyWriter struct {
	ctx  context.Context
	peer *duplex.Peer
}

func (w replyWriter) Write(text []byte) (int, error) {
	if _, err := sessionwire.WriteToReply.Call(w.ctx, w.peer, text); err != nil {
		return 0, err
	}
	return len(text), nil
}
