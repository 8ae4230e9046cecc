package run

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/process/terminal"
	"github.com/berth/berth/store"
)

// Host keeps the agents that outlive the calls which start them. It is safe for concurrent use.
type Host struct {
	// Logger gets the notes that nobody came to read.
	Logger *slog.Logger

	mu     sync.Mutex
	agents map[*Hosted]store.Key
	closed bool
}

// Job does all of a run, with [Agent.Hosted] set to what it is given.
type Job func(context.Context, *Hosted) (api.Run, error)

// Start returns once the agent has started, on a terminal that none is attached to.
func (host *Host) Start(ctx context.Context, key store.Key, size api.TerminalSize, job Job) (api.Process, error) {
	h := newHosted(size)
	defer h.listen(ctx)()
	if err := host.launch(ctx, key, h, job); err != nil {
		return api.Process{}, err
	}
	return h.tracker.process.Info(), nil
}

// Run starts an agent with the caller's terminal attached, and goes on as [Hosted.Attach] does.
func (host *Host) Run(
	ctx context.Context, key store.Key, size api.TerminalSize, streams api.Streams, job Job,
) (api.Run, error) {
	h := newHosted(size)
	defer h.listen(ctx)()
	defer h.watch()()
	viewer := h.terminal.First(streams)
	if err := host.launch(ctx, key, h, job); err != nil {
		return api.Run{}, err
	}
	return h.serve(ctx, viewer, streams)
}

// launch lets the context bound only the start.
func (host *Host) launch(ctx context.Context, key store.Key, h *Hosted, job Job) error {
	lasting, cancel := context.WithCancel(caller.WithProgress(context.WithoutCancel(ctx), h.report))
	h.cancel = cancel
	host.mu.Lock()
	if host.closed {
		host.mu.Unlock()
		return fault.New(fault.Busy, "berth is shutting down; nothing was started").WithHint("repeat the command")
	}
	if host.agents == nil {
		host.agents = map[*Hosted]store.Key{}
	}
	host.agents[h] = key
	host.mu.Unlock()

	go func() {
		defer cancel()
		h.result, h.err = job(lasting, h)
		if h.hasStarted() && !errors.Is(h.err, errHandedOver) {
			host.logUnread(key, h)
			h.announceEnd(lasting)
		}
		host.mu.Lock()
		delete(host.agents, h)
		host.mu.Unlock()
		close(h.done)
	}()
	select {
	case <-h.started:
		return nil
	case <-ctx.Done():
		cancel()
		<-h.done
		return context.Cause(ctx)
	case <-h.done:
		if h.hasStarted() {
			return nil
		}
		return h.err
	}
}

func (host *Host) logUnread(key store.Key, h *Hosted) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, note := range h.unread {
		host.Logger.Warn("a note on a detached agent", "workspace", key.ID, "note", note.Message)
	}
	if h.err != nil {
		host.Logger.Warn("an agent's run failed", "workspace", key.ID, "error", h.err)
	}
}

// of returns a workspace's agents that have started, and whose runs are not over.
func (host *Host) of(key store.Key) (found []*Hosted) {
	host.mu.Lock()
	defer host.mu.Unlock()
	for h, in := range host.agents {
		if in == key && h.hasStarted() {
			found = append(found, h)
		}
	}
	return found
}

// Find returns a workspace's agent with a handle or, given none, its only one. It
// returns nil if there is no such agent.
func (host *Host) Find(key store.Key, handle string) (*Hosted, error) {
	var (
		found   *Hosted
		handles []string
	)
	for _, h := range host.of(key) {
		if own := h.tracker.process.Handle(); handle == own || handle == "" {
			found, handles = h, append(handles, own)
		}
	}
	if len(handles) > 1 {
		slices.Sort(handles)
		return nil, fault.New(fault.Invalid, "several agents run in this workspace").
			WithHint("name one by its handle: %s", strings.Join(handles, ", "))
	}
	return found, nil
}

// Settle waits until an agent's run is over, teardown included. It reports whether it had to.
func (host *Host) Settle(ctx context.Context, key store.Key, handle string) (waited bool, _ error) {
	h, err := host.Find(key, handle)
	if h == nil {
		return false, err
	}
	select {
	case <-h.done:
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}

// Close ends the agents or leaves them to the next owner, and waits until their runs are over here.
func (host *Host) Close() {
	host.mu.Lock()
	host.closed = true
	agents := slices.Collect(maps.Keys(host.agents))
	host.mu.Unlock()
	var closing sync.WaitGroup
	for _, h := range agents {
		closing.Go(func() {
			if !h.hasStarted() || h.tracker.ws.LeavesAgents() ||
				h.tracker.process.ShutDown(context.Background()) != nil {
				h.cancel()
			}
			<-h.done
		})
	}
	closing.Wait()
}

func newHosted(size api.TerminalSize) *Hosted {
	return &Hosted{
		terminal: terminal.New(size), started: make(chan struct{}), done: make(chan struct{}),
		listeners: map[*context.Context]bool{},
	}
}
