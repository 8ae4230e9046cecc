package hosted

import (
	"context"
	"io"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// maxDeclared limits the tools, the types of agent and the middleware, each.
const maxDeclared = 512

func (h *host) options(req api.OpenSessionRequest) (o berth.SessionOptions, err error) {
	if max(len(req.Tools), len(req.Agents), req.Middleware) > maxDeclared {
		return o, fault.New(fault.Limit,
			"a remote session can have at most %d each of tools, agent types and middleware", maxDeclared)
	}
	o = berth.SessionOptions{
		ID: req.ID, ReadOnly: req.ReadOnly, Insist: req.Insist,
		Patience: time.Duration(req.PatienceMS) * time.Millisecond,
	}
	for _, declared := range req.Tools {
		o.Tools = append(o.Tools, h.define(declared))
	}
	for i := range req.Middleware {
		o.Middleware = append(o.Middleware, h.middleware(i))
	}
	for _, a := range req.Agents {
		o.Agents = append(o.Agents, berth.AgentType{
			Name: a.Name, Description: a.Description, Modes: a.Modes, Models: a.Models, Efforts: a.Efforts,
			Isolation: tool.Isolation(a.Isolation), Start: h.startAgent,
		})
	}
	if req.Asks {
		o.Ask = func(ctx context.Context, question api.Approval) (gate.Answer, error) {
			return sessionwire.Ask.Call(ctx, h.peer, question)
		}
	}
	if req.Env {
		o.Env = h.env
	}
	o.Rules, err = gate.ParseRules(req.Rules.Deny, req.Rules.Ask, req.Rules.Allow)
	return o, err
}

// env is called only while a tool prepares a command, which must not run without
// its variables. It has no error to return, so it fails that call as it would embedded.
func (h *host) env() []string {
	env, err := sessionwire.Env.Call(h.peer.Life(), h.peer, none{})
	if err != nil {
		panic(err)
	}
	return env
}

type (
	nextKey  struct{}
	replyKey struct{}
)

func (h *host) middleware(index int) tool.Middleware {
	return func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, call tool.Call) tool.Result {
			wrapped := sessionwire.Wrapped{Index: index, Call: sessionwire.Pack(call)}
			result, err := sessionwire.Wrap.Call(context.WithValue(ctx, nextKey{}, next), h.peer, wrapped)
			if err != nil {
				return tool.Failure(err)
			}
			return result
		}
	}
}

func (h *host) handleCallbacks() {
	sessionwire.Next.Handle(h.peer, func(ctx context.Context, call sessionwire.Call) (api.ToolResult, error) {
		next, ok := ctx.Value(nextKey{}).(tool.Handler)
		if !ok {
			return api.ToolResult{}, errOver()
		}
		return next(ctx, call.Unpack()), nil
	})
	sessionwire.WriteToReply.Handle(h.peer, func(ctx context.Context, text []byte) (none, error) {
		reply, ok := ctx.Value(replyKey{}).(io.Writer)
		if !ok {
			return none{}, errOver()
		}
		_, err := reply.Write(text)
		return none{}, err
	})
}

func errOver() error { return fault.New(fault.Denied, "the call is over") }

// startAgent lets the client use the child's session until the child ends, which ends ctx.
func (h *host) startAgent(ctx context.Context, own *berth.Session, child tool.Child) (berth.Agent, error) {
	s := &session{Session: own}
	held, err := duplex.Hold(h.peer, s, nil)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = h.peer.Drop(ctx, held) }) // there is nothing to release
	started, err := sessionwire.StartAgent.Call(ctx, h.peer,
		sessionwire.NewAgent{Session: s.describe(held), Child: child})
	if err != nil {
		return nil, err
	}
	crashWith(started.AgentOutcome)
	return agent{h.peer, started.Agent}, nil
}

// crashWith repeats a panic of the client's code, which is how the library learns that a child is gone.
func crashWith(outcome sessionwire.AgentOutcome) {
	if outcome.Crashed {
		panic("the agent panicked in the client, which has logged why")
	}
}

// agent is a child that runs in the client.
type agent struct {
	peer   *duplex.Peer
	handle duplex.Handle
}

func (a agent) Respond(ctx context.Context, message string, reply io.Writer) error {
	prompt := sessionwire.Prompt{Agent: a.handle, Text: message}
	outcome, err := sessionwire.Respond.Call(context.WithValue(ctx, replyKey{}, reply), a.peer, prompt)
	crashWith(outcome)
	return err
}

func (a agent) Close() error { return a.peer.Release(a.handle) }
