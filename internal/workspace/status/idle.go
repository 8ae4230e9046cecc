package status

import (
	"context"
	"os"
	"slices"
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

// idleWatch tells where the tree of a workspace without a sandbox has changed since
// it was scanned. Its zero value tells nothing.
type idleWatch struct {
	watcher *scan.Watcher
	dirs    map[string]bool
	// cost is its part of the watch budget.
	cost int64
	// whole means that every directory has been watched since before the last scan.
	whole bool
	// suspects are where the tree may differ from the last checkpoint, and heard is true
	// if one has been written since that scan.
	suspects []string
	heard    bool
	// stamp is that of git's files before the scan.
	stamp string
}

// listen takes in what the watcher has heard. A directory that has been replaced is no longer watched.
func (i *idleWatch) listen() {
	changed, whole := i.watcher.Changed()
	i.whole = i.whole && whole && !slices.ContainsFunc(changed, func(path string) bool { return i.dirs[path] })
	i.suspects, i.heard = append(i.suspects, changed...), i.heard || len(changed) > 0
}

// peekIdle scans a workspace that is not live, as far as it is not known to be as it was.
func (t *Tracker) peekIdle(ctx context.Context, mb *member, w record.Workspace, rules string, use user) error {
	stamp, shared := stampOf(w, git.Worktree.HostStamp), t.m.Capabilities(w).SharedFiles
	if stamp != "" && rules != "" {
		stamp += rules
	} else {
		stamp = ""
	}
	mb.idle.listen()
	unused := mb.drafts != nil && mb.version == w.Version
	sameGit := unused && stamp != "" && stamp == mb.idle.stamp
	if sameGit && mb.idle.whole && !mb.idle.heard {
		return nil
	}
	last, err := t.m.Archive(w.Key).Latest(ctx)
	if err != nil || sameGit && !shared && last.ID == mb.point {
		return err
	}
	var suspects []string
	if sameGit && mb.idle.whole && last.ID == mb.point {
		suspects = slices.Clone(mb.idle.suspects)
	} else if shared {
		earlier := mb.idle.dirs
		t.unwatch(mb)
		t.watch(ctx, mb, w, last, earlier)
	}
	peek := func(ctx context.Context, use func(checkpoint.Checkpoint) error) error {
		return look.PeekAt(ctx, t.m, w.Key, suspects, use)
	}
	return patiently(ctx, peek, func(ctx context.Context, point checkpoint.Checkpoint) error {
		if err := use(ctx, point); err != nil {
			return err
		}
		i := &mb.idle
		i.whole, i.suspects, i.heard, i.stamp = i.covers(ctx, point), point.Unstored(), false, stamp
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
