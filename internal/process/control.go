package process

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// unkillable is how long a stop waits, after SIGKILL, before it gives up.
const unkillable = 15 * time.Second

// Write sends input, and waits while the process is not reading. If the context
// ends first, the data is still delivered in order.
func (p *Process) Write(ctx context.Context, data []byte) error {
	data = slices.Clone(data)
	return p.input(ctx, func() error {
		if p.inputClosed.Load() {
			return fault.New(fault.Invalid, "the input of %s has been closed", p.handle)
		}
		if _, err := p.remote.Write(data); err != nil {
			return p.ended()
		}
		if n := len(data); n > 0 {
			p.midLine.Store(data[n-1] != '\n' && data[n-1] != '\r')
		}
		return nil
	})
}

// Feed sends all that a reader has, and then EOF if asked to. Input that fails gets no
// EOF, lest it pass for complete.
func (p *Process) Feed(ctx context.Context, input io.Reader, eof bool) error {
	if err := p.input(ctx, func() error { return nil }); err != nil {
		return err
	}
	for buffer := make([]byte, 32<<10); input != nil; {
		n, err := input.Read(buffer)
		if n > 0 {
			if err := p.Write(ctx, buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fault.New(fault.OutcomeUnknown, "the input broke off, and %s may have some of it: %w", p.handle, err)
		}
	}
	if !eof {
		return nil
	}
	err := p.CloseStdin(ctx)
	if closed(p.done) { // it had all that it wanted
		return nil
	}
	return err
}

// CloseStdin sends EOF. A pipe is closed once, and repeating that does nothing.
// A terminal gets its EOF character and stays open.
func (p *Process) CloseStdin(ctx context.Context) error {
	return p.input(ctx, func() error {
		// A process that has ended needs no EOF, so there is no error to give.
		switch {
		case p.spec.Terminal == nil:
			p.inputClosed.Store(true)
			_ = p.remote.CloseStdin()
		case p.midLine.Load():
			_, _ = p.remote.Write([]byte("\x04\x04")) // the first only ends the line
		default:
			_, _ = p.remote.Write([]byte("\x04"))
		}
		p.midLine.Store(false)
		return nil
	})
}

func (p *Process) input(ctx context.Context, send func() error) error {
	if closed(p.done) {
		return p.ended()
	}
	if !p.TakesInput() {
		return fault.New(fault.Invalid, "%s was started without input", p.handle).
			WithHint("start it with stdin, in the background or on a terminal")
	}
	select {
	case p.writing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	sent := make(chan error, 1)
	go func() {
		sent <- send()
		<-p.writing
	}()
	select {
	case err := <-sent:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TakesInput reports whether the process was given input or a terminal.
func (p *Process) TakesInput() bool { return p.spec.Stdin || p.spec.Terminal != nil }

// Private returns [Spec.Private].
func (p *Process) Private() bool { return p.spec.Private }

func (p *Process) ended() error { return fault.New(fault.Invalid, "%s has ended", p.handle) }

// Resize changes the size of the process's terminal.
func (p *Process) Resize(ctx context.Context, size api.TerminalSize) error {
	switch {
	case closed(p.done):
		return p.ended()
	case p.spec.Terminal == nil:
		return fault.New(fault.Invalid, "%s has no terminal to resize", p.handle)
	case size.Rows == 0 || size.Cols == 0:
		return fault.New(fault.Invalid, "a terminal needs both its rows and its columns, above zero")
	}
	return p.remote.Control(ctx, wire.Control{Resize: &wire.Size{Rows: size.Rows, Cols: size.Cols}})
}

// Reading says what the process is doing about its terminal: nothing, if it has none or has ended.
func (p *Process) Reading(ctx context.Context) wire.Reading {
	if closed(p.done) {
		return wire.Reading{}
	}
	reading, _ := p.remote.Reading(ctx) // a guest that has gone reads nothing
	return reading
}

// ShutDown ends the process as [Supervisor.StopAll] does when its workspace is closed.
func (p *Process) ShutDown(ctx context.Context) error {
	return p.stopAndWait(ctx, api.StopTerminate, api.EndShutdown)
}

// CloseStdout makes the command's next write to stdout meet a broken pipe.
func (p *Process) CloseStdout(ctx context.Context) error {
	if closed(p.done) {
		return nil
	}
	return p.remote.Control(ctx, wire.Control{CloseStdout: true})
}

// Signal starts a stop and does not wait for it. An empty mode is terminate.
// For a process that is done it does nothing.
func (p *Process) Signal(ctx context.Context, mode api.StopMode) error {
	mode, reason, err := reasonOf(mode)
	if err != nil {
		return err
	}
	return p.stop(ctx, mode, reason)
}

// Send sends a signal by its name, such as SIGHUP or hup. Unlike a stop, it is never
// followed by another.
func (p *Process) Send(ctx context.Context, signal string) error {
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(signal)), "SIG")
	switch {
	case unix.SignalNum(name) == 0:
		return fault.New(fault.Invalid, "%q is not a signal", signal).WithHint("give a name, such as SIGTERM or SIGHUP")
	case closed(p.done):
		return p.ended()
	case name == "SIGKILL":
		return p.Signal(ctx, api.StopKill)
	case name == "SIGINT":
		return p.Signal(ctx, api.StopInterrupt)
	}
	return p.remote.Control(ctx, wire.Control{Send: name})
}

// Stop is Signal, and then waits until the process is done. After an interrupt,
// which it may survive, the wait is short and no error.
func (p *Process) Stop(ctx context.Context, mode api.StopMode) error {
	mode, reason, err := reasonOf(mode)
	if err != nil {
		return err
	}
	return p.stopAndWait(ctx, mode, reason)
}

func reasonOf(mode api.StopMode) (api.StopMode, api.EndReason, error) {
	switch mode = cmp.Or(mode, api.StopTerminate); mode {
	case api.StopInterrupt:
		return mode, api.EndInterrupted, nil
	case api.StopTerminate:
		return mode, api.EndTerminated, nil
	case api.StopKill:
		return mode, api.EndKilled, nil
	}
	return "", "", fault.New(fault.Invalid, "%q is not a way to stop a process", mode).
		WithHint("use interrupt, terminate or kill")
}

func (p *Process) stopAndWait(ctx context.Context, mode api.StopMode, reason api.EndReason) error {
	if err := p.stop(ctx, mode, reason); err != nil {
		return err
	}
	grace := p.supervisor.options.Grace
	patience := grace / 2
	if mode != api.StopInterrupt {
		patience = 2*grace + unkillable
		// Whoever reads its output must not be able to hold up its end.
		defer time.AfterFunc(2*grace, p.abandon).Stop()
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		if mode != api.StopInterrupt {
			return fault.New(fault.CleanupUnconfirmed, "%s was killed but has not ended", p.handle).
				WithHint("it may be waiting for a disk or a network file system; repeat the command")
		}
	}
	return nil
}

// stop signals the process. The first stop that is bound to end it gives the
// end its reason.
func (p *Process) stop(ctx context.Context, mode api.StopMode, reason api.EndReason) error {
	p.mu.Lock()
	if p.info.State == api.ProcessEnded {
		p.mu.Unlock()
		return nil
	}
	if mode == api.StopInterrupt {
		p.interrupted = time.Now()
	} else if p.stopping == "" {
		p.stopping = reason
		p.after(p.supervisor.options.Grace, func() {
			_ = p.remote.Control(context.Background(), wire.Control{Signal: wire.Kill})
		})
	}
	p.stops++
	p.supervisor.tryLog(stopEvent(p.info, p.stops, mode, reason))
	p.mu.Unlock()
	err := p.remote.Control(ctx, wire.Control{Signal: wire.Signal(mode)})
	if fault.Is(err, fault.OutcomeUnknown) {
		return nil // the guest has gone, and taken the process with it
	}
	return err
}
