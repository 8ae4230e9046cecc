package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/sessionwire"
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
	callback(l, p, sessionwire.Prepare, l.prepare)
	callback(l, p, sessionwire.Run, func(ctx context.Context, which duplex.Handle) (tool.Result, error) {
		plan, err := duplex.Held[tool.Plan](p, which)
		if err := errors.Join(err, p.Drop(ctx, which)); err != nil {
			return tool.Result{}, err
		}
		return plan.Run(ctx)
	})
	callback(l, p, sessionwire.Witness, func(ctx context.Context, req sessionwire.Testimony) (duplex.None, error) {
		tools, err := l.toolset(p, req.Tools)
		if err != nil {
			return duplex.None{}, err
		}
		return duplex.None{}, tools.Recheck(ctx, req.Evidence)
	})
}

func (l *link) prepare(ctx context.Context, req sessionwire.Preparation) (sessionwire.Plan, error) {
	p := duplex.Of(ctx)
	tools, err := l.toolset(p, req.Tools)
	if err != nil {
		return sessionwire.Plan{}, err
	}
	e := tool.Execution{ID: req.Call.Execution, Session: req.Call.Session, CallID: req.Call.ToolUse, Tool: req.Tool}
	plan, err := tools.Prepare(ctx, e, json.RawMessage(req.Arguments))
	if err != nil {
		return sessionwire.Plan{}, err
	}
	held, err := duplex.Hold(p, plan, nil)
	return sessionwire.Plan{Handle: held, Requires: plan.Requires, Identity: plan.Identity, Summary: plan.Summary}, err
}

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
