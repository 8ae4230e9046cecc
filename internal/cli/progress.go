package cli

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/berth/berth/api"
)

const (
	// quietFor is how long a command may take before it says what it is doing.
	quietFor  = time.Second
	spinEvery = 100 * time.Millisecond
)

// progress shows on stderr what the server reports. Notes and finished steps
// always get a line. The status appears once the command has proved slow: beside
// a spinner on a terminal, else as a line whenever it has changed.
type progress struct {
	out    io.Writer
	colour bool

	mu     sync.Mutex
	timer  *time.Timer
	status string
	// shown is the status that was last given a line, when not on a terminal.
	shown string
	// turns counts the spinner's steps; drawn says that it is on the screen.
	turns int
	drawn bool
	noted map[string]bool
}

func newProgress(out io.Writer, colour bool) *progress {
	return &progress{out: out, colour: colour, noted: map[string]bool{}}
}

func (p *progress) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		p.timer, p.turns = time.AfterFunc(quietFor, p.tick), 0
	}
}

// stop takes the status off the screen for good. Notes still get through.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
	p.erase()
}

func (p *progress) report(line api.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	message := line.Message
	if line.Steps > 0 {
		message = fmt.Sprintf("[%d/%d] %s", line.Step, line.Steps, message)
	}
	switch {
	case line.Kind == api.ProgressStatus:
		p.status = oneLine(message)
	case line.Kind == api.ProgressStep:
		p.erase()
		p.status = ""
		fmt.Fprintln(p.out, oneLine(message))
	case !p.noted[message]:
		p.noted[message] = true
		p.erase()
		fmt.Fprintln(p.out, "note:", printable(message))
	}
}

func (p *progress) tick() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	p.timer.Reset(spinEvery)
	if !p.colour {
		p.turns++
		if p.turns == 1 && p.status == "" && isTerminal(p.out) {
			fmt.Fprintln(p.out, "working")
		}
		if p.status != p.shown && p.status != "" {
			fmt.Fprintln(p.out, p.status)
		}
		p.shown = p.status
		return
	}
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	elapsed := (quietFor + time.Duration(p.turns)*spinEvery).Truncate(time.Second)
	line := fmt.Sprintf("%c %s (%s)", frames[p.turns%len(frames)], cmp.Or(p.status, "working"), elapsed)
	fmt.Fprint(p.out, clearLine, dim, cut(line, cmp.Or(columns(p.out), helpWidth)-1), reset)
	p.turns++
	p.drawn = true
}

func (p *progress) erase() {
	if p.drawn {
		fmt.Fprint(p.out, clearLine)
		p.drawn = false
	}
}
