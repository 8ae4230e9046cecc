package delegate

import (
	"context"
	"fmt"
	"io"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/workspace/create"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/remove"
	"github.com/berth/berth/store"
	"github.com/berth/berth/tool"
)

// fork is a child's own workspace. It is the zero value while there is none.
type fork struct {
	key  store.Key
	name string
	// since is the checkpoint up to which the parent has the work.
	since string
}

// start gives the child its workspace and its session, and starts its agent.
func (ch *child) start() (agent Agent, err error) {
	ctx, m, key := ch.life, ch.parent.Manager, ch.parent.Workspace
	if ch.entry.Isolation == tool.Fork {
		if err := m.NeedRepository(ctx, key, "an agent in a fork"); err != nil {
			return nil, err
		}
		w, err := create.Fork(ctx, m, key, api.ForkRequest{Name: fmt.Sprintf("%.50s-%s", ch.home.Record().Name, ch.id)})
		if err != nil {
			return nil, err
		}
		// From here on releaseFork deals with it, however the start ends.
		since, err := land.Mark(context.WithoutCancel(ctx), m, w.Key, "handed to agent "+ch.id)
		ch.mu.Lock()
		key, ch.fork = w.Key, fork{w.Key, w.Name, since}
		ch.mu.Unlock()
		if err != nil {
			return nil, err
		}
	}
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return nil, err
	}
	ch.ws = ws
	ch.cleanups = append(ch.cleanups, func() error { release(); return nil })
	if ws != ch.home {
		go ch.endWith(ws, fault.New(fault.Missing, "its workspace was stopped"))
	}
	lineage := Lineage{ch.parent.Lineage.depth + 1, ch.parent.Lineage.family}
	ch.session, err = ch.parent.Open(ctx, ws.Record(), ch.view(), lineage)
	if err != nil {
		return nil, err
	}
	ch.cleanups = append(ch.cleanups, func() error { return ch.session.Close(context.WithoutCancel(ctx)) })
	if len(ch.entry.command) == 0 {
		return ch.session.Begin(ctx, ch.view())
	}
	return ch.launch()
}

// endWith ends the child when a workspace stops.
func (ch *child) endWith(ws *live.Workspace, cause error) {
	select {
	case <-ws.Done():
		ch.end(cause)
	case <-ch.life.Done():
	}
}

// saveEdits checkpoints what a program changed with its own tools. While a command
// has the workspace, that command's checkpoint will hold it, as will a stop's.
func (ch *child) saveEdits(t *turn) {
	if len(ch.entry.command) == 0 || ch.entry.Isolation == tool.ReadOnly {
		return
	}
	ctx := context.WithoutCancel(ch.life)
	brief, cancel := context.WithTimeout(ctx, obeyWithin/10)
	defer cancel()
	if release, err := ch.ws.Acquire(brief, permit.Request{Exclusive: true}); err == nil {
		defer release()
		_, err = ch.ws.Capture(ctx, checkpoint.Options{Step: fmt.Sprintf("agent %s, response %d", ch.id, t.number)})
		ch.warn("could not checkpoint an agent's work", err)
	}
}

// releaseFork stops the fork of a child that has ended. With mayRemove it removes
// one that holds nothing which the parent lacks; even that can be revived.
func (ch *child) releaseFork(mayRemove bool) {
	ch.taking.Lock()
	defer ch.taking.Unlock()
	ctx, m, f := context.WithoutCancel(ch.life), ch.parent.Manager, ch.forked()
	if f.name == "" {
		return
	}
	if w, err := m.Records.Get(ctx, f.key); err != nil || w.State == api.Closed {
		return
	}
	if mayRemove && f.since != "" {
		diff, err := land.Diff(ctx, m, f.key, api.DiffRequest{From: f.since, Stat: true}, io.Discard)
		if err == nil && len(diff.Files) == 0 {
			_, err = remove.Remove(ctx, m, f.key, api.RemoveRequest{Allow: []string{string(fault.Dirty)}})
			if err == nil {
				return
			}
		}
		ch.warn("could not remove an agent's workspace", err)
	}
	ch.warn("could not stop an agent's workspace", m.Stop(ctx, f.key))
}

func (ch *child) forked() fork {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.fork
}
