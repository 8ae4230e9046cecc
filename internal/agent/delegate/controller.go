// Package delegate runs the child agents of a session, and holds the tools
// through which a model uses them.
//
// Each session has a [Controller] that knows its direct children and nothing
// else. A child has a session of its own, which inherits the parent's rules and
// so has a controller in turn.
package delegate

import (
	"context"
	"crypto/rand"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/agent/tools"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/personal"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/protocol/bridge"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
	"github.com/berth/berth/tool"
)

// maxRemembered bounds the children of one session, those that have ended
// included. A forgotten child's fork is still a workspace.
const maxRemembered = 128

// Agent is a running child. If it is an [io.Closer], it is closed when it ends.
type Agent interface {
	// Respond answers one message. It is never called twice at once.
	Respond(ctx context.Context, message string, reply io.Writer) error
}

// Session is a child's own session.
type Session interface {
	// Begin starts a supplied agent on it.
	Begin(ctx context.Context, child tool.Child) (Agent, error)
	// Bridge offers its tools inside the sandbox.
	Bridge(ctx context.Context, ws *live.Workspace) (*bridge.Bridge, error)
	// Hidden are the patterns of the paths that its rules keep from being read.
	Hidden(ws *live.Workspace) ([]string, error)
	// Permit takes through its gate something that the agent will do by itself.
	Permit(ctx context.Context, summary string, needs func(context.Context) ([]gate.Requirement, error)) error
	Close(ctx context.Context) error
}

// Parent is the session that a controller belongs to.
type Parent struct {
	Manager   *workspace.Manager
	Workspace store.Key
	Session   string
	Lineage   Lineage
	Supplied  map[string]Supplied
	// Open opens a child's session, with no more rights than the parent's.
	Open func(ctx context.Context, in record.Workspace, child tool.Child, lineage Lineage) (Session, error)
}

// Lineage says how deep a session is nested, and under which top session. The zero value is that of a
// top session.
type Lineage struct {
	depth  int
	family *family
}

// family is all the children under one top session.
type family struct {
	mu    sync.Mutex
	lives []context.Context
}

func (f *family) admit(life context.Context, most int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lives = slices.DeleteFunc(f.lives, func(life context.Context) bool { return life.Err() != nil })
	if len(f.lives) >= most {
		return fault.New(fault.Limit, "%d agents are running, which is the limit; no agent was started", len(f.lives)).
			WithHint("end one with StopAgent, or give the task to one that is idle")
	}
	f.lives = append(f.lives, life)
	return nil
}

// Controller implements [tool.Delegate]. It is safe for concurrent use.
type Controller struct {
	parent Parent

	mu       sync.Mutex
	children []*child
	closed   bool
}

// New does no work until a child is started.
func New(parent Parent) *Controller {
	if parent.Lineage.family == nil {
		parent.Lineage.family = new(family)
	}
	return &Controller{parent: parent}
}

func (c *Controller) catalogue() (catalogue, error) {
	cfg, err := c.parent.Manager.Settings.Current()
	return catalogue{cfg.Agents, c.parent.Supplied}, err
}

// resolve checks all that can be checked before a child is started.
func (c *Controller) resolve(name string, choice tool.AgentChoice, first tool.Message) (catalogue, entry, error) {
	agents, err := c.catalogue()
	if err != nil {
		return agents, entry{}, err
	}
	e, err := agents.resolve(choice)
	switch {
	case err != nil:
	case c.parent.Lineage.depth >= agents.MaxDepth:
		err = fault.New(fault.Limit, "agents can be nested only %d deep; no agent was started", agents.MaxDepth).
			WithHint("do the task yourself")
	case name != "" && record.CheckName(name) != nil:
		err = fault.New(fault.Invalid, "%.80q cannot name an agent", name).
			WithHint("use up to 64 letters, digits, - and _")
	default:
		err = agents.check(first)
	}
	return agents, e, err
}

func (c catalogue) check(m tool.Message) error {
	switch {
	case m.Timeout < 0:
		return fault.New(fault.Invalid, "the time-out cannot be negative").WithHint("leave it out for no limit")
	case len(m.Text) > int(c.MaxMessage):
		return fault.New(fault.Limit, "the message has %d bytes, over the limit of %d", len(m.Text), int(c.MaxMessage)).
			WithHint("put the details in a file, and name that")
	case strings.TrimSpace(m.Text) == "":
		return fault.New(fault.Invalid, "the message is empty").WithHint("say what the agent is to do")
	}
	return nil
}

// Start implements [tool.Delegate].
func (c *Controller) Start(
	ctx context.Context, name string, choice tool.AgentChoice, first tool.Message,
) (tool.Reply, error) {
	return c.start(ctx, name, choice, first, nil)
}

// start trusts nothing that was resolved earlier: it resolves the choice again,
// and refuses if that gives anything but what was prepared.
func (c *Controller) start(
	ctx context.Context, name string, choice tool.AgentChoice, first tool.Message, prepared *entry,
) (tool.Reply, error) {
	agents, e, err := c.resolve(name, choice, first)
	if err != nil {
		return tool.Reply{}, err
	}
	if prepared != nil && !e.same(*prepared) {
		return tool.Reply{}, fault.New(fault.StaleRead,
			"the operator changed the agent type %s meanwhile; no agent was started", e.Type).
			WithHint("repeat the call")
	}
	v, err := tools.ViewOf(ctx)
	if err == nil {
		err = v.Admit(ctx, e.requires(v.Root())...)
	}
	if err != nil {
		return tool.Reply{}, err
	}
	granted, err := c.confirmedProfile(ctx, e.profile)
	if err != nil {
		return tool.Reply{}, err
	}
	// While it has children, the parent's workspace is not stopped for being idle.
	home, release, err := c.parent.Manager.Use(ctx, c.parent.Workspace)
	if err != nil {
		return tool.Reply{}, err
	}
	ch := &child{
		parent: c.parent, home: home, entry: e, id: "a" + strings.ToLower(rand.Text()[:6]), name: name,
		idle: time.Duration(agents.Idle), wake: make(chan struct{}, 1), sending: make(chan struct{}, 1),
		done: make(chan struct{}), startedBy: tool.Current(ctx).Ref(), profile: granted,
	}
	// It outlives the call, of which it keeps only the caller.
	ch.life, ch.end = context.WithCancelCause(caller.With(context.Background(), caller.From(ctx)))
	t, _ := ch.enqueue(first, 1) // the queue is empty
	if err := c.add(ch, agents.MaxChildren); err != nil {
		ch.end(err)
		release()
		return tool.Reply{}, err
	}
	go func() {
		defer close(ch.done)
		defer release()
		ch.run()
	}()
	return ch.await(ctx, t, first.Wait)
}

// confirmedProfile returns a harness's profile as the operator has confirmed it.
func (c *Controller) confirmedProfile(ctx context.Context, name string) (profile.Profile, error) {
	if name == "" {
		return profile.Profile{}, nil
	}
	m := c.parent.Manager
	settings, err := m.Settings.Current()
	if err != nil {
		return profile.Profile{}, err
	}
	p, _ := settings.Run.Profile(name)
	p = personal.WithServers(caller.Env(ctx), p)
	return p, profile.Consent{Store: m.Store, Tenant: c.parent.Workspace.Tenant}.Require(ctx, p)
}

func (c *Controller) add(ch *child, most int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	hasName := func(other *child) bool { return other.called(ch.name) && other.life.Err() == nil }
	switch {
	case c.closed:
		return fault.New(fault.Canceled, "the session has ended")
	case slices.ContainsFunc(c.children, hasName):
		return fault.New(fault.Exists, "there is already an agent called %s", ch.name).
			WithHint("use MessageAgent, or choose another name")
	}
	if err := c.parent.Lineage.family.admit(ch.life, most); err != nil {
		return err
	}
	if i := slices.IndexFunc(c.children, (*child).gone); i >= 0 && len(c.children) >= maxRemembered {
		c.children = slices.Delete(c.children, i, i+1)
	}
	c.children = append(c.children, ch)
	return nil
}

func (c *Controller) all() []*child {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.children)
}

// find prefers the newest, since the name of one that has ended can be reused.
func (c *Controller) find(id string) (*child, error) {
	for _, ch := range slices.Backward(c.all()) {
		if ch.called(strings.TrimSpace(id)) {
			return ch, nil
		}
	}
	return nil, fault.New(fault.NotFound, "you have no agent %.80q", id).
		WithHint("ListAgents names those that you have started")
}

// Send implements [tool.Delegate].
func (c *Controller) Send(ctx context.Context, id string, m tool.Message) (tool.Reply, error) {
	ch, err := c.find(id)
	if err != nil {
		return tool.Reply{}, err
	}
	agents, err := c.catalogue()
	if err == nil {
		err = agents.check(m)
	}
	if err != nil {
		return tool.Reply{Child: ch.view(), Delivery: tool.Rejected}, err
	}
	return ch.send(ctx, m, agents.MaxQueue)
}

// Children implements [tool.Delegate].
func (c *Controller) Children() (children []tool.Child) {
	for _, ch := range c.all() {
		children = append(children, ch.view())
	}
	return children
}

// Collect implements [tool.Delegate].
func (c *Controller) Collect(ctx context.Context, id string, wait bool) ([]tool.Reply, error) {
	ch, err := c.find(id)
	if err == nil && wait {
		err = ch.drain(ctx, ch.openTurns())
	}
	if err != nil {
		return nil, err
	}
	return ch.collect(maxUnread), nil
}

// Interrupt implements [tool.Delegate].
func (c *Controller) Interrupt(ctx context.Context, id string) (tool.Child, error) {
	ch, err := c.find(id)
	if err != nil {
		return tool.Child{}, err
	}
	err = ch.drain(ctx, ch.interrupt())
	return ch.view(), err
}

// End implements [tool.Delegate].
func (c *Controller) End(ctx context.Context, id string) (tool.Child, error) {
	ch, err := c.find(id)
	if err != nil {
		return tool.Child{}, err
	}
	ch.end(dismissal("it was stopped"))
	select {
	case <-ch.done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	return ch.view(), err
}

// Close ends the children and waits for them. It is idempotent.
func (c *Controller) Close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	children := c.all()
	for _, ch := range children {
		ch.end(dismissal("its parent ended"))
	}
	for _, ch := range children {
		<-ch.done
	}
}
