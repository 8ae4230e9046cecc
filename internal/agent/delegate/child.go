package delegate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/tool"
)

// obeyWithin is how long a child has to end a response that was interrupted.
const obeyWithin = 10 * time.Second

// dismissal is why a child was ended on purpose. Any other cause is a failure.
type dismissal string

func (d dismissal) Error() string { return string(d) }

// child is one agent. Its goroutine, run, starts it, hands it one message at a
// time, and clears up after it.
type child struct {
	parent Parent
	// home is the parent's workspace.
	home     *live.Workspace
	entry    entry
	id, name string
	idle     time.Duration
	// startedBy is the parent's call.
	startedBy api.CallRef
	// profile is its harness's, as it was confirmed.
	profile profile.Profile

	// life ends when the child becomes unavailable, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
	// wake says that the queue may have grown.
	wake chan struct{}
	// sending is held, as a semaphore, so that messages keep their order.
	sending chan struct{}
	// done is closed when nothing of it runs any more.
	done chan struct{}
	// taking is held while the fork's work is taken, and while the fork is released.
	taking sync.Mutex

	// These are set while it starts. Its cleanups run from the last to the first.
	ws       *live.Workspace
	session  Session
	cleanups []func() error

	mu        sync.Mutex
	agent     Agent
	fork      fork
	secrets   []string
	responses int
	current   *turn
	queue     []*turn
	unread    []*turn
}

func (ch *child) called(name string) bool { return name != "" && (name == ch.id || name == ch.name) }

func (ch *child) gone() bool {
	select {
	case <-ch.done:
		return true
	default:
		return false
	}
}

func (ch *child) view() tool.Child {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.viewLocked()
}

func (ch *child) viewLocked() tool.Child {
	v := tool.Child{
		ID: ch.id, Name: ch.name, AgentChoice: ch.entry.AgentChoice, Explicit: slices.Clone(ch.entry.explicit),
		State: tool.Idle, Workspace: ch.fork.name, Unread: len(ch.unread),
	}
	for _, t := range ch.queue {
		if t.delivery == tool.Queued {
			v.Queued++
		}
	}
	switch {
	case ch.life.Err() != nil:
		v.State, v.Reason = tool.Unavailable, ch.explain(context.Cause(ch.life))
	case ch.agent == nil:
		v.State = tool.Starting
	case ch.current != nil || len(ch.queue) > 0:
		v.State = tool.Working
	}
	return v
}

// explain describes an error to the parent, which reads only those that are safe
// for a model. The lock is held.
func (ch *child) explain(err error) string {
	if reason, ok := errors.AsType[dismissal](err); ok {
		return string(reason)
	}
	if known, ok := errors.AsType[*fault.Error](err); ok && known.Code != fault.Internal {
		return process.Redact(strings.TrimSuffix(known.Message+"; "+known.Hint, "; "), ch.secrets)
	}
	return "it failed for a reason of its own, which has been logged"
}

func (ch *child) warn(what string, err error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if err != nil && !errors.Is(err, context.Canceled) {
		ch.parent.Manager.Logger.Warn(what, "agent", ch.id, "error", process.Redact(err.Error(), ch.secrets))
	}
}

// log records an event with the parent's workspace. It holds no message.
func (ch *child) log(kind string, attrs map[string]string) {
	maps.Copy(attrs, lease.CallAttrs(ch.startedBy))
	attrs["agent"], attrs["session"] = ch.id, ch.parent.Session
	if !ch.home.Ended() {
		ch.warn("could not log an agent's event",
			ch.home.Lease.Log(context.WithoutCancel(ch.life), api.Event{Type: kind, Attrs: attrs}))
	}
}

func (ch *child) run() {
	go ch.endWith(ch.home, dismissal("its parent's workspace was stopped"))
	e := ch.entry
	ch.log("agent.started", map[string]string{
		"type": e.Type, "harness": e.Harness, "mode": e.Mode, "model": e.Model, "effort": e.Effort,
		"isolation": string(e.Isolation), "explicit": strings.Join(e.explicit, ","),
	})
	var agent Agent
	err := ch.shielded(func() (err error) {
		agent, err = ch.start()
		return err
	})
	started := err == nil
	if started {
		ch.serve(agent)
	} else {
		ch.warn("an agent did not start", err)
		ch.end(err)
	}
	_ = ch.drain(context.Background(), ch.openTurns()) // they have all been cancelled
	for _, cleanup := range slices.Backward(ch.cleanups) {
		ch.warn("could not clear up after an agent", ch.shielded(cleanup))
	}
	_, dismissed := errors.AsType[dismissal](context.Cause(ch.life))
	ch.releaseFork(dismissed || !started)
	ch.log("agent.ended", map[string]string{
		"crashed": strconv.FormatBool(!dismissed), "workspace": ch.view().Workspace,
	})
}

func (ch *child) serve(agent Agent) {
	if closer, ok := agent.(io.Closer); ok {
		ch.cleanups = append(ch.cleanups, closer.Close)
	}
	ch.mu.Lock()
	ch.agent = agent
	ch.mu.Unlock()
	preamble := ch.entry.instructions
	for t := ch.next(); t != nil; t, preamble = ch.next(), "" {
		ch.respond(agent, t, strings.TrimSpace(preamble+"\n\n"+t.message))
	}
}

// shielded runs code that a library user supplied. A panic is a crash of the child.
func (ch *child) shielded(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			ch.end(err)
		}
	}()
	return run()
}

// next waits for a message, and returns nil when the child has ended.
func (ch *child) next() *turn {
	for idle := time.After(ch.idle); ; {
		ch.mu.Lock()
		// One that has been cancelled takes itself out of the queue.
		i := slices.IndexFunc(ch.queue, func(t *turn) bool { return t.ctx.Err() == nil })
		if i >= 0 {
			t := ch.queue[i]
			ch.current, ch.queue, t.delivery = t, slices.Delete(ch.queue, i, i+1), tool.Accepted
			ch.mu.Unlock()
			return t
		}
		ch.mu.Unlock()
		select {
		case <-ch.wake:
		case <-idle:
			ch.end(dismissal("it had nothing to do for " + ch.idle.String()))
		case <-ch.life.Done():
			return nil
		}
	}
}

func (ch *child) respond(agent Agent, t *turn, message string) {
	answered := make(chan error, 1)
	go func() {
		answered <- ch.shielded(func() error { return agent.Respond(t.ctx, message, replyWriter{ch, t}) })
	}()
	var err error
	select {
	case err = <-answered:
	case <-t.ctx.Done():
		select {
		case err = <-answered:
		case <-time.After(obeyWithin):
			err = fault.New(fault.Busy, "it ignored an interrupt for %s, and was ended", obeyWithin)
			ch.end(err)
		}
	}
	ch.warn("an agent's response failed", err)
	ch.saveEdits(t)

	ch.mu.Lock()
	ch.conclude(t, err)
	end := t.end
	ch.mu.Unlock()
	ch.log("agent.responded", map[string]string{"response": strconv.Itoa(t.number), "end": string(end)})
}
