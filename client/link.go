package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/protocol/duplex"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/protocol/sessionwire"
	"github.com/berth/berth/tool"
)

// link is the client's end of a session that [Workspace.OpenSession] has opened.
// It outlasts a connection, and so do its tools and their resources.
type link struct {
	root    *Session
	options SessionOptions
	tools   *tool.Runner
	// built is set once the tools can be declared to the server.
	built atomic.Bool

	// dialing is a lock that a context can stop waiting for.
	dialing chan struct{}
	current atomic.Pointer[connection]
	// While the session is closing, its resources can still use the connection.
	closing atomic.Bool
	closed  sync.Once
}

type connection struct {
	*duplex.Peer
	hangUp context.CancelFunc
	// drained is closed when no callback is running any more.
	drained chan struct{}
}

// drainWait is how long closing waits for a child agent that ignores its context.
const drainWait = 10 * time.Second

func errEnded() error { return fault.New(fault.Canceled, "the session has ended") }

func newLink(w *Workspace, opts SessionOptions) (_ *link, err error) {
	// With an ID of its own, the session can be carried on over another connection.
	opts.ID = cmp.Or(opts.ID, rand.Text())
	opts.Tools = slices.DeleteFunc(slices.Clone(opts.Tools), func(d tool.Definition) bool {
		return opts.ReadOnly && !d.ReadOnly()
	})
	opts.Middleware, opts.Agents = slices.Clone(opts.Middleware), slices.Clone(opts.Agents)
	for _, t := range opts.Agents {
		if t.Start == nil {
			return nil, fault.New(fault.Invalid, "the agent type %.80q cannot be used", t.Name).
				WithHint("give it a Start function")
		}
	}
	l := &link{options: opts, dialing: make(chan struct{}, 1)}
	l.root = &Session{
		workspace: w, link: l, request: api.SessionRequest{ID: opts.ID, ReadOnly: opts.ReadOnly, Insist: opts.Insist},
	}
	l.tools, err = l.build(l.connect, sessionwire.Root)
	l.built.Store(err == nil)
	return l, err
}

func (l *link) declaration() api.OpenSessionRequest {
	o := l.options
	texts := func(rules []gate.Rule) (all []string) {
		for _, rule := range rules {
			all = append(all, rule.String())
		}
		return all
	}
	req := api.OpenSessionRequest{
		ID: o.ID, ReadOnly: o.ReadOnly, Insist: o.Insist, PatienceMS: o.Patience.Milliseconds(),
		Rules: api.Rules{Deny: texts(o.Rules.Deny), Ask: texts(o.Rules.Ask), Allow: texts(o.Rules.Allow)},
		Tools: l.tools.Declarations(), Middleware: len(o.Middleware), Asks: o.Ask != nil, Env: o.Env != nil,
	}
	if o.Patience > 0 {
		req.PatienceMS = max(req.PatienceMS, 1) // zero is the default
	}
	for _, t := range o.Agents {
		req.Agents = append(req.Agents, api.CustomAgent{
			Name: t.Name, Description: t.Description, Modes: t.Modes, Models: t.Models, Efforts: t.Efforts,
			Isolation: string(t.Isolation),
		})
	}
	return req
}

// connect returns the connection, and makes a new one if it has broken.
func (l *link) connect(ctx context.Context) (*duplex.Peer, error) {
	if c := l.current.Load(); c != nil && c.Life().Err() == nil {
		return c.Peer, nil
	}
	if !l.built.Load() {
		return nil, fault.New(fault.Invalid, "a remote session cannot be used while its tools are being made").
			WithHint("do this in a call of the tool, and not in its factory")
	}
	select {
	case l.dialing <- struct{}{}:
		defer func() { <-l.dialing }()
	case <-ctx.Done():
		return nil, fault.From(ctx.Err())
	}
	if c := l.current.Load(); c != nil && c.Life().Err() == nil {
		return c.Peer, nil
	}
	if l.closing.Load() {
		return nil, errEnded()
	}
	c, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	l.current.Store(c)
	if l.closing.Load() { // close may have missed it
		c.hangUp()
		return nil, errEnded()
	}
	return c.Peer, nil
}

func (l *link) dial(ctx context.Context) (*connection, error) {
	life, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	socket, err := ops.OpenSession.Dial(life, l.root.workspace.target, l.declaration())
	if err != nil {
		hangUp()
		return nil, err
	}
	// Callbacks that are within no call must not get the values of the one that happened to dial.
	base, end := context.WithCancel(context.Background())
	c := &connection{Peer: duplex.New(base, socket, l.root.workspace.c.logger), drained: make(chan struct{})}
	c.hangUp = func() {
		end()
		hangUp()
	}
	l.handleTools(c.Peer)
	l.handleOptions(c.Peer)
	l.handleAgents(c.Peer)
	go func() {
		defer close(c.drained)
		c.Serve()
		c.hangUp()
		socket.Close()
		c.Drain()
	}()
	opened, err := sessionwire.Open.Call(ctx, c.Peer, duplex.None{})
	if err != nil {
		c.hangUp()
		return nil, err
	}
	l.root.tools.Store(&opened.Tools)
	return c, nil
}

func (l *link) close(ctx context.Context) (err error) {
	l.closed.Do(func() {
		l.closing.Store(true)
		if c := l.current.Load(); c != nil {
			err = closeOn(ctx, c.Peer, sessionwire.Root)
			c.hangUp()
			select {
			case <-c.drained:
			case <-time.After(drainWait):
			}
		}
		err = errors.Join(err, l.tools.Close())
		l.root.workspace.c.sessions.Delete(l)
	})
	return err
}

// closeOn closes a session, which the server has done by itself if the socket has ended.
// As in the library, a context that has ended does not stop that, but it bounds the wait.
func closeOn(ctx context.Context, p *duplex.Peer, session duplex.Handle) error {
	_, err := sessionwire.Close.Call(ctx, p, session)
	if p.Life().Err() != nil {
		return nil
	}
	return err
}

// request asks something of a session over its socket. If the workspace has
// moved to another replica, a new connection leads there.
func request[In, Out any](
	ctx context.Context, s *Session, method duplex.Method[sessionwire.Request[In], sessionwire.Response[Out]], in In,
) (out Out, _ error) {
	to, err := s.workspace.target(ctx)
	if err != nil {
		return out, err
	}
	req := sessionwire.Request[In]{Session: s.handle, Env: to.Header.Get(httpwire.EnvHeader), Value: in}
	for range 2 {
		peer := s.peer
		if peer == nil {
			peer, err = s.link.connect(ctx)
		}
		if err != nil {
			return out, err
		}
		got, err := method.Call(ctx, peer, req)
		if got.Tools != nil {
			s.tools.Store(&got.Tools)
		}
		if !got.Moved {
			return got.Value, err
		}
		if c := s.link.current.Load(); s.peer == nil && c.Peer == peer {
			c.hangUp()
		}
	}
	return out, fault.New(fault.Busy, "another replica has the workspace, and cannot be reached; nothing was done").
		WithHint("repeat the call")
}
