package status

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/internal/workspace/look"
)

// maxWatchers leaves most of a user's inotify instances, 128 by default, to the sandboxes.
const maxWatchers = 32

// watchBudget leaves most of a user's watches to the sandboxes and to editors.
var watchBudget = sync.OnceValue(func() int64 {
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches") // without it nothing is watched
	quota, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return quota / 2
})

// idleWatch tells that the tree of a workspace without a sandbox has not changed
// since it was scanned. Its zero value tells nothing.
type idleWatch struct {
	watcher *scan.Watcher
	dirs    map[string]bool
	// cost is its part of the watch budget.
	cost int64
	// stamp is that of git's files before the scan. It is empty unless every
	// directory was watched by then.
	stamp string
}

func (i *idleWatch) quiet() bool {
	changed, whole := i.watcher.Changed()
	if len(changed) > 0 || !whole {
		i.stamp = ""
	}
	return i.stamp != ""
}

// peekIdle scans a workspace that is not live, unless it is known to be as it was.
func (t *Tracker) peekIdle(ctx context.Context, mb *member, w record.Workspace, rules string, use user) error {
	stamp, shared := stampOf(w, git.Worktree.HostStamp), t.m.Capabilities(w).SharedFiles
	if stamp != "" && rules != "" {
		stamp += rules
	} else {
		stamp = ""
	}
	same := mb.drafts != nil && mb.version == w.Version && stamp != "" && stamp == mb.idle.stamp
	if same && shared && mb.idle.quiet() {
		return nil
	}
	last, err := t.m.Archive(w.Key).Latest(ctx)
	if err != nil || same && !shared && last.ID == mb.point {
		return err
	}
	earlier := mb.idle.dirs
	t.unwatch(mb)
	if shared {
		t.watch(ctx, mb, w, last, earlier)
	}
	peek := func(ctx context.Context, use func(checkpoint.Checkpoint) error) error {
		return look.Peek(ctx, t.m, w.Key, use)
	}
	return patiently(ctx, peek, func(ctx context.Context, point checkpoint.Checkpoint) error {
		if err := use(ctx, point); err != nil {
			return err
		}
		if !shared || mb.idle.covers(ctx, point) {
			mb.idle.stamp = stamp
		}
		return nil
	})
}

// watch starts on the directories that an earlier scan found, or else those of a
// checkpoint. Where it cannot, each look scans.
func (t *Tracker) watch(
	ctx context.Context, mb *member, w record.Workspace, last checkpoint.Checkpoint, dirs map[string]bool,
) {
	if watchBudget() == 0 {
		return
	}
	if dirs == nil {
		dirs = directories(ctx, last)
	}
	mb.idle = idleWatch{dirs: dirs, cost: max(int64(len(dirs)), watchBudget()/maxWatchers)}
	if t.watches.Add(mb.idle.cost) > watchBudget() {
		t.unwatch(mb)
		return
	}
	mb.idle.watcher = scan.NewWatcher(w.Root)
	for dir := range dirs {
		mb.idle.watcher.Watch(dir) // a failure shows when it is asked for changes
	}
}

// covers reports whether all that a scan found was being watched. If not, the next watch will be on it.
func (i *idleWatch) covers(ctx context.Context, point checkpoint.Checkpoint) bool {
	if i.watcher == nil {
		return false
	}
	watched := i.dirs
	i.dirs = directories(ctx, point)
	for dir := range i.dirs {
		if !watched[dir] {
			return false
		}
	}
	return i.dirs != nil
}

// directories is nil for a checkpoint that cannot be read.
func directories(ctx context.Context, point checkpoint.Checkpoint) map[string]bool {
	list, err := point.Directories(ctx)
	if err != nil {
		return nil
	}
	dirs := make(map[string]bool, len(list))
	for _, dir := range list {
		dirs[dir] = true
	}
	return dirs
}

func (t *Tracker) unwatch(mb *member) {
	mb.idle.watcher.Close()
	t.watches.Add(-mb.idle.cost)
	mb.idle = idleWatch{}
}
