package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/store"
)

// Records reads the stored workspaces. It needs no lease and no valid settings.
type Records struct {
	store store.Store
	state statedir.Dir
	// found is told of each repository in which a name is looked up.
	found func(ctx context.Context, tenant, commonDir string)
}

// MaxPage is the most records that are read at once.
const MaxPage = 1000

// InUse lists the states in which a workspace has its name.
func InUse() []api.State {
	return []api.State{api.Provisioning, api.Active, api.Stopped, api.Cleaning, api.Unknown}
}

// Get reads a record.
func (rs Records) Get(ctx context.Context, key store.Key) (record.Workspace, error) {
	return decoded(rs.store.Get(ctx, key))
}

// Locate is [Records.Get] for a caller that needs only a name and a path, which
// a live workspace has at hand.
func (m *Manager) Locate(ctx context.Context, key store.Key) (record.Workspace, error) {
	if ws := m.Live(key); ws != nil {
		return ws.Record(), nil
	}
	return m.Records.Get(ctx, key)
}

// NeedRepository is [record.Workspace.NeedRepository] by key.
func (m *Manager) NeedRepository(ctx context.Context, key store.Key, what string) error {
	w, err := m.Locate(ctx, key)
	if err != nil {
		return err
	}
	return w.NeedRepository(what)
}

// Named returns a repository's workspace of a name: the one in use, else the one
// removed last.
func (rs Records) Named(ctx context.Context, tenant, scope, name string) (record.Workspace, error) {
	w, err := decoded(rs.store.Find(ctx, tenant, scope, name))
	if w.Scratch {
		return record.Workspace{}, fault.New(fault.NotFound, "%s is no workspace", name)
	}
	return w, err
}

func decoded(r store.Record, err error) (record.Workspace, error) {
	if err != nil {
		return record.Workspace{}, err
	}
	return record.Decode(r)
}

// Find resolves a name, or an id, from a directory or a git URL. With no name it returns
// the workspace that contains the directory. A name that the repository there has never
// had may be that of a workspace with no checkout.
func (rs Records) Find(ctx context.Context, tenant, dir, name string) (record.Workspace, error) {
	dir, err := rs.Dir(tenant, dir)
	if err != nil {
		return record.Workspace{}, err
	}
	if name == "" {
		return rs.Containing(ctx, tenant, dir)
	}
	if err := record.CheckName(name); err != nil {
		return record.Workspace{}, err
	}
	scope, err := rs.Scope(ctx, tenant, dir)
	if err == nil {
		var w record.Workspace
		w, err = rs.Named(ctx, tenant, scope, name)
		if !fault.Is(err, fault.NotFound) {
			return w, err
		}
		err = rs.noSuchName(ctx, tenant, scope, name)
	}
	if w, looseErr := rs.withoutCheckout(ctx, tenant, name); !fault.Is(looseErr, fault.NotFound) {
		return w, looseErr
	}
	// An id works from anywhere, which is the way to a workspace whose
	// repository has been moved or deleted.
	if w, idErr := rs.Get(ctx, store.Key{Tenant: tenant, ID: name}); idErr == nil && !w.Scratch {
		return w, nil
	}
	return record.Workspace{}, rs.pointToStranded(ctx, tenant, name, err)
}

// pointToStranded gives a failed search the id of a workspace of that name whose
// repository is no longer where it was.
func (rs Records) pointToStranded(ctx context.Context, tenant, name string, failure error) error {
	records, _, _ := rs.store.List(ctx, store.Query{Tenant: tenant, States: InUse(), Limit: MaxPage})
	for _, r := range records {
		if r.Name != name {
			continue
		}
		if _, err := os.Stat(r.Scope); errors.Is(err, fs.ErrNotExist) {
			return fault.From(failure).
				WithHint("there is a %s whose repository is gone from %s\n"+
					"run berth in its new place, or give the id %s in place of the name", name, r.Scope, r.ID)
		}
	}
	return failure
}

func (rs Records) noSuchName(ctx context.Context, tenant, scope, name string) error {
	err := fault.New(fault.NotFound, "this repository has no workspace %s", name)
	others, _, _ := rs.Page(ctx, store.Query{Tenant: tenant, Scope: scope, States: InUse(), Limit: 10})
	if len(others) == 0 {
		return err.WithHint("make it: berth new %s", name)
	}
	var names []string
	for _, r := range others {
		names = append(names, r.Name)
	}
	return err.WithHint("it has: %s\nor make it: berth new %s", strings.Join(names, ", "), name)
}

// Scope returns the repository that names belong to in a directory. Inside a
// workspace the record answers, because a sandbox can write the tree.
func (rs Records) Scope(ctx context.Context, tenant, dir string) (string, error) {
	if id := rs.state.WorkspaceAt(dir); id != "" {
		if r, err := rs.store.Get(ctx, store.Key{Tenant: tenant, ID: id}); !fault.Is(err, fault.NotFound) {
			return r.Scope, err
		}
	}
	scope, err := git.CommonDir(ctx, dir)
	if err == nil {
		rs.found(ctx, tenant, scope)
	}
	return scope, err
}

// Containing returns the workspace that a directory lies in.
func (rs Records) Containing(ctx context.Context, tenant, dir string) (record.Workspace, error) {
	if id := rs.state.WorkspaceAt(dir); id != "" {
		return rs.Get(ctx, store.Key{Tenant: tenant, ID: id})
	}
	if scope, err := rs.Scope(ctx, tenant, dir); err == nil {
		all, err := rs.All(ctx, store.Query{Tenant: tenant, Scope: scope, States: InUse()})
		if err != nil {
			return record.Workspace{}, err
		}
		for _, w := range all {
			if !w.Owned && subpath.Within(w.Root, dir) {
				return w, nil
			}
		}
	}
	return record.Workspace{}, fault.New(fault.Invalid, "no workspace was named, and %s is not inside one", dir).
		WithHint("give its name; berth ls lists them")
}

// All reads every page of a query.
func (rs Records) All(ctx context.Context, q store.Query) ([]record.Workspace, error) {
	return rs.all(ctx, q, false)
}

func (rs Records) all(ctx context.Context, q store.Query, scratch bool) ([]record.Workspace, error) {
	var all []record.Workspace
	for q.Limit = MaxPage; ; {
		page, next, err := rs.page(ctx, q, scratch)
		all = append(all, page...)
		if err != nil || next == "" {
			return all, err
		}
		q.Cursor = next
	}
}

// Scratch reads the scratch sandboxes that a query selects, which [Records.Page] leaves out.
func (rs Records) Scratch(ctx context.Context, q store.Query) ([]record.Workspace, error) {
	return rs.all(ctx, q, true)
}

// Page reads one page of a query, and returns the cursor of the next.
func (rs Records) Page(ctx context.Context, q store.Query) ([]record.Workspace, string, error) {
	return rs.page(ctx, q, false)
}

func (rs Records) page(ctx context.Context, q store.Query, scratch bool) ([]record.Workspace, string, error) {
	records, next, err := rs.store.List(ctx, q)
	page := make([]record.Workspace, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		page[i], err = record.Decode(records[i])
	}
	// A store that was written before there were labels would select too much.
	unwanted := func(w record.Workspace) bool { return w.Scratch != scratch || !w.HasLabels(q.Labels) }
	return slices.DeleteFunc(page, unwanted), next, err
}

// RealPath resolves a directory that the caller named.
func RealPath(dir string) (string, error) {
	path, err := filepath.Abs(dir)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err == nil {
		return path, nil
	}
	problem := fault.New(fault.Invalid, "the directory %s cannot be used: %w", dir, err)
	if errors.Is(err, fs.ErrNotExist) {
		problem = fault.New(fault.Invalid, "the directory %s does not exist", dir)
	}
	return "", problem.WithHint("name a directory in a git repository")
}

// Checkout returns the checkout that contains a directory.
func (rs Records) Checkout(ctx context.Context, tenant, dir string) (git.Repo, error) {
	if id := rs.state.WorkspaceAt(dir); id != "" {
		w, err := rs.Get(ctx, store.Key{Tenant: tenant, ID: id})
		if err == nil && w.Empty() { // a repository there is a sandbox's, and git on the host must not trust it
			return git.Repo{}, fault.New(fault.Invalid, "%s is in %s, which has no repository", dir, w.Name).
				WithHint("run berth in a repository of yours, or name one with -C DIR")
		}
		if err == nil && len(w.Worktrees) > 0 {
			i := slices.IndexFunc(w.Worktrees, func(u git.Worktree) bool { return subpath.Within(u.Tree, dir) })
			return w.Worktrees[max(i, 0)].AsRepo(), nil
		}
	}
	return git.Discover(ctx, dir)
}
