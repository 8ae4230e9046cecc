package checkpoint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/berth/berth/internal/tree/scan"
)

const (
	// handOver is how long the host's watcher stands in for the guest's. Starting
	// the guest's takes a whole scan, which would slow a workspace's first commands
	// and be wasted on one that is removed at once.
	handOver = 2 * time.Second
	// maxFresh is how many paths are worth scanning again and again instead.
	maxFresh = 200
)

// fresh narrows the scans of a new tree to the paths that may differ from its baseline.
type fresh struct {
	// paths stand for all that is beneath them too. They only grow, since the
	// watcher does not follow new directories.
	paths     map[string]bool
	worktrees []scan.Worktree
	// scanner works on the host, which saves telling the guest of every file. It
	// would not be safe beside a sandbox's processes.
	scanner *scan.Scanner
	// gitSet is true once the log has set a HEAD or an index.
	gitSet bool
	// watcher, also on the host, replaces it once others have the tree. changed is false
	// while the latest checkpoint is known to have all that a scan would find.
	watcher *scan.Watcher
	changed bool
}

// Fresh says that the tree is on this machine, that nobody else has it yet, and
// that it differs from its baseline only at and beneath the written paths. Until
// [Log.Watch], scans look only there and at what the log itself writes.
func (l *Log) Fresh(written []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tree.fresh = &fresh{paths: map[string]bool{}}
	l.tree.touch(written...)
}

// touch adds to the paths at which a fresh tree may differ.
func (t *tracker) touch(paths ...string) {
	if t.fresh != nil {
		for _, path := range paths {
			t.fresh.paths[path] = true
		}
	}
}

// pollWatcher adds the paths that the watcher has reported.
func (t *tracker) pollWatcher() {
	if t.fresh == nil || t.fresh.watcher == nil {
		return
	}
	heard, whole := t.fresh.watcher.ChangedIn(t.workspace().Root)
	heard = slices.DeleteFunc(heard, func(path string) bool { return path == ".git" })
	t.fresh.changed = t.fresh.changed || len(heard) > 0
	t.touch(heard...)
	if !whole || len(t.fresh.paths) > maxFresh {
		t.endFresh()
	}
}

// knownUnchanged reports whether the watcher shows that nothing has been written,
// which it cannot while a process may have a file mapped.
func (t *tracker) knownUnchanged() bool {
	t.pollWatcher()
	return t.fresh != nil && t.fresh.watcher != nil && !t.fresh.changed
}

// request says where the next scan has to look.
func (t *tracker) request() scan.Request {
	t.pollWatcher()
	if t.fresh == nil {
		return scan.Request{}
	}
	return scan.Request{Partial: true, Paths: slices.Collect(maps.Keys(t.fresh.paths))}
}

// endFresh leaves the following of the tree to the guest.
func (t *tracker) endFresh() {
	if t.fresh != nil {
		t.fresh.watcher.Close()
		t.fresh = nil
	}
}

// TakeWatcher gives back the watcher of [Log.Watch] if it still serves, or nil.
func (l *Log) TakeWatcher() (watcher *scan.Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tree.fresh != nil && l.tree.fresh.watcher != nil {
		watcher, l.tree.fresh = l.tree.fresh.watcher, nil
	}
	return watcher
}

// Watch is for when the tree is handed out. It starts the first whole scan, which
// sets up the guest's watcher and which nobody should have to wait for. It takes
// over the host's watcher, if there is one, which must have heard every write
// outside the paths given to [Log.Fresh]. That puts the whole scan off.
func (l *Log) Watch(ctx context.Context, watcher *scan.Watcher) {
	l.mu.Lock()
	if l.tree.fresh != nil {
		l.tree.fresh.changed = !l.tree.loaded || len(l.tree.pending) > 0
		l.tree.fresh.scanner, l.tree.loaded = nil, false
	}
	if l.tree.fresh != nil && watcher != nil && l.config.Limits.Watch {
		l.tree.fresh.watcher = watcher
		_, _ = l.tree.scanWorktrees(ctx) // while git's configuration is at hand; a scan reports a failure
		l.mu.Unlock()
		go l.handOverLater(ctx)
		return
	}
	watcher.Close()
	l.tree.endFresh()
	go func() {
		defer l.mu.Unlock()
		l.tree.updateQuietly(ctx)
	}()
}

// updateQuietly ignores a failure, which the next use meets again and reports.
func (t *tracker) updateQuietly(ctx context.Context) {
	if t.history.headers != nil {
		_ = t.update(context.WithoutCancel(ctx), t.history.latest().States, false)
	}
}

// handOverLater ends the service of the host's watcher, and starts the guest's unless the guest has ended.
func (l *Log) handOverLater(ctx context.Context) {
	ended := false
	select {
	case <-time.After(cmp.Or(l.config.handOver, handOver)):
	case <-l.config.Guest.Done():
		ended = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.tree.fresh != nil && !ended
	l.tree.endFresh()
	if due {
		l.tree.updateQuietly(ctx)
	}
}
