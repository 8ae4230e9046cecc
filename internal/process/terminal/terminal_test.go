package terminal

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process/screen"
)

// program notes all that reaches it.
type program struct {
	mu  sync.Mutex
	got strings.Builder
}

func (p *program) note(text string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.got.WriteString(text)
	return nil
}

func (p *program) Write(_ context.Context, data []byte) error { return p.note(string(data)) }
func (p *program) CloseStdin(context.Context) error           { return p.note("<eof>") }
func (p *program) Signal(context.Context, api.StopMode) error { return p.note("<signal>") }
func (p *program) Printed(screen.Effects)                     {}
func (p *program) Touched(screen.Key)                         {}

func (p *program) Resize(_ context.Context, size api.TerminalSize) error {
	return p.note(fmt.Sprintf("<%dx%d>", size.Rows, size.Cols))
}

func (p *program) expect(t *testing.T, want string) {
	t.Helper()
	time.Sleep(time.Second)
	p.mu.Lock()
	defer p.mu.Unlock()
	if got := p.got.String(); got != want {
		t.Errorf("the program got %q, want %q", got, want)
	}
	p.got.Reset()
}

// window is a real terminal, which takes output only while open is closed.
type window struct {
	mu     sync.Mutex
	screen *screen.Screen
	open   chan struct{}
	keys   *io.PipeWriter
	leave  context.CancelFunc
}

func (w *window) Write(output []byte) (int, error) {
	<-w.open
	w.mu.Lock()
	defer w.mu.Unlock()
	w.screen.Write(output)
	return len(output), nil
}

func (w *window) text() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.screen.Text()
}

func start(t *testing.T) (*Terminal, *program) {
	term, p := New(api.TerminalSize{}), &program{}
	term.Observe(p)
	term.Connect(t.Context(), p)
	t.Cleanup(term.Close)
	return term, p
}

func attach(t *testing.T, term *Terminal, rows, cols uint16) *window {
	size := api.TerminalSize{Rows: rows, Cols: cols}
	keyboard, keys := io.Pipe()
	ctx, leave := context.WithCancel(t.Context())
	w := &window{screen: screen.New(size), open: make(chan struct{}), keys: keys, leave: leave}
	t.Cleanup(func() { _ = keys.Close() })
	viewer := term.Attach(ctx, size, api.Streams{Stdin: keyboard, Stdout: w})
	go func() { _ = viewer.Serve(ctx) }()
	synctest.Wait()
	return w
}

func TestOnlyTheLeaderAnswersAndGivesTheSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const question = "\x1b[5n"
		term, p := start(t)
		fmt.Fprint(term, question)
		p.expect(t, "\x1b[0n")

		first, second := attach(t, term, 10, 40), attach(t, term, 5, 20)
		close(first.open)
		close(second.open)
		fmt.Fprint(term, "hello"+question)
		p.expect(t, "<10x40><5x20>")
		if first.text() != "hello\n" || second.text() != "hello\n" {
			t.Errorf("they show %q and %q", first.text(), second.text())
		}

		fmt.Fprint(first.keys, "\x1b[I") // it only has the focus
		p.expect(t, "\x1b[I")
		fmt.Fprint(first.keys, "a")
		_ = first.keys.Close()
		p.expect(t, "<10x40>a")
		first.leave()
		p.expect(t, "<5x20>")
		second.leave()
		p.expect(t, "")
		if term.Attached() {
			t.Error("one is still attached")
		}
	})
}

func TestATerminalThatStallsHoldsNothingUpAndIsDrawnAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term, _ := start(t)
		w := attach(t, term, 5, 200)
		began, line := time.Now(), strings.Repeat("x", 100)+"\r\n"
		for range 8 {
			fmt.Fprint(term, strings.Repeat(line, maxQueue/len(line)/2))
		}
		fmt.Fprint(term, "the end")
		if waited := time.Since(began); waited != longestStall {
			t.Errorf("the program waited for %s", waited)
		}
		close(w.open)
		time.Sleep(time.Second)
		fmt.Fprint(term, "!")
		time.Sleep(time.Second)
		if text := w.text(); !strings.HasSuffix(text, "x\nthe end!\n") {
			t.Errorf("it ends in %q", text[max(0, len(text)-200):])
		}
	})
}
