// Package relay is the caller's half of [api.Streams], which the library and
// the HTTP client must treat alike.
package relay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// Target is a process, near or far. Its errors mean that there is nothing left
// to act on, which the caller learns from the process's end.
type Target interface {
	Write(ctx context.Context, data []byte) error
	CloseStdin(ctx context.Context) error
	Signal(ctx context.Context, mode api.StopMode) error
	Resize(ctx context.Context, size api.TerminalSize) error
}

// Start passes input, signals and resizes on until the context ends. Input that
// fails gets no EOF, lest it pass for complete: fail is called instead.
func Start(ctx context.Context, fail context.CancelCauseFunc, streams api.Streams, to Target) {
	if streams.Stdin != nil {
		go feed(ctx, fail, streams.Stdin, to)
	}
	if streams.Signals != nil {
		go each(ctx, streams.Signals, func(mode api.StopMode) { _ = to.Signal(ctx, cmp.Or(mode, api.StopTerminate)) })
	}
	if streams.Resizes != nil {
		go each(ctx, streams.Resizes, func(size api.TerminalSize) { _ = to.Resize(ctx, size) })
	}
}

func each[T any](ctx context.Context, values <-chan T, f func(T)) {
	for {
		select {
		case <-ctx.Done():
			return
		case value, open := <-values:
			if !open {
				return
			}
			f(value)
		}
	}
}

func feed(ctx context.Context, fail context.CancelCauseFunc, input io.Reader, to Target) {
	buffer := make([]byte, 64<<10)
	for ctx.Err() == nil {
		n, err := input.Read(buffer)
		switch {
		case ctx.Err() != nil, n > 0 && to.Write(ctx, buffer[:n]) != nil:
			return
		case errors.Is(err, io.EOF):
			_ = to.CloseStdin(ctx)
			return
		case err != nil:
			fail(fault.New(fault.Invalid, "the command's input could not be read: %w", err))
		}
	}
}

// OutputLost is what a call fails with after one of its writers did. It is nil
// for a reader that has merely had enough, as head has.
func OutputLost(err error) error {
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return fault.New(fault.From(err).Code, "the command's output could not be written: %w", err)
}
