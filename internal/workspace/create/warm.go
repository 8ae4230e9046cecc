package create

import (
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/remove"
	"github.com/berth/berth/provider"
)

// warmName is the workspace in which Warm runs a contract's set-up.
const warmName = "berth-warm"

// Warm fills a repository's pool of spares, and waits for all background work.
func Warm(
	ctx context.Context, m *workspace.Manager, tenant string, req api.WarmRequest,
) (result api.Spares, err error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return result, err
	}
	count, err := spareCount(cfg, req)
	if err != nil {
		return result, err
	}
	create, err := normalize(ctx, m, cfg, tenant,
		api.CreateRequest{Name: warmName, Dir: req.Dir, Provider: provider.Local, Sandbox: req.Sandbox})
	if err != nil {
		return result, err
	}
	if err := cfg.Roots.AdmitTree(caller.Env(ctx), m.Dirs.Site().Trees()); err != nil {
		return result, err
	}
	source, err := m.Records.Checkout(ctx, tenant, create.Dir)
	if err == nil {
		source, err = source.Trusted(ctx)
	}
	if err == nil {
		err = admit(ctx, m, cfg, source)
	}
	if err != nil {
		return result, err
	}
	m.Warming.Lock()
	defer m.Warming.Unlock()
	r := spare.Recipe{Tenant: tenant, Repo: source, Name: repoID(source, nil)}
	if count > 0 {
		if err := addContract(ctx, m, cfg, create, &r); err != nil {
			return result, err
		}
	}
	result.Spares, err = m.Spares.Fill(ctx, r, count)
	_, emptied := m.Dirs.EmptyTrash()
	return result, errors.Join(err, emptied)
}

func spareCount(cfg config.Config, req api.WarmRequest) (int, error) {
	switch {
	case req.Count == nil:
		return cfg.Spares.Count, nil
	case *req.Count < 0 || *req.Count > config.MaxSpares:
		return 0, fault.New(fault.Invalid, "a repository cannot have %d spares", *req.Count).
			WithHint("ask for 0 to %d", config.MaxSpares)
	case *req.Count > 0 && cfg.Spares.Count == 0:
		return 0, fault.New(fault.Denied, "the operator has turned spares off").
			WithHint("set spares.count in config.toml to 1 or more")
	}
	return *req.Count, nil
}

// addContract completes a recipe. Only a sandbox can tell the keys of the
// cacheable set-up steps, so it runs those in a workspace, which fills the cache
// too. That workspace's tree is then recycled like any other.
func addContract(
	ctx context.Context, m *workspace.Manager, cfg config.Config, req api.CreateRequest, r *spare.Recipe,
) error {
	head, err := r.Repo.Head(ctx)
	if err != nil {
		return err
	}
	r.Contract, err = m.Records.ContractOf(ctx, r.Tenant, r.Repo, head)
	if err != nil {
		return err
	}
	steps := slices.Clone(r.Contract.Setup)
	for len(steps) > 0 && !steps[len(steps)-1].Cacheable() {
		steps = steps[:len(steps)-1]
	}
	if len(steps) == 0 || cfg.Setup.CacheBudget == 0 {
		return nil
	}
	want := wanted{
		tenant: r.Tenant, scope: r.Repo.CommonDir, name: warmName,
		differs: func(record.Workspace) string { return "" },
		draft: func() (record.Workspace, error) {
			w, err := draft(ctx, m, cfg, r.Tenant, req)
			c := &w.Contract
			w.Warming, c.Setup, c.Services, c.Data, c.Checks = true, steps, nil, contract.Data{}, nil
			return w, err
		},
	}
	if err := dropWarming(ctx, m, want); err != nil {
		return err
	}
	w, err := ensure(ctx, m, want)
	r.SetUp = w.SetUp
	if err == nil && !w.View().Ready {
		why, details := explain.Failure(*w.Readiness)
		err = fault.New(fault.NotReady, "no spare was prepared: %s", why).
			WithHint("%sto look into it: berth new NAME", details)
	}
	return errors.Join(err, dropWarming(context.WithoutCancel(ctx), m, want))
}

// dropWarming also clears away what an interrupted Warm has left.
func dropWarming(ctx context.Context, m *workspace.Manager, want wanted) error {
	w, err := m.Records.Named(ctx, want.tenant, want.scope, want.name)
	switch {
	case fault.Is(err, fault.NotFound) || err == nil && !w.Warming && w.State == api.Closed:
		return nil
	case err != nil:
		return err
	case !w.Warming:
		return fault.New(fault.Exists, "berth warm needs the name %s, which a workspace has", warmName).
			WithHint("remove it first: berth rm %s", warmName)
	}
	_, err = remove.Remove(ctx, m, w.Key, api.RemoveRequest{Allow: []string{string(fault.Dirty)}, Discard: true})
	if err == nil {
		err = remove.Forget(ctx, m, w.Key, api.ForgetRequest{Discard: true})
	}
	if fault.Is(err, fault.NotFound) {
		return nil // it had not been completed, so removing it left no record
	}
	return err
}
