package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/term"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
)

// A console lends this process's streams, terminal and signals to a process in
// a workspace. Until that has started, Ctrl-C works as it always does.
type console struct {
	*app
	// attached means that the process outlives the console. One that was started
	// here is ours all the same, and gets the signals that ask berth to end.
	attached, ours bool
	// cutShort says that the process had no chance to put the terminal back.
	cutShort              bool
	detached, interrupted atomic.Bool
	cancel                context.CancelFunc
	caught                chan os.Signal
	signals               chan api.StopMode
	resizes               chan api.TerminalSize

	mu sync.Mutex
	// cooked is the terminal's state to go back to, while it is raw.
	cooked *term.State
	// notes wait while the process has the screen.
	notes []api.Progress
}

func (a *app) newConsole(ctx context.Context, attached bool) (context.Context, *console) {
	c := &console{
		app: a, attached: attached, caught: make(chan os.Signal, 8), signals: make(chan api.StopMode, 8),
		resizes: make(chan api.TerminalSize, 8),
	}
	ctx, c.cancel = context.WithCancel(ctx)
	if isTerminal(a.stderr) { // waking a workspace can be slow; a pipe gets only the process's bytes
		a.progress.start()
	}
	return client.WithProgress(ctx, c.report), c
}

func (c *console) streams() api.Streams {
	streams := api.Streams{
		Stdout: c.output(), Stderr: c.stderr, Started: c.begin, Signals: c.signals, Resizes: c.resizes,
	}
	// The null device is passed on as itself: programs such as rg tell it from
	// an empty pipe.
	if !isNullDevice(c.stdin) {
		streams.Stdin = c
	}
	return streams
}

func sameFile(a, b io.Writer) bool {
	var infos [2]os.FileInfo
	for i, stream := range []io.Writer{a, b} {
		if file, ok := stream.(*os.File); ok {
			infos[i], _ = file.Stat()
		}
	}
	return os.SameFile(infos[0], infos[1])
}

func isNullDevice(stream io.Reader) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return stream == nil
	}
	info, err := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return err != nil || os.SameFile(info, null)
}

func (c *console) begin(p api.Process) {
	c.progress.stop()
	// With these two caught or ignored, a write to a closed pipe and a read
	// from the terminal in a background job fail instead of ending berth.
	signal.Notify(c.caught, syscall.SIGPIPE)
	signal.Ignore(syscall.SIGTTIN)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(c.caught, s)
		}
	}
	if p.TTY {
		signal.Notify(c.caught, syscall.SIGWINCH)
		if c.attached {
			c.resize()
		}
	}
	if p.TTY && isTerminal(c.stdin) {
		if c.attached && p.State == api.ProcessRunning {
			c.note("Ctrl-] detaches")
		}
		c.mu.Lock()
		c.cooked, _ = term.MakeRaw(int(c.stdin.(*os.File).Fd())) // at worst, input arrives by the line
		c.mu.Unlock()
	}
	go c.forward()
}

func (c *console) forward() {
	for s := range c.caught {
		switch {
		case s == syscall.SIGPIPE:
		case s == syscall.SIGWINCH:
			c.resize()
		case s == syscall.SIGINT:
			c.interrupted.Store(true)
			offer(c.signals, api.StopInterrupt)
		case c.attached && (!c.ours || s == syscall.SIGHUP):
			c.detach()
		case s == syscall.SIGQUIT:
			offer(c.signals, api.StopKill)
		default:
			offer(c.signals, api.StopTerminate)
		}
	}
}

func offer[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

func (c *console) resize() {
	if size := c.terminalSize(); size.Rows > 0 && size.Cols > 0 {
		offer(c.resizes, size)
	}
}

func (c *console) detach() {
	c.detached.Store(true)
	c.cancel()
}

// Read gives the process its input.
func (c *console) Read(p []byte) (int, error) {
	n, err := c.stdin.Read(p)
	c.mu.Lock()
	raw := c.cooked != nil
	c.mu.Unlock()
	switch {
	case raw && c.attached && detachKey().Match(p[:n]):
		c.detach()
		return 0, nil
	case c.attached && (errors.Is(err, syscall.EIO) || raw && errors.Is(err, io.EOF)):
		c.detach() // the terminal has gone, which must not close the process's input
		return 0, nil
	case errors.Is(err, syscall.EIO), errors.Is(err, syscall.EBADF):
		// A background job cannot read the terminal, and nohup leaves stdin
		// open for writing only. Either way there is no input.
		return n, io.EOF
	}
	return n, err
}

func (c *console) report(line api.Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cooked != nil {
		c.notes = append(c.notes, line)
	} else {
		c.progress.report(line)
	}
}

func (c *console) close() {
	c.closeForExit()
	signal.Stop(c.caught)
	close(c.caught)
}

// closeForExit leaves the signals caught, because giving them back takes over a
// millisecond. Nothing that can block may follow, since Ctrl-C would not end it.
func (c *console) closeForExit() {
	c.cancel()
	c.progress.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cooked != nil {
		if (c.detached.Load() || c.cutShort) && isTerminal(c.stdout) {
			fmt.Fprint(c.stdout, leaveScreen)
		}
		_ = term.Restore(int(c.stdin.(*os.File).Fd()), c.cooked) // it fails only if the terminal has gone
		c.cooked = nil
	}
	for _, line := range c.notes {
		c.progress.report(line)
	}
}

// terminalSize is zero when none of the streams is a terminal.
func (a *app) terminalSize() api.TerminalSize {
	for _, stream := range []any{a.stdout, a.stdin, a.stderr} {
		if file, ok := stream.(*os.File); ok {
			if cols, rows, err := term.GetSize(int(file.Fd())); err == nil {
				return api.TerminalSize{Rows: uint16(rows), Cols: uint16(cols)}
			}
		}
	}
	return api.TerminalSize{}
}
