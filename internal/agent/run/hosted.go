package run

import (
	"context"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/process/terminal"
)

const maxUnread = 20

// Hosted is an agent on a terminal of its own.
type Hosted struct {
	terminal *terminal.Terminal
	cancel   context.CancelFunc
	// tracker is set when started is closed, and result and err when done is.
	started, done chan struct{}
	tracker       *tracker
	result        api.Run
	err           error
	// sending keeps two texts from being mixed.
	sending sync.Mutex

	mu sync.Mutex
	// listeners are the calls that get its notes, and unread is what came while there was none.
	listeners map[*context.Context]bool
	unread    []api.Progress
	// watching counts the calls that will show how the run ends.
	watching int
	// setback is what went wrong after the agent had exited.
	setback string
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (h *Hosted) hasStarted() bool { return isClosed(h.started) }

func (h *Hosted) hasEnded() bool { return isClosed(h.tracker.process.Done()) }

// begin is called once the process has started.
func (h *Hosted) begin(ctx context.Context, t *tracker) {
	h.tracker = t
	h.terminal.Connect(ctx, t.process)
	close(h.started)
	go func() {
		<-t.process.Exited()
		h.terminal.Close()
	}()
}

func (h *Hosted) report(line api.Progress) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for listener := range h.listeners {
		caller.Report(*listener, line)
	}
	if len(h.listeners) == 0 && line.Kind == api.ProgressNote && len(h.unread) < maxUnread {
		h.unread = append(h.unread, line)
	}
}

// listen passes the run's progress on to a caller until stop.
func (h *Hosted) listen(ctx context.Context) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, note := range h.unread {
		caller.Report(ctx, note)
	}
	h.listeners[&ctx], h.unread = true, nil
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.listeners, &ctx)
	}
}

// watch counts a caller as there to see the run's end, until stop.
func (h *Hosted) watch() (stop func()) {
	add := func(n int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.watching += n
	}
	add(1)
	return func() { add(-1) }
}

// SetBack has the notification of the run's end say what could not be done.
func (h *Hosted) SetBack(what string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.setback = what
}

// announceEnd notifies of a run that is over, unless somebody is there to see it.
func (h *Hosted) announceEnd(ctx context.Context) {
	h.mu.Lock()
	watching, setback := h.watching, h.setback
	h.mu.Unlock()
	if watching == 0 {
		h.tracker.announceEnd(ctx, h.result.Process, setback)
	}
}

// Attach draws the agent's screen on a terminal, and connects the two until the run is
// over. If the context ends first, the agent goes on.
func (h *Hosted) Attach(ctx context.Context, size api.TerminalSize, streams api.Streams) (api.Run, error) {
	defer h.listen(ctx)()
	defer h.watch()()
	h.tracker.Touched(screen.Move)
	return h.serve(ctx, h.terminal.Attach(ctx, size, streams), streams)
}

func (h *Hosted) serve(ctx context.Context, viewer *terminal.Viewer, streams api.Streams) (api.Run, error) {
	p := h.tracker.process
	if streams.Started != nil {
		streams.Started(p.Info())
	}
	err := viewer.Serve(ctx)
	if err != nil || !isClosed(p.Exited()) {
		return api.Run{Process: p.Info()}, err
	}
	select {
	case <-h.done:
		return h.result, h.err
	case <-ctx.Done():
		return api.Run{Process: p.Info()}, context.Cause(ctx)
	}
}

// Screen returns the terminal's text.
func (h *Hosted) Screen() api.Screen { return api.Screen{Text: h.tracker.screenText()} }
