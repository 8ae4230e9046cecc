package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// followMove brings a repository's workspaces along if it has been moved to a
// common directory. It looks once for each directory that it sees there.
func (m *Manager) followMove(ctx context.Context, tenant, commonDir string) {
	type place struct{ tenant, commonDir string }
	info, err := os.Stat(commonDir)
	if err != nil {
		return
	}
	if seen, ok := m.inPlace.Load(place{tenant, commonDir}); ok && os.SameFile(seen.(os.FileInfo), info) {
		return
	}
	strays, err := m.strays(ctx, tenant, commonDir)
	settled := err == nil
	for from, keys := range strays {
		there, err := git.TracesIn(ctx, from)
		// A copy is no move, for as long as the original has the workspaces.
		if err != nil || slices.ContainsFunc(keys, func(key store.Key) bool { return m.idsOf(there)[key.ID] }) {
			settled = false
			continue
		}
		m.inPlace.Delete(place{tenant, from})
		others, err := m.move(ctx, tenant, from, commonDir, keys)
		if err != nil {
			settled = false
			caller.Note(ctx, "the repository has moved from %s, and not all of its workspaces could follow: %v",
				from, err)
			continue
		}
		for _, other := range others {
			m.followMove(ctx, tenant, other)
		}
	}
	if settled {
		m.inPlace.Store(place{tenant, commonDir}, info)
	}
}

func (m *Manager) idsOf(traces git.Traces) map[string]bool {
	for _, tree := range traces.Trees {
		if id := m.State.WorkspaceAt(tree); id != "" {
			traces.IDs[id] = true
		}
	}
	return traces.IDs
}

// strays returns the workspaces that a repository has traces of, but whose records
// have it elsewhere, by that other place.
func (m *Manager) strays(ctx context.Context, tenant, commonDir string) (map[string][]store.Key, error) {
	traces, err := git.TracesIn(ctx, commonDir)
	if err != nil {
		return nil, err
	}
	strays := map[string][]store.Key{}
	for id := range m.idsOf(traces) {
		w, err := m.Records.Get(ctx, store.Key{Tenant: tenant, ID: id})
		if fault.Is(err, fault.NotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(w.Worktrees, func(u git.Worktree) bool { return u.Repo.CommonDir == commonDir }) {
			continue
		}
		if from := formerPlace(ctx, w, commonDir); from != "" {
			strays[from] = append(strays[from], w.Key)
		}
	}
	return strays, nil
}

// formerPlace tells which of a workspace's repositories is the one at a common
// directory, by the commit that it started from. It returns "" unless just one is.
func formerPlace(ctx context.Context, w record.Workspace, commonDir string) string {
	repos := slices.Clone(w.Repos)
	if len(repos) > 1 {
		repos = slices.DeleteFunc(repos, func(r record.Repo) bool { return !w.WorktreeOf(r).BeganIn(ctx, commonDir) })
	}
	if len(repos) != 1 {
		return ""
	}
	return repos[0].Git.CommonDir
}

// move moves some workspaces, and every other that has its name in the repository.
// It returns where their other repositories are if those have moved alike.
func (m *Manager) move(ctx context.Context, tenant, from, to string, keys []store.Key) (others []string, err error) {
	if _, err := os.Stat(from); err != nil {
		// No other repository has taken the place, so all that is recorded for it is this one's.
		named, err := m.Records.All(ctx, store.Query{Tenant: tenant, Scope: from})
		if err != nil {
			return nil, err
		}
		for _, w := range named {
			if !slices.Contains(keys, w.Key) {
				keys = append([]store.Key{w.Key}, keys...) // those with traces go last, for a repeat to find
			}
		}
	}
	for _, kind := range []string{trust.Kind, inferredKind} {
		err = m.renameItem(ctx, tenant, kind, from, to)
		if err != nil {
			return nil, err
		}
	}
	var errs []error
	beside := map[string]bool{}
	for _, key := range keys {
		w, err := m.moveOne(ctx, key, git.MoveOf(from, to))
		errs = append(errs, err)
		for _, r := range w.Repos {
			if other := r.Git.CommonDir; other != to {
				commonMove(from, to).Apply(&other)
				beside[other] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(beside)), errors.Join(errs...)
}

// renameItem renames one of a tenant's items, if there is one.
func (m *Manager) renameItem(ctx context.Context, tenant, kind, from, to string) error {
	owner := store.Key{Tenant: tenant}
	item, err := m.Store.Item(ctx, owner, kind, from)
	if fault.Is(err, fault.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = m.Store.Apply(ctx, store.Batch{Owner: owner, Changes: []store.Change{
		{Item: store.Item{Kind: kind, Name: to, Value: item.Value}},
		{Item: store.Item{Kind: kind, Name: from}, Delete: true},
	}})
	return err
}

// commonMove returns the highest directory whose move would explain a path's.
func commonMove(from, to string) git.Move {
	for filepath.Base(from) == filepath.Base(to) && strings.Count(from, "/") > 1 && strings.Count(to, "/") > 1 {
		from, to = filepath.Dir(from), filepath.Dir(to)
	}
	return git.Move{From: from, To: to}
}

func (m *Manager) moveOne(ctx context.Context, key store.Key, move git.Move) (record.Workspace, error) {
	s, err := m.EnterWith(ctx, key, m.Settings.LastValid())
	if err != nil {
		return record.Workspace{}, err
	}
	defer s.Leave()
	if s.Lease == nil { // Hold would first open its git objects, at the old place
		s.Lease, err = m.Holder.Acquire(ctx, key, s.Terms())
		if err != nil {
			return record.Workspace{}, err
		}
	}
	old := s.Lease.Record()
	if ws := s.Live(); ws != nil && ws.Busy() {
		caller.Note(ctx, "stopping the processes of %s, because its repository has moved", old.Name)
	}
	// Closing will complain that it cannot reach the old place. That matters only if
	// the sandbox stays up for it, as one does that alone has the files.
	err = s.Restart(caller.WithProgress(ctx, nil), "the move")
	if s.Live() != nil {
		return record.Workspace{}, fmt.Errorf(
			"%s has unsaved work; move the repository back, stop it, and move it again: %w",
			old.Name, err)
	}
	for _, u := range old.Worktrees {
		if err := move.Relink(u); err != nil {
			return record.Workspace{}, err
		}
	}
	err = s.Lease.Update(ctx, func(w *record.Workspace) { applyMove(w, move) }, api.Event{Type: "workspace.moved"})
	if err != nil {
		return record.Workspace{}, fmt.Errorf("%s, whose id is %s: %w", old.Name, old.ID, err)
	}
	now := s.Lease.Record()
	if now.Scope != old.Scope && now.State != api.Closed {
		s.Warn("move its link", errors.Join(m.State.Unlink(old), m.State.Link(now)))
	}
	return now, nil
}

func applyMove(w *record.Workspace, move git.Move) {
	move.Apply(&w.Scope, &w.Root, &w.Request.Dir)
	for i, entry := range w.Env {
		if path, isPath := strings.CutPrefix(entry, "PATH="); isPath {
			dirs := filepath.SplitList(path)
			for j := range dirs {
				move.Apply(&dirs[j])
			}
			w.Env[i] = "PATH=" + strings.Join(dirs, ":")
		}
	}
	for i := range w.Request.Repos {
		move.Apply(&w.Request.Repos[i])
	}
	for i := range w.Request.Starts {
		move.Apply(&w.Request.Starts[i].Repo)
	}
	for i := range w.Repos {
		r := &w.Repos[i]
		move.Apply(&r.Root, &r.Path)
		move.Repo(&r.Git)
	}
	for _, worktrees := range [][]git.Worktree{w.Worktrees, w.Intent.Like} {
		for i := range worktrees {
			move.Worktree(&worktrees[i])
		}
	}
}
