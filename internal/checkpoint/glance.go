package checkpoint

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/tree/scan"
)

// PeekFiles is [Log.Peek] for a look that nobody has asked for. It takes git to be in
// the given states, because a sync could have something to say, and no one to say it to.
func (l *Log) PeekFiles(ctx context.Context, states []git.State) (Checkpoint, error) {
	return locked(ctx, l, func() (Checkpoint, error) {
		if !l.tree.knownUnchanged() {
			if err := l.tree.update(ctx, l.history.latest().States, false); err != nil {
				return Checkpoint{}, err
			}
		}
		return l.peeked(states, l.sendInside), nil
	})
}

func (l *Log) sendInside(ctx context.Context, path string) (io.ReadCloser, error) {
	_, stream, err := wire.ReadTree.Download(ctx, l.config.Guest, []string{path})
	return stream, err
}

// LatestID does not wait. It is empty while the log is at work, or has not been read.
func (l *Log) LatestID() string {
	if !l.mu.TryLock() {
		return ""
	}
	defer l.mu.Unlock()
	if l.history.headers == nil {
		return ""
	}
	return l.history.latest().id()
}

// Digest is equal for two checkpoints of a workspace, stored or peeked, only if they
// have the same files and git states.
func (c Checkpoint) Digest() string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %v\n", c.ID, c.States)
	for _, path := range slices.Sorted(maps.Keys(c.unstored.entries)) {
		sum.Write(scan.AppendEntry(scan.AppendString(nil, path), c.unstored.entries[path]))
	}
	return string(sum.Sum(nil))
}

// Unstored lists the paths at which a peek found something else than the checkpoint with its ID has.
func (c Checkpoint) Unstored() []string { return slices.Collect(maps.Keys(c.unstored.entries)) }

// Directories lists those that may hold a file of the work, with "" for the root.
func (c Checkpoint) Directories(ctx context.Context) ([]string, error) {
	m, _, err := c.present(ctx)
	if err != nil {
		return nil, err
	}
	dirs := []string{""}
	for _, r := range m.base.records() {
		if _, differs := m.differs[r.Path]; r.Kind == scan.Dir && !differs {
			dirs = append(dirs, r.Path)
		}
	}
	isDir := func(v version) bool { return v.Kind == scan.Dir && v.Skip != scan.Repository }
	return append(dirs, pathsWhere(m.differs, isDir)...), nil
}
