package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/store"
)

// The operations that an intent can name.
const (
	opNew    = "new"
	opFork   = "fork"
	opAdopt  = "adopt"
	opRevive = "revive"
	opRemove = "rm"
)

// Create makes a workspace, or returns the one that the same request made.
func (m *Manager) Create(ctx context.Context, tenant string, req api.CreateRequest) (record.Workspace, error) {
	ctx, forget := git.Remember(ctx)
	defer forget()
	cfg, err := m.settings.Current()
	if err != nil {
		return record.Workspace{}, err
	}
	if req, err = m.normalize(ctx, cfg, tenant, req); err != nil {
		return record.Workspace{}, err
	}
	scope, err := m.scope(ctx, tenant, req.Dir)
	if err != nil {
		return record.Workspace{}, err
	}
	return m.ensure(ctx, wanted{
		tenant: tenant, scope: scope, name: req.Name,
		differs: func(w record.Workspace) string { return difference(w, req) },
		draft:   func() (record.Workspace, error) { return m.draft(ctx, cfg, tenant, req) },
	})
}

// normalize checks a request and resolves its paths, without running git.
func (m *Manager) normalize(ctx context.Context, cfg config.Config, tenant string, req api.CreateRequest) (api.CreateRequest, error) {
	if err := record.CheckName(req.Name); err != nil {
		return req, err
	}
	if _, err := m.provider(cmp.Or(req.Provider, cfg.Provider)); err != nil {
		return req, err
	}
	if need := cfg.Sandbox.Require; need != "" && req.Sandbox != "" && req.Sandbox != need {
		return req, fault.New(fault.SandboxUnavailable, "the %s sandbox was asked for, but the operator requires %s", req.Sandbox, need).
			WithHint("unset BERTH_SANDBOX, or change sandbox.require in config.toml")
	}
	tooMany := fault.New(fault.Limit, "a workspace can span at most %d repositories; nothing was created", cfg.Limits.Repositories).
		WithHint("split the task, or raise limits.repositories in config.toml (up to %d)", config.MaxRepositories)
	if len(req.Repos) > cfg.Limits.Repositories {
		return req, tooMany
	}
	var dirs, scopes []string
	for i, dir := range append([]string{req.Dir}, req.Repos...) {
		if i > 0 && !filepath.IsAbs(dir) {
			dir = filepath.Join(req.Dir, dir)
		}
		dir, err := realPath(dir)
		if err != nil {
			return req, err
		}
		scope, err := m.scope(ctx, tenant, dir)
		if i == 0 && len(req.Repos) > 0 && fault.Is(err, fault.Invalid) {
			continue // from outside any repository, the name belongs to the first one given
		} else if err != nil {
			return req, err
		}
		if !slices.Contains(scopes, scope) {
			dirs, scopes = append(dirs, dir), append(scopes, scope)
		}
	}
	if len(dirs) > cfg.Limits.Repositories {
		return req, tooMany
	}
	req.Dir, req.Repos = dirs[0], dirs[1:]
	return req, nil
}

// difference says how a workspace is not the one that a request asks for, or
// returns "". What the request leaves open fits any workspace.
func difference(w record.Workspace, req api.CreateRequest) string {
	first := w.Repos[0]
	switch {
	case req.From != "" && req.From != w.Request.From && req.From != first.Base:
		return fmt.Sprintf("starts from %s, not %s", cmp.Or(w.Request.From, fmt.Sprintf("%.12s", first.Base)), req.From)
	case req.Branch != "" && req.Branch != first.Branch:
		return fmt.Sprintf("is on the branch %s, not %s", first.Branch, req.Branch)
	case req.Provider != "" && req.Provider != w.Provider:
		return fmt.Sprintf("runs on %s, not %s", w.Provider, req.Provider)
	case req.Sandbox != "" && w.Level != "" && req.Sandbox != w.Level:
		return fmt.Sprintf("has the %s sandbox, not %s", w.Level, req.Sandbox)
	case req.Dirty && !w.Request.Dirty:
		return "was made without your uncommitted changes"
	case len(req.Repos) > 0 && !slices.Equal(slices.Sorted(slices.Values(req.Repos)), slices.Sorted(slices.Values(w.Request.Repos))):
		return "spans other repositories"
	}
	return ""
}

// draft plans a workspace's record. It writes nothing.
func (m *Manager) draft(ctx context.Context, cfg config.Config, tenant string, req api.CreateRequest) (record.Workspace, error) {
	env := caller.Env(ctx)
	if err := cfg.Roots.AdmitTree(env, m.site().Trees()); err != nil {
		return record.Workspace{}, err
	}
	w := m.blank(tenant, req.Name, opNew)
	w.Request, w.Env = req, sandbox.Pinned(env)
	w.Provider, w.Level = cmp.Or(req.Provider, cfg.Provider), cmp.Or(req.Sandbox, cfg.Sandbox.Require)
	for _, dir := range append([]string{req.Dir}, req.Repos...) {
		source, err := m.checkout(ctx, tenant, dir)
		if err != nil {
			return w, err
		}
		if err := m.admit(ctx, cfg, source); err != nil {
			return w, err
		}
		if req.Dirty && source.Sandboxed() {
			return w, fault.New(fault.Invalid, "%s is a workspace, not your checkout", dir).
				WithHint("berth fork copies a workspace with its uncommitted work")
		}
		plan, err := source.Plan(ctx, git.PlanRequest{
			From: req.From, Branch: cmp.Or(req.Branch, defaultBranch(req.Name)), Guess: req.Branch != "",
		})
		if err != nil {
			return w, err
		}
		if plan.Exists {
			w.Notes = append(w.Notes, fmt.Sprintf("the branch %s exists already, so the workspace goes on from its last commit", plan.Branch))
		}
		if plan.Remote != "" {
			w.Notes = append(w.Notes, fmt.Sprintf("the branch %s starts from %s", plan.Branch, plan.Remote))
		}
		w.Repos = append(w.Repos, record.Repo{
			Repo: api.Repo{
				ID: repoID(source, w.Repos), Root: cmp.Or(source.Root, source.CommonDir),
				Branch: plan.Branch, Base: plan.Base, Head: plan.Base, Target: plan.Target,
			},
			Git: source, NewBranch: !plan.Exists && plan.Remote == "", Fingerprint: plan.Fingerprint,
		})
	}
	w.Scope = w.Repos[0].Git.CommonDir
	place(&w, m.newTree(w.Name))
	err := m.pin(ctx, &w)
	return w, err
}

func defaultBranch(name string) string { return "berth/" + name }

func (m *Manager) blank(tenant, name, op string) record.Workspace {
	return record.Workspace{
		Record:  store.Record{Key: store.Key{Tenant: tenant, ID: statedir.NewID()}, Name: name, State: api.Provisioning, Owned: true},
		Details: record.Details{Intent: record.Intent{Op: op, Step: stepCheckout}},
	}
}

// checkout returns the checkout that contains a directory.
func (m *Manager) checkout(ctx context.Context, tenant, dir string) (git.Repo, error) {
	if id := m.state.WorkspaceAt(dir); id != "" {
		if w, err := m.Get(ctx, store.Key{Tenant: tenant, ID: id}); err == nil && len(w.Worktrees) > 0 {
			i := slices.IndexFunc(w.Worktrees, func(u git.Worktree) bool { return sandbox.Within(u.Tree, dir) })
			return w.Worktrees[max(i, 0)].AsRepo(), nil
		}
	}
	return git.Discover(ctx, dir)
}

// admit checks a repository against the operator's roots, and that the trees
// would not lie inside it, where its tools would find them and they it.
func (m *Manager) admit(ctx context.Context, cfg config.Config, source git.Repo) error {
	// A home directory that is a checkout of dotfiles leaves no other place.
	home, _ := filepath.EvalSymlinks(caller.Env(ctx).Get("HOME"))
	root, site := cmp.Or(source.Root, source.CommonDir), string(m.site())
	if root != home && sandbox.Within(root, site) {
		return fault.New(fault.Invalid, "berth's directory %s is inside the repository, and so would the workspace be", site).
			WithHint("set BERTH_HOME to a directory outside the repository")
	}
	return cfg.Roots.AdmitRepository(caller.Env(ctx), source.CommonDir)
}

// repoID names a repository after its directory, unlike any of the others.
func repoID(source git.Repo, others []record.Repo) string {
	dir := source.CommonDir
	if strings.HasPrefix(filepath.Base(dir), ".") {
		dir = filepath.Dir(dir)
	}
	name := record.NameFrom(strings.TrimSuffix(filepath.Base(dir), ".git"), "repo")
	id := name
	for n := 2; slices.ContainsFunc(others, func(r record.Repo) bool { return strings.EqualFold(r.ID, id) }); n++ {
		id = fmt.Sprintf("%s-%d", name, n)
	}
	return id
}

// place lays a workspace's trees out in a directory that is still to be made.
func place(w *record.Workspace, dir record.Dir) {
	w.Dir, w.Root, w.Worktrees = dir, dir.Work(), nil
	for i := range w.Repos {
		r := &w.Repos[i]
		r.Path, r.Rel, r.State = filepath.Join(dir.Work(), r.ID), r.ID, api.RepoUnknown
		if len(w.Repos) == 1 {
			w.Root, r.Rel = r.Path, "."
		}
	}
}

// wanted describes a workspace that should exist under a name.
type wanted struct {
	tenant, scope, name string
	// differs says how the one that has the name is another, or returns "".
	differs func(record.Workspace) string
	// draft plans a new one.
	draft func() (record.Workspace, error)
}

// ensure is the part of new, fork and adopt that makes them safe to repeat and
// to race. Whoever's record is stored first builds; the others wait for their
// turn and find the job done.
func (m *Manager) ensure(ctx context.Context, want wanted) (record.Workspace, error) {
	for {
		w, err := m.named(ctx, want)
		var s *slot
		switch {
		case fault.Is(err, fault.NotFound):
			s, err = m.begin(ctx, want)
		case err != nil:
			return w, err
		case want.differs(w) != "" && w.Intent.Op != opRemove:
			return w, fault.New(fault.Exists, "the workspace %s exists already, and %s; nothing was changed", w.Name, want.differs(w)).
				WithHint("choose another name, or put it away first: berth rm %s", w.Name)
		case w.State == api.Active || w.State == api.Stopped:
			if w, err = m.prove(ctx, w); err == nil {
				m.refill(ctx, w)
			}
			return w, err
		default:
			if s, err = m.hold(ctx, w.Key); fault.Is(err, fault.NotFound) {
				continue // the attempt that we waited for failed
			}
		}
		if err != nil {
			return w, err
		}
		if s != nil {
			err = m.finish(ctx, s)
			m.leave(s)
			if err != nil {
				return w, err
			}
		}
	}
}

func (m *Manager) named(ctx context.Context, want wanted) (record.Workspace, error) {
	w, err := decoded(m.store.Find(ctx, want.tenant, want.scope, want.name))
	if err == nil && w.State == api.Closed {
		err = fault.New(fault.NotFound, "%s has been removed", want.name)
	}
	return w, err
}

// begin stores a new record and returns its slot, or nil when somebody else
// took the name meanwhile.
func (m *Manager) begin(ctx context.Context, want wanted) (*slot, error) {
	w, err := want.draft()
	if err != nil {
		// The winner of a race may be why the plan failed: it has the branch.
		if _, taken := m.named(ctx, want); taken == nil {
			return nil, nil
		}
		return nil, err
	}
	if w.Scope != want.scope {
		return nil, fault.New(fault.Mismatched, "the repository is %s to git but %s by its files", w.Scope, want.scope).
			WithHint("run git worktree repair in the checkout")
	}
	s, err := m.enter(ctx, w.Key)
	if err != nil {
		return nil, err
	}
	settle := m.claim(ctx, s, &w)
	s.lease, err = m.holder.Create(ctx, w, s.terms())
	if settle(err); err != nil {
		m.leave(s)
		if fault.Is(err, fault.Exists) {
			return nil, nil
		}
		return nil, err
	}
	crashpoint.Reach(w.Intent.Op + ".recorded")
	return s, nil
}

// finish settles a creation or a removal that is recorded as under way.
func (m *Manager) finish(ctx context.Context, s *slot) error {
	switch s.lease.Record().State {
	case api.Provisioning:
		return m.build(ctx, s)
	case api.Cleaning, api.Unknown:
		return m.reconcile(ctx, s)
	default:
		return nil
	}
}
