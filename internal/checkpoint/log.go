package checkpoint

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/tree/scan"
	"github.com/berth/berth/store"
)

// Git reads and sets the HEAD, index and private refs of a workspace's worktrees.
type Git interface {
	Sync(ctx context.Context) ([]git.State, error)
	// Restore has changed nothing when it fails with busy or mismatched.
	Restore(ctx context.Context, states []git.State) error
	// UndoRefs returns the present's Refs, less what changed between two states.
	UndoRefs(ctx context.Context, present, before, after git.State) (string, error)
	// Prune lets go of the objects of every earlier state but these.
	Prune(ctx context.Context, keep []git.State) error
}

// Config is what a log works with. One that is only thinned needs no Guest and
// no Git.
type Config struct {
	Guest  *wire.Client
	Lease  *lease.Lease
	Blobs  store.Blobs
	Git    Git
	Limits config.Checkpoints
	// Worktrees defaults to the record's. A worktree that is left out keeps its files
	// and state as they were last saved.
	Worktrees []git.Worktree
	// Rebuildable are set-up outputs, relative to the root.
	Rebuildable []string
	// Rebuild, if set, makes a deleted cache again, or fails with [ErrCannotRebuild].
	Rebuild func(ctx context.Context, folder string) error
	// Discard takes a directory of the host away at once. It is set only where the
	// guest's files are the host's, and lets [Log.Protect] work.
	Discard func(path string) error
	// Reclaim, if set, is told when it would pay to [Collect]. It must not wait.
	Reclaim func()
	// Opened is the worktrees' states before any sync, which are those of a tree that is [Log.Fresh].
	Opened []git.State

	// These let tests choose [scan.Options.Watches], and how long the host's watcher serves.
	watches  int
	handOver time.Duration
}

// Log is the checkpoints of a live workspace. Its methods run one at a time,
// but keeping others from the tree meanwhile is the caller's job.
//
// It only holds the lock and puts steps in order. The work is done by its parts,
// each of which uses only those above it and relies on that lock.
type Log struct {
	deps
	mu sync.Mutex

	history  *history
	tree     *tracker
	budget   *budget
	saver    *saver
	writer   *writer
	links    *cacheLinks
	folders  *folderStore
	restorer *restorer

	// commandAt is when the last command began, or else when the log was opened.
	commandAt time.Time
}

// deps is what every part of a [Log] works with.
type deps struct {
	config  *Config
	archive Archive
}

func (d deps) workspace() record.Workspace { return d.config.Lease.Record() }

func (d deps) worktreeOf(path string) git.Worktree { return worktreeOf(d.config.Worktrees, path) }

// NewLog does no work: the first use reads the history and loads the guest.
func NewLog(c Config) *Log {
	if c.Worktrees == nil {
		c.Worktrees = c.Lease.Record().Worktrees
	}
	if c.Reclaim == nil {
		c.Reclaim = func() {}
	}
	if !c.Limits.Watch {
		c.watches = -1
	}
	d := deps{&c, Archive{Store: c.Lease.Store(), Blobs: c.Blobs, Key: c.Lease.Key()}}
	l := &Log{deps: d, history: &history{deps: d}, commandAt: time.Now()}
	l.tree = &tracker{deps: d, history: l.history, times: scan.Times{}}
	l.budget = &budget{deps: d, history: l.history}
	l.saver = &saver{deps: d, history: l.history, tree: l.tree, budget: l.budget}
	l.writer = &writer{deps: d, history: l.history, tree: l.tree}
	l.links = &cacheLinks{deps: d, history: l.history}
	l.folders = &folderStore{deps: d, history: l.history, saver: l.saver}
	l.restorer = &restorer{deps: d, history: l.history, tree: l.tree, saver: l.saver, writer: l.writer, links: l.links}
	return l
}

// Archive is for reading.
func (l *Log) Archive() Archive { return l.archive }

// Baseline records the tree as it was created, as the first checkpoint. Call it
// before anything can change a tracked file. When there are checkpoints already,
// as after a crash or on a revival, it only spares the guest reading the files.
func (l *Log) Baseline(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.workspace()
	earlier, err := l.archive.headers(ctx, 1)
	if err != nil || len(earlier) > 0 && w.State != api.Provisioning {
		return err
	}
	base, err := prepare(ctx, l.archive, Tree{
		Tenant: w.Tenant, Dir: w.Dir, Root: w.Root, Worktrees: l.config.Worktrees,
		MaxFileSize: int64(l.config.Limits.MaxFileSize), Used: !w.Owned,
	})
	if err != nil || len(earlier) > 0 {
		return err
	}
	states := l.config.Opened
	if l.tree.fresh == nil {
		states, err = l.config.Git.Sync(ctx)
		if err != nil {
			return err
		}
	}
	l.history.adopt([]header{}, manifest{base: base, differs: map[string]version{}})
	first := header{Kind: api.CheckpointCreated, Step: "created", States: states, Baseline: base.Blobs}
	if err := l.history.commit(ctx, first, nil, nil); err != nil {
		return err
	}
	if !w.Owned {
		_, err = l.saver.take(ctx, header{Kind: api.CheckpointCreated, Step: "adopted"}, takeOptions{})
	}
	return err
}

// locked runs one use of the log, after [Log.begin].
func locked[T any](ctx context.Context, l *Log, use func() (T, error)) (none T, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.begin(ctx)
	if err != nil {
		return none, err
	}
	return use()
}

// begin makes sure that the lease is held and the history has been read.
func (l *Log) begin(ctx context.Context) error {
	if err := l.config.Lease.Check(ctx); err != nil || l.history.headers != nil {
		return err
	}
	l.tree.scanned = scanned{}
	return l.history.load(ctx)
}

// Latest is [Archive.Latest], from memory.
func (l *Log) Latest(ctx context.Context) (Checkpoint, error) {
	return locked(ctx, l, func() (Checkpoint, error) { return l.archive.checkpoint(l.history.latest()), nil })
}

// Skipped lists what ordinary checkpoints leave out, as of the last one taken.
func (l *Log) Skipped() []api.Skipped {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := make([]api.Skipped, 0, len(l.history.skipped))
	for _, path := range slices.Sorted(maps.Keys(l.history.skipped)) {
		list = append(list, api.Skipped{Path: shown(path), Reason: reason(l.history.skipped[path])})
	}
	return list
}

// HasRebuildable is false only when the last scan found no dependency directory.
func (l *Log) HasRebuildable() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.tree.loaded || l.tree.rebuildable
}

func (c *Config) hasWorktree(rel string) bool {
	return slices.ContainsFunc(c.Worktrees, func(u git.Worktree) bool { return u.Rel == rel })
}

// cacheOptions tell a scanner which folders berth itself has put into the tree. An
// empty workspace has no checkout and no set-up from which anything could be made again.
func (c *Config) cacheOptions() scan.Options {
	w := c.Lease.Record()
	options := scan.Options{Carried: w.Carried, Whole: w.Empty()}
	for _, path := range c.Rebuildable {
		options.Rebuildable = append(options.Rebuildable, filepath.Clean(path))
	}
	return options
}
