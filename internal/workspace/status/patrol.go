package status

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

const (
	// A patrol rests for at least interval, and so long that it takes a twentieth of the time.
	interval   = 2 * time.Second
	restFactor = 19
	// pollEach is how long, for each live workspace of a repository, their files go
	// unread while no step is taken and no target moves.
	pollEach = 500 * time.Millisecond
	// keepFor is how long a workspace that nobody looks at is remembered.
	keepFor = 30 * time.Minute
)

// beat is one tenant's use of a repository.
type beat struct{ tenant, scope string }

// visit is the last time that a patrol looked at a beat.
type visit struct {
	time          time.Time
	circumstances string
}

// patrol finds the conflicts that appear while nobody looks, as when the user commits
// or an agent edits with tools of its own. It does nothing while no workspace is live.
func (t *Tracker) patrol() {
	var visits map[beat]visit
	for rest := interval; ; {
		select {
		case <-t.life.Done():
			return
		case <-time.After(rest):
		}
		began := time.Now()
		visits = t.round(visits)
		t.forget(func(mb *member) bool { return time.Since(mb.used) > keepFor })
		rest = max(interval, restFactor*time.Since(began))
	}
}

func (t *Tracker) round(earlier map[beat]visit) map[beat]visit {
	visits, first := map[beat]visit{}, map[beat]record.Workspace{}
	for _, ws := range t.m.AllLive() {
		w := ws.Record()
		b := beat{w.Tenant, w.Scope}
		if chosen, ok := first[b]; w.State == api.Active && !w.Scratch && !w.Empty() && (!ok || w.ID < chosen.ID) {
			first[b] = w
		}
	}
	for b, w := range first {
		ctx, last := asCreator(t.life, w), earlier[b]
		circumstances, peers := t.circumstances(ctx, w)
		if circumstances == last.circumstances && time.Since(last.time) < time.Duration(peers)*pollEach {
			visits[b] = last
			continue
		}
		visits[b] = visit{time.Now(), circumstances}
		if group := t.neighbours(ctx, w); t.mayConflict(ctx, w, group) {
			t.survey(ctx, group, nil, byFiles)
		}
	}
	return visits
}

// circumstances change with a workspace's targets, and with each step of the live
// workspaces that share a repository with it. It also counts those.
func (t *Tracker) circumstances(ctx context.Context, w record.Workspace) (_ string, peers int) {
	var facts []string
	for _, ws := range t.m.AllLive() {
		if other := ws.Record(); !other.Scratch && shareRepository(w, other) {
			facts = append(facts, other.ID+" "+ws.Checkpoints.LatestID())
		}
	}
	slices.Sort(facts)
	peers = len(facts)
	for _, r := range w.Repos {
		target, _ := t.targets.read(ctx, r) // a look reports the failure
		facts = append(facts, target.Commit)
	}
	return strings.Join(facts, "\n"), peers
}

// neighbours returns a workspace and those that share a repository with it. What
// cannot be read now is left for the next time.
func (t *Tracker) neighbours(ctx context.Context, w record.Workspace) (group []record.Workspace) {
	seen := map[string]bool{}
	add := func(other record.Workspace) {
		if !seen[other.ID] && !other.Scratch && slices.Contains(usable, other.State) && shareRepository(w, other) {
			group, seen[other.ID] = append(group, other), true
		}
	}
	add(w)
	for _, ws := range t.m.AllLive() {
		add(ws.Record())
	}
	for _, r := range w.Repos {
		q := store.Query{Tenant: w.Tenant, Scope: r.Git.CommonDir, States: usable, Limit: maxPeers}
		page, _, _ := t.m.Records.Page(ctx, q)
		for _, other := range page {
			add(other)
		}
	}
	// Those that were made in another repository are known from earlier looks.
	var keys []store.Key
	t.mu.Lock()
	for key, mb := range t.members {
		if key.Tenant == w.Tenant && !seen[key.ID] && mb.several {
			keys = append(keys, key)
		}
	}
	t.mu.Unlock()
	for _, key := range keys {
		if other, err := t.m.Records.Get(ctx, key); err == nil {
			add(other)
		}
	}
	return group
}

// mayConflict is false for a workspace that has no conflict to find or to forget: it
// is alone, and is known to have all of its targets' commits.
func (t *Tracker) mayConflict(ctx context.Context, w record.Workspace, group []record.Workspace) bool {
	mb := t.memberOf(w)
	mb.mu.Lock()
	last := mb.last
	mb.mu.Unlock()
	if len(group) > 1 || last != nil && len(last.clashes) > 0 {
		return true
	}
	for i, r := range w.Repos {
		target, _ := t.targets.read(ctx, r) // a look reports the failure
		if slices.Contains([]string{"", r.Base, r.Head}, target.Commit) {
			continue
		}
		if last == nil || last.status.Behind > 0 || last.targets[i] != target || last.record.Repos[i].Head != r.Head {
			return true
		}
	}
	return false
}

func shareRepository(a, b record.Workspace) bool {
	return a.Tenant == b.Tenant && slices.ContainsFunc(a.Repos, func(ours record.Repo) bool {
		return slices.ContainsFunc(b.Repos, func(r record.Repo) bool { return r.Git.CommonDir == ours.Git.CommonDir })
	})
}
