package terminal

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/protocol/relay"
)

// frame is the least time between two paintings of a terminal.
const frame = 16 * time.Millisecond

// Viewer is one real terminal that is attached.
type Viewer struct {
	t       *Terminal
	streams api.Streams
	// answers says that it can reply to the process's questions.
	answers          bool
	changed, drained chan struct{}

	// The terminal's lock guards the rest.
	size api.TerminalSize
	// queue is output that it has yet to get. None is added while it has a painter.
	queue   []byte
	painter *screen.Painter
}

func (t *Terminal) newViewer(size api.TerminalSize, streams api.Streams) *Viewer {
	return &Viewer{
		t: t, streams: streams, answers: streams.Stdin != nil, size: screen.Fit(size),
		changed: make(chan struct{}, 1), drained: make(chan struct{}, 1),
	}
}

// First attaches the terminal that the process is about to be started from. That
// is not cleared: the output goes on from its cursor.
func (t *Terminal) First(streams api.Streams) *Viewer {
	t.mu.Lock()
	defer t.mu.Unlock()
	v := t.newViewer(t.screen.Size(), streams)
	t.viewers = append(t.viewers, v)
	return v
}

// Attach attaches a terminal to a process that has started. A zero size leaves the present one.
func (t *Terminal) Attach(ctx context.Context, size api.TerminalSize, streams api.Streams) *Viewer {
	if size.Rows == 0 || size.Cols == 0 {
		size = t.Size()
	}
	v := t.newViewer(size, streams)
	t.rearrange(ctx, func() { v.painter, t.viewers = t.screen.NewPainter(), append(t.viewers, v) })
	return v
}

// Serve connects the viewer until it has had the last output, the context ends or
// its streams fail. It is then detached.
func (v *Viewer) Serve(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// A write to a terminal that has gone may never return.
	context.AfterFunc(ctx, func() { v.t.rearrange(ctx, func() { v.t.remove(v) }) })
	relay.Start(ctx, fail, v.streams, keyboard{v})
	for last := false; ; {
		output, painted := v.next()
		if len(output) > 0 {
			if _, err := cmp.Or(v.streams.Stdout, io.Discard).Write(output); err != nil {
				return relay.OutputLost(err)
			}
		}
		if last {
			return nil
		}
		if painted {
			time.Sleep(frame)
		}
		select {
		case <-v.changed:
		case <-v.t.closed:
			last = true
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// next returns what the terminal is to get now, and whether it goes on being painted.
func (v *Viewer) next() (output []byte, painted bool) {
	v.t.mu.Lock()
	defer v.t.mu.Unlock()
	output, v.queue = v.queue, nil
	poke(v.drained)
	if v.painter == nil {
		return output, false
	}
	output = append(output, v.painter.Paint(v.size)...)
	if v != v.t.leader() {
		return output, true
	}
	output, v.painter = append(output, v.painter.HandBack()...), nil
	return output, false
}

// lead makes the viewer the leader, unless it has been detached. The lock is held.
func (v *Viewer) lead() {
	if slices.Contains(v.t.viewers, v) {
		v.t.remove(v)
		v.t.viewers = append(v.t.viewers, v)
	}
}

// keyboard is the process as one viewer reaches it.
type keyboard struct{ *Viewer }

func (k keyboard) Write(ctx context.Context, input []byte) error {
	if key := screen.KeyOf(input); key != screen.Report {
		if read(k.t, func(*screen.Screen) bool { return k.t.leader() != k.Viewer }) {
			k.t.rearrange(ctx, k.lead)
		}
		k.t.observer.Touched(key)
	}
	return k.t.process.Write(ctx, input)
}

// CloseStdin does nothing: a terminal that is closed gives EOF, which would end most programs.
func (keyboard) CloseStdin(context.Context) error { return nil }

func (k keyboard) Signal(ctx context.Context, mode api.StopMode) error {
	return k.t.process.Signal(ctx, mode)
}

func (k keyboard) Resize(ctx context.Context, size api.TerminalSize) error {
	if size.Rows > 0 && size.Cols > 0 {
		k.t.rearrange(ctx, func() {
			k.size = screen.Fit(size)
			k.lead()
		})
	}
	return nil
}
