// Package terminal gives a process a terminal of its own, which real terminals
// attach to and leave.
//
// The one that attached, was resized or was typed on last leads: the process has
// its size, and it gets the output byte for byte, so that its scrollback, links and
// images work. The others are painted from a [screen.Screen], which also answers
// the process's questions while nobody leads.
package terminal

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process/screen"
	"github.com/berth/berth/internal/protocol/relay"
)

const (
	// The process waits for a leader that is maxQueue behind, but only for
	// longestStall. That one is then painted once it has caught up.
	maxQueue     = 256 << 10
	longestStall = 2 * time.Second
	maxReplies   = 16
)

// Observer is told what happens on a terminal. Its methods must not block.
type Observer interface {
	Printed(screen.Effects)
	// Touched is told of a key, and of a resize as [screen.Move].
	Touched(screen.Key)
}

// Terminal is safe for concurrent use.
type Terminal struct {
	seed    maphash.Seed
	replies chan []byte
	closed  chan struct{}
	// resizing keeps the sizes that the process is given in order.
	resizing sync.Mutex
	// process and observer are set before the first Write or Serve.
	process  relay.Target
	observer Observer

	mu     sync.Mutex
	screen *screen.Screen
	// viewers has the leader last.
	viewers []*Viewer
}

// New returns a terminal, for a process that starts at its [Terminal.Size].
func New(size api.TerminalSize) *Terminal {
	return &Terminal{
		seed: maphash.MakeSeed(), screen: screen.New(size), replies: make(chan []byte, maxReplies),
		closed: make(chan struct{}),
	}
}

// Observe must be called before the process starts.
func (t *Terminal) Observe(o Observer) { t.observer = o }

// Connect must be called once the process has started, and before any [Viewer.Serve].
func (t *Terminal) Connect(ctx context.Context, process relay.Target) {
	t.process = process
	go func() {
		for {
			select {
			case reply := <-t.replies:
				_ = process.Write(ctx, reply) // it fails only when the process has ended
			case <-t.closed:
				return
			}
		}
	}()
}

// Close says that no more output will come. Call it once.
func (t *Terminal) Close() { close(t.closed) }

// Write takes the process's output.
func (t *Terminal) Write(output []byte) (int, error) {
	t.awaitLeader()
	t.mu.Lock()
	answered := false
	for _, v := range t.viewers {
		if v.painter == nil && len(v.queue) >= maxQueue {
			v.painter = t.screen.TakeOver()
		}
		if v.painter == nil {
			v.queue, answered = append(v.queue, output...), v.answers
		}
		poke(v.changed)
	}
	effects := t.screen.Write(output)
	t.mu.Unlock()
	if len(effects.Reply) > 0 && !answered {
		select {
		case t.replies <- effects.Reply:
		default: // it asks, and does not read
		}
	}
	t.observer.Printed(effects)
	return len(output), nil
}

// Replay draws output from before the terminal was made. What that asks has been answered.
func (t *Terminal) Replay(output []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.screen.Write(output)
}

func (t *Terminal) awaitLeader() {
	for {
		t.mu.Lock()
		v := t.leader()
		behind := v != nil && v.painter == nil && len(v.queue) >= maxQueue
		t.mu.Unlock()
		if !behind {
			return
		}
		select {
		case <-v.drained:
		case <-time.After(longestStall):
			return
		}
	}
}

// leader is nil if nobody is attached. The lock is held.
func (t *Terminal) leader() *Viewer {
	if len(t.viewers) == 0 {
		return nil
	}
	return t.viewers[len(t.viewers)-1]
}

// rearrange makes a change to the viewers, under the lock, and then gives the
// screen and the process the size of whichever leads.
func (t *Terminal) rearrange(ctx context.Context, change func()) {
	t.resizing.Lock()
	defer t.resizing.Unlock()
	t.mu.Lock()
	change()
	leader, before := t.leader(), t.screen.Size()
	for _, v := range t.viewers {
		if v != leader && v.painter == nil {
			v.painter = t.screen.TakeOver()
		}
		poke(v.changed)
	}
	if leader != nil {
		t.screen.Resize(leader.size)
	}
	size := t.screen.Size()
	t.mu.Unlock()
	if size != before {
		t.observer.Touched(screen.Move)
		_ = t.process.Resize(context.WithoutCancel(ctx), size) // it fails only when the process has ended
	}
}

func (t *Terminal) remove(v *Viewer) {
	t.viewers = slices.DeleteFunc(t.viewers, func(other *Viewer) bool { return other == v })
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func read[T any](t *Terminal, f func(*screen.Screen) T) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return f(t.screen)
}

// Attached reports whether any terminal is.
func (t *Terminal) Attached() bool {
	return read(t, func(*screen.Screen) bool { return t.leader() != nil })
}

// Size is the process's.
func (t *Terminal) Size() api.TerminalSize { return read(t, (*screen.Screen).Size) }

// Text is [screen.Screen.Text].
func (t *Terminal) Text() string { return read(t, (*screen.Screen).Text) }

// LastLine is [screen.Screen.LastLine].
func (t *Terminal) LastLine() string { return read(t, (*screen.Screen).LastLine) }

// Question is [screen.Screen.Question].
func (t *Terminal) Question() string { return read(t, (*screen.Screen).Question) }

// TakesPastes is [screen.Screen.TakesPastes].
func (t *Terminal) TakesPastes() bool { return read(t, (*screen.Screen).TakesPastes) }

// HasTakenPastes is [screen.Screen.HasTakenPastes].
func (t *Terminal) HasTakenPastes() bool { return read(t, (*screen.Screen).HasTakenPastes) }

// Digest is [screen.Screen.Digest].
func (t *Terminal) Digest() uint64 {
	return read(t, func(s *screen.Screen) uint64 { return s.Digest(t.seed) })
}
