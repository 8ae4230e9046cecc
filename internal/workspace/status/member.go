package status

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/look"
)

// patience is how long a look waits for a workspace that is at other work, before it
// makes do with the last checkpoint.
const patience = 5 * time.Second

// depth is how hard a look tries to see the very present.
type depth int

const (
	// byStep trusts that nothing has changed since a workspace's last checkpoint was first seen.
	byStep depth = iota
	// byFiles also sees what a live workspace's processes have written since.
	byFiles
	// thorough also sees what git has done, and edits to an idle workspace's tree.
	thorough
)

// member is what the tracker remembers of one workspace.
type member struct {
	// several is true if it has more than one repository.
	several bool
	// used is guarded by the tracker's mutex.
	used time.Time

	// turn is held, as a semaphore, to use the fields down to standing.
	turn chan struct{}
	// point and version are the last checkpoint's id and the record's version at the last look.
	point   string
	version int64
	// synced is the stamp of the host's git files before they were last synced with the sandbox's.
	synced string
	// digest is of all that the drafts were made from.
	digest   string
	drafts   []git.Draft
	idle     idleWatch
	standing *standing

	mu sync.Mutex
	// announced has the conflicts that the log has been told of, and told those that
	// each session has.
	announced known
	told      map[string]known
	// last is the latest survey's report, and circumstances are those of the latest [Tracker.News].
	last          *report
	circumstances string
}

func (t *Tracker) memberOf(w record.Workspace) *member {
	t.mu.Lock()
	defer t.mu.Unlock()
	mb := t.members[w.Key]
	if mb == nil {
		mb = &member{several: len(w.Repos) > 1, turn: make(chan struct{}, 1), told: map[string]known{}}
		t.members[w.Key] = mb
	}
	mb.used = time.Now()
	return mb
}

// forget drops the members that pass a test, unless they are being looked at.
func (t *Tracker) forget(test func(*member) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, mb := range t.members {
		if !test(mb) {
			continue
		}
		select {
		case mb.turn <- struct{}{}:
			t.unwatch(mb)
			delete(t.members, key)
			t.pairs.forget(key.ID)
			<-mb.turn
		default:
		}
	}
}

// standingOf brings a member up to date.
func (t *Tracker) standingOf(ctx context.Context, mb *member, w record.Workspace, how depth) (_ *standing, err error) {
	select {
	case mb.turn <- struct{}{}:
		defer func() { <-mb.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !workspace.HasStores(w) {
		w, err = t.m.WithStores(ctx, w.Key)
		if err != nil {
			return nil, err
		}
	}
	for again := mb.drafts != nil; ; again = false {
		err = t.refresh(ctx, mb, w, how)
		if err == nil {
			mb.standing, err = t.measure(ctx, w, mb.drafts, mb.standing)
		}
		if err == nil || ctx.Err() != nil {
			return mb.standing, err
		}
		// Nothing pins a draft, so berth gc may have deleted its objects.
		mb.drafts, mb.standing = nil, nil
		if !again {
			return nil, err
		}
	}
}

// refresh makes the member's drafts those of the present.
func (t *Tracker) refresh(ctx context.Context, mb *member, w record.Workspace, how depth) error {
	rules := rulesStamp(ctx, w)
	use := func(ctx context.Context, point checkpoint.Checkpoint) error {
		mb.version = w.Version
		return mb.take(ctx, w, point, rules)
	}
	ws := t.m.Live(w.Key)
	if ws != nil {
		t.unwatch(mb)
	}
	var err error
	switch {
	case ws != nil && how == thorough:
		err = mb.peekLive(ctx, ws, use)
	case ws != nil && how == byStep && mb.drafts != nil && mb.point == ws.Checkpoints.LatestID():
	case ws != nil:
		err = patiently(ctx, ws.PeekFiles, use)
	case how == thorough:
		err = t.peekIdle(ctx, mb, w, rules, use)
	default:
		return t.takeLatest(ctx, mb, w, use)
	}
	if !fault.Is(err, fault.Busy) && !fault.Is(err, fault.Fenced) && !errors.Is(err, look.ErrNeedsSandbox) {
		return err
	}
	mb.point = ""
	return t.takeLatest(ctx, mb, w, use)
}

// peekLive asks the guest about git only if that may have been used, inside or on the host.
func (mb *member) peekLive(ctx context.Context, ws *live.Workspace, use user) error {
	stamp := stampOf(ws.Record(), git.Worktree.HostStamp)
	if stamp != "" && stamp == mb.synced && ws.Tree.Shared() && !ws.Busy() && !ws.Git.Unsynced() {
		return patiently(ctx, ws.PeekFiles, use)
	}
	mb.synced = ""
	err := patiently(ctx, ws.Peek, use)
	if err == nil && len(ws.Git.Obstacles()) == 0 {
		mb.synced = stamp
	}
	return err
}

type user func(context.Context, checkpoint.Checkpoint) error

// takeLatest uses the last checkpoint, unless the member has seen that or something newer.
func (t *Tracker) takeLatest(ctx context.Context, mb *member, w record.Workspace, use user) error {
	point, err := t.m.Archive(w.Key).Latest(ctx)
	if err != nil || mb.drafts != nil && mb.point == point.ID && mb.version == w.Version {
		return err
	}
	t.unwatch(mb)
	return use(ctx, point)
}

// patiently fails with busy if peek takes too long to come up with the present.
func patiently(
	ctx context.Context, peek func(context.Context, func(checkpoint.Checkpoint) error) error, use user,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	present, used, ended := make(chan checkpoint.Checkpoint), make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- peek(ctx, func(point checkpoint.Checkpoint) error {
			select {
			case present <- point:
				<-used
			case <-ctx.Done():
			}
			return nil
		})
	}()
	select {
	case point := <-present:
		err := use(ctx, point)
		close(used)
		<-ended //nolint:errcheck // the point was read whole
		return err
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(patience):
		return fault.New(fault.Busy, "the workspace did not answer")
	}
}

// take makes drafts of a checkpoint, unless it has those. Drafts that come out the
// same as before are kept, and with them all that was worked out from them.
func (mb *member) take(ctx context.Context, w record.Workspace, point checkpoint.Checkpoint, rules string) error {
	digest := point.Digest() + rules
	if mb.drafts != nil && rules != "" && digest == mb.digest {
		mb.point = point.ID
		return nil
	}
	snapshot, err := point.Snapshot(ctx, w.Worktrees)
	if err != nil {
		return err
	}
	works, err := snapshot.Work(ctx, git.WorkOptions{})
	if err != nil {
		return err
	}
	same := slices.EqualFunc(works, mb.drafts, func(work git.Work, d git.Draft) bool {
		return work.Tree == d.Tree && work.State.Commit == d.State.Commit && work.Worktree == d.Worktree &&
			maps.Equal(work.Omitted, d.Omitted)
	})
	if !same {
		mb.drafts, err = git.Drafts(ctx, works)
	}
	mb.point, mb.digest = point.ID, digest
	return err
}

// rulesStamp changes with the settings that say what git would add. It is empty if it proves nothing.
func rulesStamp(ctx context.Context, w record.Workspace) string {
	return stampOf(w, func(u git.Worktree) string { return u.Repo.RulesStamp(ctx) })
}

func stampOf(w record.Workspace, stamp func(git.Worktree) string) string {
	var all strings.Builder
	for _, u := range w.Worktrees {
		one := stamp(u)
		if one == "" {
			return ""
		}
		all.WriteString(one)
	}
	return all.String()
}

// asCreator is the context of a look that has no caller.
func asCreator(ctx context.Context, w record.Workspace) context.Context {
	return caller.With(ctx, caller.Caller{Env: w.Env})
}
