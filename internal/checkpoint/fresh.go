package checkpoint

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/berth/berth/internal/tree/scan"
)

const (
	// handOver is how long a watcher stands in for the guest's watcher. That
	// takes a whole scan to start, which neither a workspace's first commands
	// nor one that is removed at once should pay for.
	handOver = 2 * time.Second
	// mostFresh is how many paths are worth scanning again and again instead.
	mostFresh = 200
)

// fresh is all that a tree can differ from its baseline in.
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
	// watcher takes its place once others have the tree. Stirred is false while the
	// latest checkpoint is known to have all that a scan would find.
	watcher *scan.Watcher
	stirred bool
}

// Fresh says that the tree is on this machine, that nobody else has it yet, and
// that it differs from its baseline only at and beneath the placed paths. Until
// [Log.Watch], scans look only there and at what the log itself writes.
func (l *Log) Fresh(written []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fresh = &fresh{paths: map[string]bool{}}
	l.touch(slices.Values(written))
}

// touch adds to the paths at which a fresh tree may differ.
func (l *Log) touch(paths iter.Seq[string]) {
	if l.fresh != nil {
		for path := range paths {
			l.fresh.paths[path] = true
		}
	}
}

// listen takes in what the watcher has heard.
func (l *Log) listen() {
	if l.fresh == nil || l.fresh.watcher == nil {
		return
	}
	heard, whole := l.fresh.watcher.ChangedIn(l.config.Lease.Record().Root)
	heard = slices.DeleteFunc(heard, func(path string) bool { return path == ".git" })
	l.fresh.stirred = l.fresh.stirred || len(heard) > 0
	if l.touch(slices.Values(heard)); !whole || len(l.fresh.paths) > mostFresh {
		l.age()
	}
}

// asHandedOut reports whether the watcher shows that nothing has been written,
// which it cannot while a process may have a file mapped.
func (l *Log) asHandedOut() bool {
	l.listen()
	return l.fresh != nil && l.fresh.watcher != nil && !l.fresh.stirred
}

// request says where the next scan has to look.
func (l *Log) request() scan.Request {
	if l.listen(); l.fresh == nil {
		return scan.Request{}
	}
	return scan.Request{Partial: true, Paths: slices.Collect(maps.Keys(l.fresh.paths))}
}

// age leaves the following of the tree to the guest.
func (l *Log) age() {
	if l.fresh != nil {
		l.fresh.watcher.Close()
		l.fresh = nil
	}
}

// TakeWatcher gives back the watcher of [Log.Watch] if it still serves, or nil.
func (l *Log) TakeWatcher() (watcher *scan.Watcher) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fresh != nil && l.fresh.watcher != nil {
		watcher, l.fresh = l.fresh.watcher, nil
	}
	return watcher
}

// Watch is for when the tree is handed out. It starts the first whole scan, which
// sets up the guest's watcher and which nobody should have to wait for. It takes
// over the watcher, if there is one, which has watched the tree since before
// anything was written that is not placed. That puts the whole scan off.
func (l *Log) Watch(ctx context.Context, watcher *scan.Watcher) {
	l.mu.Lock()
	if l.fresh != nil {
		l.fresh.stirred = !l.tree.loaded || len(l.tree.pending) > 0
		l.fresh.scanner, l.tree.loaded = nil, false
	}
	if l.fresh != nil && watcher != nil && l.config.Limits.Watch {
		l.fresh.watcher = watcher
		_, _ = l.scanWorktrees(ctx) // while git's configuration is at hand; a scan reports a failure
		l.mu.Unlock()
		go l.handOverLater(ctx)
		return
	}
	watcher.Close()
	l.age()
	go func() {
		defer l.mu.Unlock()
		l.lookAside(ctx)
	}()
}

// lookAside ignores a failure, which the next use meets again and reports.
func (l *Log) lookAside(ctx context.Context) {
	if l.history != nil {
		_ = l.observe(context.WithoutCancel(ctx), l.latest().States, false)
	}
}

func (l *Log) handOverLater(ctx context.Context) {
	ended := false
	select {
	case <-time.After(cmp.Or(l.config.handOver, handOver)):
	case <-l.config.Guest.Done():
		ended = true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	due := l.fresh != nil && !ended
	if l.age(); due {
		l.lookAside(ctx)
	}
}
