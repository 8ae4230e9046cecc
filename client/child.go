package client

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/sdk"
)

func (l *link) handleAgents(p *duplex.Peer) {
	sessionwire.StartAgent.Handle(p,
		func(ctx context.Context, req sessionwire.NewAgent) (started sessionwire.AgentStarted, err error) {
			started.AgentOutcome, err = l.asChild(ctx, string(sessionwire.StartAgent), func() (err error) {
				started.Agent, err = l.startAgent(ctx, p, req)
				return err
			})
			return started, err
		})
	sessionwire.Respond.Handle(p, func(ctx context.Context, req sessionwire.Prompt) (sessionwire.AgentOutcome, error) {
		return l.asChild(ctx, string(sessionwire.Respond), func() error {
			agent, err := duplex.Held[sdk.Agent](p, req.Agent)
			if err != nil {
				return err
			}
			return agent.Respond(ctx, req.Text, replyWriter{context.WithoutCancel(ctx), p})
		})
	})
}

// asChild tells a panic, which ends a child, from an error, which may not.
func (l *link) asChild(ctx context.Context, what string, run func() error) (sessionwire.AgentOutcome, error) {
	err := l.shield(ctx, what, run)
	if errors.Is(err, errPanic) {
		return sessionwire.AgentOutcome{Crashed: true}, nil
	}
	return sessionwire.AgentOutcome{}, err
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
