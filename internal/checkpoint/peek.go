package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/tree/scan"
)

// unstored is what a peek found.
type unstored struct {
	tree manifest
	// entries are where that differs from the checkpoint. Their bytes are in the
	// workspace only.
	entries map[string]scan.Entry
	// send streams one file, as [scan.SendFiles] does.
	send func(ctx context.Context, path string) (io.ReadCloser, error)
	// room is how much may still be read.
	room *atomic.Int64
}

// Peek returns the latest checkpoint with all that has changed since on top, for
// [Checkpoint.Snapshot]. It stores nothing, and leaves those changes to the next
// checkpoint. Live is as in [Options].
func (l *Log) Peek(ctx context.Context, live bool) (Checkpoint, error) {
	return locked(ctx, l, func() (Checkpoint, error) {
		states, err := l.tree.syncAndScan(ctx, false, live)
		if err != nil {
			return Checkpoint{}, err
		}
		return l.peeked(states, l.sendInside), nil
	})
}

// PeekOnHost is [Log.Peek] for a workspace that has no guest and no process, and
// whose worktrees are in the given states. Unless the tree is on this machine, its
// files are taken to be the latest checkpoint's. Unless suspects is nil, they are
// known to be, except at and beneath those paths.
func PeekOnHost(
	ctx context.Context, c Config, states []git.State, onHost bool, suspects []string,
) (Checkpoint, error) {
	c.Limits.Watch = false
	l := NewLog(c)
	if err := l.begin(ctx); err != nil {
		return Checkpoint{}, err
	}
	if name := c.Lease.Record().Name; l.history.afresh && !onHost {
		return Checkpoint{}, fault.New(fault.Damaged, "the last checkpoint of %s is damaged", name).
			WithHint("save its files afresh: berth checkpoint %s", name)
	}
	if onHost {
		l.Fresh(suspects)
		if err := l.tree.update(ctx, states, suspects == nil); err != nil {
			return Checkpoint{}, err
		}
	}
	return l.peeked(states, func(_ context.Context, path string) (io.ReadCloser, error) {
		return piped(func(w io.Writer) error { return scan.SendFiles(w, c.Lease.Record().Root, []string{path}) }), nil
	}), nil
}

func (l *Log) peeked(states []git.State, send func(context.Context, string) (io.ReadCloser, error)) Checkpoint {
	c := l.archive.checkpoint(l.history.latest())
	c.States = states
	c.unstored = unstored{entries: maps.Clone(l.tree.pending), send: send, room: new(atomic.Int64)}
	c.unstored.tree = manifest{base: l.history.present.base, differs: maps.Clone(l.history.present.differs)}
	for path, entry := range l.tree.pending {
		c.unstored.tree.apply([]change{{path: path, after: version{Entry: entry}}})
	}
	c.unstored.room.Store(int64(l.config.Limits.WorkspaceBudget))
	c.Unsaved = pathsWhere(l.history.skipped, forSize)
	return c
}

// Stored reports whether a peek found nothing that the checkpoint with its ID lacks.
func (c Checkpoint) Stored() bool {
	return len(c.unstored.entries)+len(c.Unsaved) == 0 && slices.Equal(c.States, c.header.States)
}

// present is [Checkpoint.contents], with what a peek has found on top.
func (c Checkpoint) present(ctx context.Context) (manifest, []change, error) {
	u := c.unstored
	if u.send == nil {
		return c.contents(ctx, nil, nil)
	}
	extra, err := c.archive.readChanges(ctx, c.header.Extra)
	return u.tree, slices.DeleteFunc(extra, func(e change) bool { return u.has(e.path) }), err
}

func (u unstored) has(path string) bool {
	_, ok := u.entries[path]
	return ok
}

// open reads a file as it is now. A process may have deleted or cut it since the
// scan, and then it just ends early.
func (u unstored) open(ctx context.Context, path string) (io.ReadCloser, error) {
	stream, err := u.send(ctx, path)
	if err != nil {
		return nil, err
	}
	content, size, err := scan.NextFile(stream)
	if errors.Is(err, scan.ErrChanged) {
		content, err = strings.NewReader(""), nil
	}
	if err == nil && (size > u.room.Load() || u.room.Add(-size) < 0) {
		err = fault.New(fault.Limit, "the files that have changed since the last checkpoint are too large to compare").
			WithHint("have git ignore them, or raise checkpoints.workspace_budget in config.toml")
	}
	if err != nil {
		return nil, cmp.Or(stream.Close(), err)
	}
	return changingFile{content, stream}, nil
}

type changingFile struct {
	content io.Reader
	io.Closer
}

func (f changingFile) Read(p []byte) (int, error) {
	n, err := f.content.Read(p)
	if errors.Is(err, scan.ErrChanged) {
		err = io.EOF
	}
	return n, err
}

// FilesChanged reports whether a file has changed since the tree was last looked
// at, by this or by a checkpoint. It stores nothing.
func (l *Log) FilesChanged(ctx context.Context) (bool, error) {
	return locked(ctx, l, func() (bool, error) {
		before := maps.Clone(l.tree.pending)
		err := l.tree.update(ctx, l.history.latest().States, false)
		return !maps.Equal(before, l.tree.pending), err
	})
}
