package git

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// memory is the configuration that has been read during one operation.
type memory struct {
	mu sync.Mutex
	// entries are by common directory, and nil once the operation is over.
	entries map[string][]string
}

type memoryKey struct{}

// Remember has [Repo.ConfigAt] read each repository's configuration once, until
// forget is called. It suits a short operation that asks several times.
func Remember(ctx context.Context) (_ context.Context, forget func()) {
	m := &memory{entries: map[string][]string{}}
	return context.WithValue(ctx, memoryKey{}, m), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.entries = nil
	}
}

// ConfigAt lists the configuration of one of the repository's git directories,
// as git config -z --list does.
func (r Repo) ConfigAt(ctx context.Context, gitDir string) (Entries, error) {
	m, ok := ctx.Value(memoryKey{}).(*memory)
	if !ok {
		m = &memory{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if entries, ok := m.entries[r.CommonDir]; ok {
		return entries, nil
	}
	entries, err := at(gitDir).Fields(ctx, "config", "-z", "--list")
	if err == nil && m.entries != nil && !slices.ContainsFunc(entries, variesByWorktree) {
		m.entries[r.CommonDir] = entries
	}
	return entries, err
}

func variesByWorktree(entry string) bool {
	return strings.HasPrefix(entry, "includeif.") || strings.HasPrefix(entry, "extensions.worktreeconfig")
}
