// Package create makes workspaces: new, fork, adopt, revive and warm. It plans
// a record, stores it, and has package provision make it true.
package create

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/subpath"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// New makes a workspace, or returns the one that the same request made.
func New(ctx context.Context, m *workspace.Manager, tenant string, req api.CreateRequest) (record.Workspace, error) {
	ctx, forget := git.CacheConfig(ctx)
	defer forget()
	cfg, err := m.Settings.Current()
	if err != nil {
		return record.Workspace{}, err
	}
	if err := check(m, cfg, req); err != nil {
		return record.Workspace{}, err
	}
	req, err = normalizeChoices(ctx, m, req)
	if err != nil {
		return record.Workspace{}, err
	}
	granted := req
	if caller.Bounded(ctx) {
		granted, err = cfg.AdmitTask(req)
		if err != nil {
			return record.Workspace{}, err
		}
	}
	req, scope, err := locate(ctx, m, cfg, tenant, req)
	if err != nil {
		return record.Workspace{}, err
	}
	return ensure(ctx, m, wanted{
		tenant: tenant, scope: scope, name: req.Name,
		differs: func(w record.Workspace) string { return cmp.Or(difference(w, req), choiceDifference(w, req)) },
		draft: func() (record.Workspace, error) {
			if err := admitFetch(ctx, m, cfg, tenant, scope, granted); err != nil {
				return record.Workspace{}, err
			}
			w, err := draft(ctx, m, cfg, tenant, req)
			choose(ctx, &w, granted)
			return w, err
		},
	})
}

// check refuses a name, a provider or a sandbox that cannot be had.
func check(m *workspace.Manager, cfg config.Config, req api.CreateRequest) error {
	if err := record.CheckName(req.Name); err != nil {
		return err
	}
	p, err := m.Provider(cmp.Or(req.Provider, cfg.Provider))
	if err != nil {
		return err
	}
	if req.Image != "" && !p.Capabilities().Images {
		return fault.New(fault.Unsupported, "the %s provider does not run images; nothing was created", p.Kind()).
			WithHint("add --provider docker or --provider kubernetes")
	}
	if need := cfg.Sandbox.Require; need != "" && req.Sandbox != "" && req.Sandbox != need {
		return fault.New(fault.SandboxUnavailable, "the %s sandbox was asked for, but the operator requires %s",
			req.Sandbox, need).
			WithHint("unset BERTH_SANDBOX, or change sandbox.require in config.toml")
	}
	return nil
}

// normalize resolves the paths of a request for checkouts, without running git.
func normalize(
	ctx context.Context, m *workspace.Manager, cfg config.Config, tenant string, req api.CreateRequest,
) (api.CreateRequest, error) {
	tooMany := fault.New(fault.Limit, "a workspace can span at most %d repositories; nothing was created",
		cfg.Limits.Repositories).
		WithHint("split the task, or raise limits.repositories in config.toml (up to %d)", config.MaxRepositories)
	if len(req.Repos) > cfg.Limits.Repositories {
		return req, tooMany
	}
	var dirs, scopes []string
	for i, dir := range append([]string{req.Dir}, req.Repos...) {
		if i > 0 && !filepath.IsAbs(dir) {
			dir = filepath.Join(req.Dir, dir)
		}
		dir, err := workspace.RealPath(dir)
		if err != nil {
			return req, err
		}
		scope, err := m.Records.Scope(ctx, tenant, dir)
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
	starts, err := resolveStarts(ctx, m, tenant, req, dirs, scopes)
	req.Dir, req.Repos, req.Starts = dirs[0], dirs[1:], starts
	return req, err
}

// difference says how a workspace is not the one that a request asks for, or
// returns "". What the request leaves open fits any workspace.
func difference(w record.Workspace, req api.CreateRequest) string {
	switch {
	case req.PR != 0 && req.PR != w.Request.PR:
		return fmt.Sprintf("does not start from pull request %d", req.PR)
	case req.Provider != "" && req.Provider != w.Provider:
		return fmt.Sprintf("runs on %s, not %s", w.Provider, req.Provider)
	case req.Sandbox != "" && w.Level != "" && req.Sandbox != w.Level:
		return fmt.Sprintf("has the %s sandbox, not %s", w.Level, req.Sandbox)
	case req.Dirty && !w.Request.Dirty:
		return "was made without your uncommitted changes"
	case len(req.Repos) > 0 &&
		!slices.Equal(slices.Sorted(slices.Values(req.Repos)), slices.Sorted(slices.Values(w.Request.Repos))):
		return "spans other repositories"
	}
	return startDifference(w, req)
}

// draft plans a workspace's record. It writes nothing, but to the clone of a URL.
func draft(
	ctx context.Context, m *workspace.Manager, cfg config.Config, tenant string, req api.CreateRequest,
) (record.Workspace, error) {
	env := caller.Env(ctx)
	if err := cfg.Roots.AdmitTree(env, m.Dirs.Site().Trees()); err != nil {
		return record.Workspace{}, err
	}
	w := blank(tenant, req.Name, record.OpNew)
	w.Request, w.Env = req, managers.Pinned(env)
	w.Provider, w.Level = cmp.Or(req.Provider, cfg.Provider), cmp.Or(req.Sandbox, cfg.Sandbox.Require)
	if req.Empty {
		w.Scope = record.EmptyScope
		w.SetDir(m.Dirs.NewTree(w.Name))
		return w, nil
	}
	for _, dir := range append([]string{req.Dir}, req.Repos...) {
		start := startOf(req, dir)
		source, planned, err := openSource(ctx, m, cfg, tenant, req.URL, start)
		if err != nil {
			return w, err
		}
		if req.Dirty && source.Sandboxed() {
			return w, fault.New(fault.Invalid, "%s is a workspace, not your checkout", dir).
				WithHint("berth fork copies a workspace with its uncommitted work")
		}
		plan, upstream, err := planStart(ctx, m, source, req, planned)
		if err != nil {
			return w, err
		}
		if plan.Exists {
			w.Notes = append(w.Notes,
				fmt.Sprintf("the branch %s exists already, so the workspace goes on from its last commit", plan.Branch))
		}
		if plan.Remote != "" {
			w.Notes = append(w.Notes, fmt.Sprintf("the branch %s starts from %s", plan.Branch, plan.Remote))
		}
		w.Repos = append(w.Repos, record.Repo{
			Repo: api.Repo{
				ID: repoID(source, w.Repos), Root: cmp.Or(source.Root, source.CommonDir),
				Branch: plan.Branch, Base: plan.Base, Head: plan.Base, Target: plan.Target,
			},
			From: start.From, Upstream: upstream,
			Git: source, NewBranch: !plan.Exists && plan.Remote == "", Fingerprint: plan.Fingerprint,
		})
	}
	w.Scope = w.Repos[0].Git.CommonDir
	w.SetDir(m.Dirs.NewTree(w.Name))
	err := readContract(ctx, m, &w)
	return w, err
}

func blank(tenant, name, op string) record.Workspace {
	return record.Workspace{
		Record: store.Record{
			Key: store.Key{Tenant: tenant, ID: statedir.NewID()}, Name: name, State: api.Provisioning, Owned: true,
		},
		Details: record.Details{Intent: record.Intent{Op: op, Step: record.StepCheckout}},
	}
}

// admit checks a repository against the operator's roots, and that the trees
// would not lie inside it, where its tools would find them and they it.
func admit(ctx context.Context, m *workspace.Manager, cfg config.Config, source git.Repo) error {
	// A home directory that is a checkout of dotfiles leaves no other place.
	home, _ := filepath.EvalSymlinks(caller.Env(ctx).Get("HOME"))
	root, site := cmp.Or(source.Root, source.CommonDir), string(m.Dirs.Site())
	if root != home && subpath.Within(root, site) {
		return fault.New(fault.Invalid, "berth's directory %s is inside the repository, and so would the workspace be",
			site).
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

// readContract reads the contract for a new workspace.
func readContract(ctx context.Context, m *workspace.Manager, w *record.Workspace) (err error) {
	r := w.Repos[0]
	// A whole checkout of the same commit has all that the commit could tell.
	_, err = os.Lstat(filepath.Join(r.Git.GitDir, "info", "sparse-checkout"))
	whole := err != nil && r.Git.Root != "" && !r.Git.Sandboxed()
	if whole && r.NewBranch && w.From(r) == "" && r.Upstream.PR == 0 {
		r.Base = ""
	}
	w.Contract, err = m.Records.ContractOf(ctx, w.Tenant, r.Git, r.Base)
	if note := workspace.Unproved(w.Contract, r.Git); note != "" {
		w.Notes = append(w.Notes, note)
	}
	return err
}
