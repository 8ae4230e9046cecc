// Package status says how each workspace's work stands: its size, how far it is from its
// target, whether it has landed or passed validation, and what it would conflict with.
//
// It only looks. No sandbox starts, no checkpoint is made, and the objects that git's
// merge needs go to the workspace's own store. Each answer is kept until what it
// was worked out from changes, so a look at what has not changed starts no git.
package status

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/verdict"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// Tracker remembers how workspaces stood. It is safe for concurrent use.
type Tracker struct {
	m       *workspace.Manager
	targets targets
	pairs   pairs
	// watches counts the directories that are watched for idle workspaces.
	watches atomic.Int64

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	members map[store.Key]*member
}

// Open returns a tracker that looks out for conflicts until it is closed.
func Open(m *workspace.Manager) *Tracker {
	t := &Tracker{m: m, members: map[store.Key]*member{}}
	t.life, t.end = context.WithCancel(context.Background())
	t.running.Go(t.patrol)
	return t
}

// Close waits for the looks that nobody else waits for. It is idempotent.
func (t *Tracker) Close() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.running.Wait()
	t.forget(func(*member) bool { return true })
}

// Fill gives each of a tenant's workspaces that has a tree its Status, or else says why not.
func (t *Tracker) Fill(ctx context.Context, tenant string, views []api.Workspace) error {
	all, more, err := t.m.Records.Page(ctx, store.Query{Tenant: tenant, States: usable, Limit: maxPeers})
	if err != nil {
		return err
	}
	var subjects []record.Workspace
	byID := map[string]*api.Workspace{}
	for i, view := range views {
		if !slices.Contains(usable, view.State) || view.Empty {
			continue
		}
		byID[view.ID] = &views[i]
		if at := slices.IndexFunc(all, func(w record.Workspace) bool { return w.ID == view.ID }); at >= 0 {
			subjects = append(subjects, all[at])
		} else if w, err := t.m.Records.Get(ctx, store.Key{Tenant: tenant, ID: view.ID}); err == nil {
			subjects = append(subjects, w)
		} else {
			views[i].StatusError = fault.From(err).Message
		}
	}
	scopes := map[string]bool{}
	for _, w := range subjects {
		if more != "" && !scopes[w.Scope] {
			all, scopes[w.Scope] = append(all, t.neighbours(ctx, w)...), true
		}
	}
	for _, r := range t.survey(ctx, subjects, all, thorough) {
		view := byID[r.record.ID]
		if r.err == nil {
			view.Status, r.err = t.describe(ctx, r)
		}
		if r.err != nil {
			view.StatusError = fault.From(r.err).Message
		}
	}
	return ctx.Err()
}

// maxPeers bounds how many workspaces of a repository are read to look for conflicts.
const maxPeers = 200

var usable = []api.State{api.Active, api.Stopped}

// report is what a survey found out about one workspace.
type report struct {
	record record.Workspace
	member *member
	// standing is nil if there is an error.
	*standing
	err error
	// clashes has the target first.
	clashes []clash
}

// clash is a conflict, and whom it is with.
type clash struct {
	api.Conflict
	// peer is nil for the target.
	peer *report
}

// key tells a workspace from a branch, and from an earlier workspace, of its name.
func (c clash) key() string {
	if c.peer == nil {
		return "branch " + c.With
	}
	return c.peer.record.ID
}

// survey reports on the subjects, and compares them with those of the others that have
// a target in common with them. It publishes the conflicts that are new.
func (t *Tracker) survey(ctx context.Context, subjects, others []record.Workspace, how depth) []*report {
	ctx, forget := git.CacheConfig(ctx)
	defer forget()
	var reports []*report
	seen, wanted := map[string]bool{}, map[targetKey]bool{}
	for _, w := range subjects {
		reports, seen[w.ID] = append(reports, &report{record: w}), true
		for _, r := range w.Repos {
			wanted[targetOf(r)] = true
		}
	}
	for _, w := range others {
		if !seen[w.ID] && slices.ContainsFunc(w.Repos, func(r record.Repo) bool { return wanted[targetOf(r)] }) {
			reports, seen[w.ID] = append(reports, &report{record: w}), true
		}
	}
	each(reports, func(r *report) {
		r.member = t.memberOf(r.record)
		r.standing, r.err = t.standingOf(ctx, r.member, r.record, how)
	})
	known := slices.DeleteFunc(slices.Clone(reports), func(r *report) bool { return r.err != nil })
	slices.SortFunc(known, func(a, b *report) int {
		return cmp.Or(cmp.Compare(a.record.Name, b.record.Name), cmp.Compare(a.record.ID, b.record.ID))
	})
	reports = reports[:len(subjects)]
	for _, r := range reports {
		if r.err != nil {
			continue
		}
		r.clashes, r.err = t.pairs.clashesOf(ctx, r, known)
		if r.err == nil {
			t.announce(ctx, r)
		}
	}
	return reports
}

// each keeps the processors busy, although much of a look is waiting for a guest or for git.
func each(reports []*report, do func(*report)) {
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, r := range reports {
		group.Go(func() error {
			do(r)
			return nil
		})
	}
	_ = group.Wait() // nothing returns an error
}

func (t *Tracker) describe(ctx context.Context, r *report) (*api.Status, error) {
	status := r.status
	status.Conflicts = []api.Conflict{}
	for _, c := range r.clashes {
		c.Files = slices.Clone(c.Files)
		status.Conflicts = append(status.Conflicts, c.Conflict)
	}
	w := r.record
	if len(w.Contract.Validate) == 0 {
		return &status, nil
	}
	status.Validation = api.ValidationNotRun
	var trees []string
	for _, repo := range w.Repos {
		trees = append(trees, r.drafts[indexOf(r.drafts, repo)].Tree)
	}
	// Those trees do not have what is uncommitted in a submodule.
	if slices.ContainsFunc(r.drafts, func(d git.Draft) bool { return d.Worktree.Branch == "" && d.Uncommitted() }) {
		return &status, nil
	}
	v, found, err := verdict.Lookup(ctx, t.m.Store, verdict.Of(w, trees, w.Contract))
	switch {
	case err != nil:
		return nil, err
	case found && v.Passed:
		status.Validation = api.ValidationPassed
	case found:
		status.Validation = api.ValidationFailed
	}
	return &status, nil
}
