package run

import (
	"context"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/process/terminal"
)

const (
	maxUnread = 20
	maxSend   = 64 << 10
	// Agents take an Enter that closely follows text for a part of a paste. So it
	// comes beforeEnter after the text has shown, or after longestEcho if it does not.
	beforeEnter = 250 * time.Millisecond
	longestEcho = time.Second
	pasteStart  = "\x1b[200~"
	pasteEnd    = "\x1b[201~"
)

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

// Attach draws the agent's screen on a terminal, and connects the two until the run is
// over. If the context ends first, the agent goes on.
func (h *Hosted) Attach(ctx context.Context, size api.TerminalSize, streams api.Streams) (api.Run, error) {
	defer h.listen(ctx)()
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

// Send types text. Once it has been entered, the agent is recorded as working.
func (h *Hosted) Send(ctx context.Context, req api.SendRequest) error {
	keys, err := keysOf(req.Text, h.terminal.TakesPastes())
	if err != nil {
		return err
	}
	h.sending.Lock()
	defer h.sending.Unlock()
	defer h.tracker.publish(ctx)
	shown, asked := h.terminal.Digest(), h.tracker.asked()
	if keys != "" {
		err = h.press(ctx, keys)
	}
	if err != nil || req.NoEnter {
		return err
	}
	if keys != "" {
		const poll = 20 * time.Millisecond
		for limit := time.Now().Add(longestEcho); h.terminal.Digest() == shown && time.Now().Before(limit); {
			time.Sleep(poll)
		}
		time.Sleep(beforeEnter)
		// One key may have answered a menu. Enter must not then agree to the next question.
		if h.tracker.asked() != asked || h.hasEnded() {
			return nil
		}
	}
	return h.press(ctx, "\r")
}

func (h *Hosted) press(ctx context.Context, keys string) error {
	h.tracker.Touched(screen.KeyOf([]byte(keys)))
	return h.tracker.process.Write(ctx, []byte(keys))
}

// keysOf pastes text that has several lines or a tab, which would each do something if typed.
func keysOf(text string, takesPastes bool) (string, error) {
	if len(text) > maxSend {
		return "", fault.New(fault.Limit, "the text has %d bytes, and at most %d can be sent", len(text), maxSend).
			WithHint("put it in a file of the workspace, and send the file's name")
	}
	text = strings.TrimRight(strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(text), "\r")
	if !takesPastes || len(text) == 1 || !strings.ContainsAny(text, "\r\t") {
		return text, nil
	}
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\r' && r != '\t' }) {
		return "", fault.New(fault.Invalid, "text of several lines cannot have control characters; nothing was sent").
			WithHint("send such a key by itself")
	}
	return pasteStart + text + pasteEnd, nil
}
