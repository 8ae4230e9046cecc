package checkpoint

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/clip"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/internal/state/lease"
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
	// Ahead is optional. Opened is the worktrees' states before any sync, which are
	// those of a tree that is [Log.Fresh].
	Ahead  Ahead
	Opened []git.State

	// These let tests choose [scan.Options.Watches], and how long a watcher serves.
	watches  int
	handOver time.Duration
}

// Log is the checkpoints of a live workspace. Its methods run one at a time,
// but keeping others from the tree meanwhile is the caller's job.
type Log struct {
	config  Config
	archive Archive

	mu sync.Mutex
	// history is nil until it has been read, and after a write that may or may
	// not have been committed. The fields down to intent follow from it.
	history []header
	present manifest
	skipped map[string]scan.Skip
	// blobs has the stored size of each blob that the history needs.
	blobs map[store.Digest]int64
	used  int64
	// churn measures what a reader has to replay since the last snapshot.
	churn int
	// afresh is true when present is the baseline and not the latest checkpoint.
	afresh bool
	intent intent

	tree view
	// times are those that have changed since the latest checkpoint.
	times scan.Times
	// fresh is nil unless it narrows the scans: see [Log.Fresh].
	fresh *fresh
	// following are the paths that the next checkpoint starts to follow.
	following []string
	// links is nil until it has been read: see allLinks.
	links map[string]*links
	// readers are by worktree.
	readers map[string]*git.Reader
	// restoring holds thinning off.
	restoring bool
	// unweighed is how much has been stored since the total was last checked.
	unweighed int64

	// underway has the steps that have begun and not ended, latest last.
	underway struct {
		sync.Mutex
		steps []*string
	}
}

// Open does no work: the first use reads the history and loads the guest.
func Open(_ context.Context, c Config) (*Log, error) {
	if c.Worktrees == nil {
		c.Worktrees = c.Lease.Record().Worktrees
	}
	if !c.Limits.Watch {
		c.watches = -1
	}
	return &Log{config: c, readers: map[string]*git.Reader{}, archive: Archive{Store: c.Lease.Store(), Blobs: c.Blobs, Key: c.Lease.Key()}}, nil
}

// Archive is for reading.
func (l *Log) Archive() Archive { return l.archive }

// Baseline records the tree as it was created, as the first checkpoint. Call it
// before anything can change a tracked file. When there are checkpoints already,
// as after a crash or on a revival, it only spares the guest reading the files.
func (l *Log) Baseline(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.config.Lease.Record()
	earlier, err := l.archive.headers(ctx, 1)
	if err != nil || len(earlier) > 0 && w.State != api.Provisioning {
		return err
	}
	base, err := prepare(ctx, l.archive, Tree{
		Tenant: w.Tenant, Dir: w.Dir, Root: w.Root, Worktrees: l.config.Worktrees, MaxFileSize: int64(l.config.Limits.MaxFileSize), Used: !w.Owned,
	}, l.config.Ahead.take(w.Dir))
	if err != nil || len(earlier) > 0 {
		return err
	}
	states := l.config.Opened
	if l.fresh == nil {
		if states, err = l.config.Git.Sync(ctx); err != nil {
			return err
		}
	}
	l.adopt([]header{}, manifest{base: base, differs: map[string]version{}})
	if err := l.commit(ctx, header{Kind: api.CheckpointCreated, Step: "created", States: states, Baseline: base.Blobs}, nil); err != nil {
		return err
	}
	if !w.Owned {
		_, err = l.take(ctx, header{Kind: api.CheckpointCreated, Step: "adopted"}, taking{})
	}
	return err
}

// begin makes sure that the lease is held and the history has been read.
func (l *Log) begin(ctx context.Context) error {
	if err := l.config.Lease.Check(ctx); err != nil || l.history != nil {
		return err
	}
	history, err := l.archive.headers(ctx, 0)
	if err != nil {
		return err
	}
	if len(history) == 0 {
		return fault.New(fault.NotFound, "%s has no checkpoint yet", l.config.Lease.Record().Name).WithHint("repeat berth new to finish making it")
	}
	base := cachedBaseline(l.config.Lease.Record().Dir)
	if base != nil && !slices.Equal(base.Blobs, history[0].Baseline) {
		base = nil
	}
	if l.intent, err = l.readIntent(ctx); err != nil {
		return err
	}
	present, err := l.archive.manifest(ctx, history, base)
	if fault.Is(err, fault.Damaged) && present.base != nil {
		l.startAfresh(ctx, history, present.base, err)
		return nil
	} else if err == nil {
		l.adopt(history, present)
	}
	return err
}

func (l *Log) adopt(history []header, present manifest) {
	l.history, l.present, l.skipped, l.tree, l.afresh = history, present, map[string]scan.Skip{}, view{}, false
	for path, v := range present.differs {
		if v.Skip != scan.Held {
			l.skipped[path] = v.Skip
		}
	}
	l.recount()
}

func (l *Log) recount() {
	l.blobs, l.used, l.churn = map[store.Digest]int64{}, 0, 0
	for _, h := range l.history {
		l.count(h)
	}
}

func (l *Log) count(h header) {
	for d, size := range h.Blobs {
		l.used += size - l.blobs[d]
		l.blobs[d] = size
	}
	if l.churn += 1 + h.Paths; h.Snapshot != "" {
		l.churn = 0
	}
}

func (l *Log) latest() header { return l.history[len(l.history)-1] }

// Latest is [Archive.Latest], from memory.
func (l *Log) Latest(ctx context.Context) (Checkpoint, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.begin(ctx); err != nil {
		return Checkpoint{}, err
	}
	return l.archive.checkpoint(l.latest()), nil
}

// commit appends a checkpoint whose bytes are stored, with other items.
func (l *Log) commit(ctx context.Context, h header, changes []change, also ...store.Change) (err error) {
	defer func() {
		if err != nil {
			l.history = nil
		}
	}()
	h.ID, h.Time = 1, time.Now()
	if len(l.history) > 0 {
		h.ID, h.Git = l.latest().ID+1, gitChanged(l.latest().States, h.States)
	}
	if l.afresh {
		h.Afresh, h.Kind, h.Step = true, api.CheckpointCreated, "saved afresh after damage"
	}
	if h.Blobs == nil {
		h.Blobs = map[store.Digest]int64{}
	}
	if err := l.archive.setStep(ctx, &h, changes); err != nil {
		return err
	}
	if err := l.archive.setTimes(ctx, &h, l.times); err != nil {
		return err
	}
	l.present.apply(changes)
	// Each snapshot is paid for by steps of twice its size.
	if l.churn+h.Paths > 2*len(l.present.differs)+1024 {
		if h.Snapshot, err = l.archive.write(ctx, &h, encodeChanges(l.present.changes())); err != nil {
			return err
		}
	}
	item, err := h.put()
	if err != nil {
		return err
	}
	item.Compare = true
	event := api.Event{Type: "checkpoint.created", Attrs: map[string]string{"checkpoint": h.id(), "kind": string(h.Kind)}}
	if err := l.config.Lease.Apply(ctx, append(also, item), event); err != nil {
		return err
	}
	l.history, l.afresh, l.times = append(l.history, h), false, nil
	l.count(h)
	for _, c := range changes {
		if delete(l.skipped, c.path); c.after.Skip != scan.Held {
			l.skipped[c.path] = c.after.Skip
		}
	}
	return nil
}

// Underway says that a step has begun. Until end is called, changes that would
// count as made from outside count as that step's, so that undo covers a command
// that ran beside others or had to be stopped.
func (l *Log) Underway(step string) (end func()) {
	u := &l.underway
	u.Lock()
	defer u.Unlock()
	u.steps = append(u.steps, &step)
	return func() {
		u.Lock()
		defer u.Unlock()
		u.steps = slices.DeleteFunc(u.steps, func(s *string) bool { return s == &step })
	}
}

// runningStep names the latest step that is under way, or returns "".
func (l *Log) runningStep() string {
	l.underway.Lock()
	defer l.underway.Unlock()
	if n := len(l.underway.steps); n > 0 {
		return oneLine(*l.underway.steps[n-1])
	}
	return ""
}

// Skipped lists what ordinary checkpoints leave out, as of the last one taken.
func (l *Log) Skipped() []api.Skipped {
	l.mu.Lock()
	defer l.mu.Unlock()
	list := make([]api.Skipped, 0, len(l.skipped))
	for _, path := range slices.Sorted(maps.Keys(l.skipped)) {
		list = append(list, api.Skipped{Path: shown(path), Reason: reason(l.skipped[path])})
	}
	return list
}

// HasRebuildable is false only when the last scan found no dependency directory.
func (l *Log) HasRebuildable() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.tree.loaded || l.tree.rebuildable
}

// oneLine makes a command line fit to name a step.
func oneLine(text string) string {
	const most = 120
	runes := []rune(strings.Join(strings.Fields(clip.Head(text, 8*most)), " "))
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return string(runes)
}
