package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// inUse lists the states in which a workspace has its name.
func inUse() []api.State {
	return []api.State{api.Provisioning, api.Active, api.Stopped, api.Cleaning, api.Unknown}
}

// Get reads a record.
func (m *Manager) Get(ctx context.Context, key store.Key) (record.Workspace, error) {
	return decoded(m.store.Get(ctx, key))
}

// Locate is [Manager.Get] for a caller that needs only a name and a place, which
// a live owner has at hand.
func (m *Manager) Locate(ctx context.Context, key store.Key) (record.Workspace, error) {
	if o := m.live(key); o != nil {
		return o.Record(), nil
	}
	return m.Get(ctx, key)
}

func decoded(r store.Record, err error) (record.Workspace, error) {
	if err != nil {
		return record.Workspace{}, err
	}
	return record.Decode(r)
}

// Find resolves a name, or an id, from a directory. With no name it returns the
// workspace that contains the directory.
func (m *Manager) Find(ctx context.Context, tenant, dir, name string) (record.Workspace, error) {
	dir, err := realPath(dir)
	if err != nil {
		return record.Workspace{}, err
	}
	if name == "" {
		return m.containing(ctx, tenant, dir)
	}
	if err := record.CheckName(name); err != nil {
		return record.Workspace{}, err
	}
	scope, err := m.scope(ctx, tenant, dir)
	if err == nil {
		var w record.Workspace
		if w, err = decoded(m.store.Find(ctx, tenant, scope, name)); !fault.Is(err, fault.NotFound) {
			return w, err
		}
		err = m.noSuchName(ctx, tenant, scope, name)
	}
	// An id works from anywhere, which is the way to a workspace whose
	// repository has been moved or deleted.
	if w, idErr := m.Get(ctx, store.Key{Tenant: tenant, ID: name}); idErr == nil {
		return w, nil
	}
	return record.Workspace{}, m.pointToStranded(ctx, tenant, name, err)
}

// pointToStranded gives a failed search the id of a workspace of that name whose
// repository is no longer where it was.
func (m *Manager) pointToStranded(ctx context.Context, tenant, name string, failure error) error {
	records, _, _ := m.store.List(ctx, store.Query{Tenant: tenant, States: inUse(), Limit: maxPage})
	for _, r := range records {
		if r.Name != name {
			continue
		}
		if _, err := os.Stat(r.Scope); errors.Is(err, fs.ErrNotExist) {
			return fault.From(failure).WithHint("there is a %s whose repository is gone from %s\nmove it back, or give the id %s in place of the name", name, r.Scope, r.ID)
		}
	}
	return failure
}

func (m *Manager) noSuchName(ctx context.Context, tenant, scope, name string) error {
	err := fault.New(fault.NotFound, "this repository has no workspace %s", name)
	others, _, _ := m.store.List(ctx, store.Query{Tenant: tenant, Scope: scope, States: inUse(), Limit: 10})
	if len(others) == 0 {
		return err.WithHint("make it: berth new %s", name)
	}
	var names []string
	for _, r := range others {
		names = append(names, r.Name)
	}
	return err.WithHint("it has: %s\nor make it: berth new %s", strings.Join(names, ", "), name)
}

// scope returns the repository that names belong to in a directory. Inside a
// workspace the record answers, because a sandbox can write the tree.
func (m *Manager) scope(ctx context.Context, tenant, dir string) (string, error) {
	if id := m.state.WorkspaceAt(dir); id != "" {
		if r, err := m.store.Get(ctx, store.Key{Tenant: tenant, ID: id}); !fault.Is(err, fault.NotFound) {
			return r.Scope, err
		}
	}
	return git.CommonDir(ctx, dir)
}

func (m *Manager) containing(ctx context.Context, tenant, dir string) (record.Workspace, error) {
	if id := m.state.WorkspaceAt(dir); id != "" {
		return m.Get(ctx, store.Key{Tenant: tenant, ID: id})
	}
	if scope, err := git.CommonDir(ctx, dir); err == nil {
		all, err := m.all(ctx, store.Query{Tenant: tenant, Scope: scope, States: inUse()})
		if err != nil {
			return record.Workspace{}, err
		}
		if i := slices.IndexFunc(all, func(w record.Workspace) bool { return !w.Owned && sandbox.Within(w.Root, dir) }); i >= 0 {
			return all[i], nil
		}
	}
	return record.Workspace{}, fault.New(fault.Invalid, "no workspace was named, and %s is not inside one", dir).
		WithHint("give its name; berth ls lists them")
}

// all reads every page of a query.
func (m *Manager) all(ctx context.Context, q store.Query) ([]record.Workspace, error) {
	var all []record.Workspace
	for q.Limit = maxPage; ; {
		page, next, err := m.page(ctx, q)
		if all = append(all, page...); err != nil || next == "" {
			return all, err
		}
		q.Cursor = next
	}
}

func (m *Manager) page(ctx context.Context, q store.Query) ([]record.Workspace, string, error) {
	records, next, err := m.store.List(ctx, q)
	page := make([]record.Workspace, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		page[i], err = record.Decode(records[i])
	}
	return page, next, err
}

// List returns a page of workspaces.
func (m *Manager) List(ctx context.Context, tenant string, req api.ListRequest) (api.WorkspaceList, error) {
	list := api.WorkspaceList{Workspaces: []api.Workspace{}}
	q := store.Query{Tenant: tenant, Cursor: req.Cursor, Limit: cmp.Or(req.Limit, defaultPage)}
	if q.Limit < 0 || q.Limit > maxPage {
		return list, fault.New(fault.Invalid, "a page cannot have %d workspaces", req.Limit).
			WithHint("ask for 1 to %d, and follow next_cursor for more", maxPage)
	}
	if !req.Closed {
		q.States = inUse()
	}
	if req.Dir != "" {
		dir, err := realPath(req.Dir)
		if err == nil {
			q.Scope, err = m.scope(ctx, tenant, dir)
		}
		if err != nil {
			return list, err
		}
	}
	page, next, err := m.page(ctx, q)
	if err != nil {
		return list, err
	}
	for _, w := range page {
		list.Workspaces = append(list.Workspaces, m.view(w))
	}
	list.NextCursor = next
	return list, nil
}

// Describe returns a workspace as callers see it.
func (m *Manager) Describe(ctx context.Context, key store.Key) (api.Workspace, error) {
	w, err := m.Get(ctx, key)
	if err != nil {
		return api.Workspace{}, err
	}
	return m.view(w), nil
}

// view adds to a record what only this process knows.
func (m *Manager) view(w record.Workspace) api.Workspace {
	view := w.View()
	if o := m.live(w.Key); o != nil {
		view.Live, view.Services = true, o.Services()
	}
	return view
}

// Attach adds artifact references to a record, replacing those of the same name.
func (m *Manager) Attach(ctx context.Context, key store.Key, artifacts []api.Artifact) error {
	artifacts = slices.Clone(artifacts)
	for i, a := range artifacts {
		if a.Name == "" || a.URI == "" || strings.HasPrefix(strings.ToLower(a.URI), "data:") {
			return fault.New(fault.Invalid, "the artifact %q needs a name, and a URI that refers to its content without holding it", a.Name).
				WithHint("store the content elsewhere and attach its address")
		}
		artifacts[i].URI = record.WithoutCredentials(a.URI)
		if artifacts[i].URI != a.URI {
			caller.Note(ctx, "the URI of %q is recorded without its credentials, because every reader can see it", a.Name)
		}
	}
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	return s.lease.Update(ctx, func(w *record.Workspace) {
		for _, a := range artifacts {
			w.Artifacts = append(slices.DeleteFunc(w.Artifacts, func(old api.Artifact) bool { return old.Name == a.Name }), a)
		}
	}, api.Event{Type: "workspace.attached"})
}
