package process

import (
	"cmp"
	"context"
	"io"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/protocol/relay"
)

const readSize = 256 << 10

// Cursor makes a cursor that counts from the end count from the start, and moves
// it on to the start of a character.
func (p *Process) Cursor(cursor int64) int64 {
	if cursor >= 0 {
		return cursor
	}
	cursor = max(0, p.spool.size()+cursor)
	at := p.spool.read(cursor, utf8.UTFMax)
	if cursor == 0 || at.Dropped > 0 {
		return cursor
	}
	return at.Next - int64(len(clip.TrimStart(at.Data)))
}

// Follow writes the kept output from a cursor, and then what follows, until the
// process is done. The process does not wait for it, so a slow writer may miss
// some, of which the caller gets a note.
func (p *Process) Follow(ctx context.Context, cursor int64, w io.Writer) error {
	for cursor = p.Cursor(cursor); ctx.Err() == nil; p.Await(ctx, cursor) {
		out := p.Read(cursor, readSize)
		cursor = out.Next
		if out.Dropped > 0 {
			caller.Note(ctx, "%d bytes of output are no longer kept", out.Dropped)
		}
		if len(out.Data) > 0 {
			if _, err := w.Write(out.Data); err != nil {
				return err
			}
		}
		if out.End {
			return nil
		}
	}
	return context.Cause(ctx)
}

// Join connects a caller to the process until it is done.
func (p *Process) Join(ctx context.Context, cursor int64, streams api.Streams) (api.Process, error) {
	if streams.Started != nil {
		streams.Started(p.Info())
	}
	if streams.Stdin != nil && !p.TakesInput() && p.Info().State != api.ProcessEnded {
		caller.Note(ctx, "%s was started without input, so it gets none", p.Handle())
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	relay.Start(ctx, fail, streams, p)
	err := p.Follow(ctx, cursor, cmp.Or(streams.Stdout, io.Discard))
	return p.Info(), err
}
