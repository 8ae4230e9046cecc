package process

import (
	"cmp"
	"context"
	"io"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/protocol/relay"
)

const readSize = 256 << 10

// Read returns up to limit bytes of kept output from a cursor, which starts at
// zero and counts bytes, so Info().OutputBytes-n leads to the last n. It does
// not wait, and never reads across a gap.
func (p *Process) Read(cursor int64, limit int) api.Output { return p.ReadStream("", cursor, limit) }

// ReadStream is [Process.Read] with only one stream in the data, unless that is
// empty. The cursor and the limit still count both.
func (p *Process) ReadStream(only api.OutputStream, cursor int64, limit int) api.Output {
	page := p.spool.read(cursor, limit)
	out := api.Output{Data: []byte{}, Dropped: page.dropped, Next: page.next, Total: page.total, End: page.end}
	for _, r := range page.runs {
		if only == "" || only == r.stream {
			out.Data = append(out.Data, r.data...)
		}
	}
	if out.Dropped > 0 { // with the start of a character goes its end
		whole := clip.TrimStart(out.Data)
		out.Data, out.Dropped = whole, out.Dropped+int64(len(out.Data)-len(whole))
	}
	return out
}

// CheckStream accepts the names of the streams, and the empty one for both.
func CheckStream(stream api.OutputStream) error {
	if stream != "" && stream != api.Stdout && stream != api.Stderr {
		return fault.New(fault.Invalid, "%q is not a stream", stream).
			WithHint("use stdout or stderr, or leave it out for both")
	}
	return nil
}

// Await waits until there is output past a cursor, the process is done, or the
// context ends.
func (p *Process) Await(ctx context.Context, cursor int64) { p.await(ctx, cursor, nil) }

func (p *Process) await(ctx context.Context, cursor int64, or <-chan struct{}) {
	for {
		news, already := p.spool.past(cursor)
		if already {
			return
		}
		select {
		case <-news:
		case <-or:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Cursor makes a cursor that counts from the end count from the start, and moves
// it on to the start of a character. One past the end stands for the end.
func (p *Process) Cursor(cursor int64) int64 {
	if cursor >= 0 {
		return min(cursor, p.spool.length())
	}
	cursor = max(0, p.spool.length()+cursor)
	at := p.Read(cursor, utf8.UTFMax)
	if cursor == 0 || at.Dropped > 0 {
		return cursor
	}
	return at.Next - int64(len(clip.TrimStart(at.Data)))
}

// Chunks yields the kept output from a cursor, and then what follows, until the
// process is done. The process does not wait for it, so a reader that falls behind
// by more than the budget is told of a gap.
func (p *Process) Chunks(ctx context.Context, req api.FollowRequest) iter.Seq2[api.OutputChunk, error] {
	return func(yield func(api.OutputChunk, error) bool) {
		f := follower{req: req, cursor: p.Cursor(req.Cursor), partial: map[api.OutputStream][]byte{}}
		for exited := p.Exited(); ctx.Err() == nil; p.await(ctx, f.cursor, exited) {
			info := p.Info() // first, so that its exit cannot get ahead of the output
			page := p.spool.read(f.cursor, readSize)
			chunks := f.take(page)
			switch {
			case page.end:
				chunks = append(chunks, f.end(p.Info())...)
			case exited != nil && info.State == api.ProcessLingering && page.next >= p.exitCursor():
				chunks, exited = append(chunks, api.OutputChunk{Next: f.resumeAt(), Process: &info}), nil
			}
			for _, chunk := range chunks {
				if !yield(chunk, nil) {
					return
				}
			}
			if page.end {
				return
			}
		}
		yield(api.OutputChunk{}, context.Cause(ctx))
	}
}

// A follower turns pages into chunks.
type follower struct {
	req    api.FollowRequest
	cursor int64
	// partial has, for text, the start of a character whose end is yet to come.
	partial map[api.OutputStream][]byte
	// latest is the stream of the bytes before the cursor.
	latest api.OutputStream
}

// resumeAt is where another follower would go on without tearing a character.
func (f *follower) resumeAt() int64 { return f.cursor - int64(len(f.partial[f.latest])) }

func (f *follower) take(page page) (chunks []api.OutputChunk) {
	if page.dropped > 0 {
		chunks = f.flush()
		f.cursor += page.dropped
		chunks = append(chunks, api.OutputChunk{Dropped: page.dropped, Next: f.cursor})
	}
	for _, r := range page.runs {
		f.cursor, f.latest = f.cursor+int64(len(r.data)), r.stream
		switch {
		case f.req.Stream != "" && f.req.Stream != r.stream:
		case !f.req.Text:
			chunks = append(chunks, api.OutputChunk{Stream: r.stream, Data: slices.Clone(r.data), Next: f.cursor})
		default:
			text := slices.Concat(f.partial[r.stream], r.data)
			whole := clip.TrimEnd(text)
			f.partial[r.stream] = text[len(whole):]
			if len(whole) > 0 {
				chunks = append(chunks, api.OutputChunk{Stream: r.stream, Text: validText(whole), Next: f.resumeAt()})
			}
		}
	}
	return chunks
}

// flush gives up on the characters that are not whole.
func (f *follower) flush() (chunks []api.OutputChunk) {
	for _, stream := range []api.OutputStream{api.Stdout, api.Stderr} {
		if rest := f.partial[stream]; len(rest) > 0 {
			chunks = append(chunks, api.OutputChunk{Stream: stream, Text: validText(rest), Next: f.cursor})
		}
	}
	clear(f.partial)
	return chunks
}

func (f *follower) end(info api.Process) []api.OutputChunk {
	return append(f.flush(), api.OutputChunk{Next: f.cursor, Process: &info})
}

// validText puts U+FFFD for each byte that is not UTF-8, as JSON would.
func validText(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	return string([]rune(string(data)))
}

// Follow writes what [Process.Chunks] yields. Of a gap, the caller gets a note.
func (p *Process) Follow(ctx context.Context, cursor int64, w io.Writer) error {
	for chunk, err := range p.Chunks(ctx, api.FollowRequest{Cursor: cursor}) {
		if chunk.Dropped > 0 {
			caller.Note(ctx, "%d bytes of output are no longer kept", chunk.Dropped)
		}
		if len(chunk.Data) > 0 {
			_, err = w.Write(chunk.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
