package checkpoint

import (
	"context"
	"maps"
)

// Stirring reports whether a file has changed since the tree was last looked
// at, by this or by a checkpoint. It stores nothing.
func (l *Log) Stirring(ctx context.Context) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return false, err
	}
	before := maps.Clone(l.tree.pending)
	err := l.observe(ctx, l.latest().States, false)
	return !maps.Equal(before, l.tree.pending), err
}
