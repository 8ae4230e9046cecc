package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/prepare/spare"
	"github.com/berth/berth/internal/state/record"
)

// warmName is the workspace in which Warm runs a contract's set-up.
const warmName = "berth-warm"

// Warm fills a repository's pool of spares, and waits for all background work.
func (m *Manager) Warm(ctx context.Context, tenant string, req api.WarmRequest) (result api.Spares, err error) {
	cfg, err := m.settings.Current()
	if err != nil {
		return result, err
	}
	count, err := spareCount(cfg, req)
	if err != nil {
		return result, err
	}
	create, err := m.normalize(ctx, cfg, tenant, api.CreateRequest{Name: warmName, Dir: req.Dir, Provider: "local", Sandbox: req.Sandbox})
	if err != nil {
		return result, err
	}
	if err := cfg.Roots.AdmitTree(caller.Env(ctx), m.site().Trees()); err != nil {
		return result, err
	}
	source, err := m.checkout(ctx, tenant, create.Dir)
	if err == nil {
		source, err = source.Trusted(ctx)
	}
	if err == nil {
		err = m.admit(ctx, cfg, source)
	}
	if err != nil {
		return result, err
	}
	m.warming.Lock()
	defer m.warming.Unlock()
	r := spare.Recipe{Tenant: tenant, Repo: source, Name: repoID(source, nil)}
	if count > 0 {
		if err := m.addContract(ctx, cfg, create, &r); err != nil {
			return result, err
		}
	}
	result.Spares, err = m.spares.Fill(ctx, r, count)
	_, emptied := m.emptyTrash()
	return result, errors.Join(err, emptied)
}

func spareCount(cfg config.Config, req api.WarmRequest) (int, error) {
	switch {
	case req.Count == nil:
		return cfg.Spares.Count, nil
	case *req.Count < 0 || *req.Count > config.MaxSpares:
		return 0, fault.New(fault.Invalid, "a repository cannot have %d spares", *req.Count).WithHint("ask for 0 to %d", config.MaxSpares)
	case *req.Count > 0 && cfg.Spares.Count == 0:
		return 0, fault.New(fault.Denied, "the operator has turned spares off").WithHint("set spares.count in config.toml to 1 or more")
	}
	return *req.Count, nil
}

// addContract completes a recipe. Only a sandbox can tell the keys of the
// cacheable set-up steps, so it runs those in a workspace, which fills the cache
// too. That workspace's tree is then recycled like any other.
func (m *Manager) addContract(ctx context.Context, cfg config.Config, req api.CreateRequest, r *spare.Recipe) error {
	head, err := r.Repo.Head(ctx)
	if err != nil {
		return err
	}
	if r.Contract, err = contract.Find(ctx, r.Repo, head); err != nil {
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
			w, err := m.draft(ctx, cfg, r.Tenant, req)
			c := &w.Contract
			w.Warming, c.Setup, c.Services, c.Data, c.Checks = true, steps, nil, contract.Data{}, nil
			return w, err
		},
	}
	if err := m.dropWarming(ctx, want); err != nil {
		return err
	}
	w, err := m.ensure(ctx, want)
	if r.SetUp = w.SetUp; err == nil && !w.View().Ready {
		why, details := readiness.Explain(*w.Readiness)
		err = fault.New(fault.NotReady, "no spare was prepared: %s", why).WithHint("%sto look into it: berth new NAME", details)
	}
	return errors.Join(err, m.dropWarming(context.WithoutCancel(ctx), want))
}

// dropWarming also clears away what an interrupted Warm has left.
func (m *Manager) dropWarming(ctx context.Context, want wanted) error {
	w, err := decoded(m.store.Find(ctx, want.tenant, want.scope, want.name))
	switch {
	case fault.Is(err, fault.NotFound) || err == nil && !w.Warming && w.State == api.Closed:
		return nil
	case err != nil:
		return err
	case !w.Warming:
		return fault.New(fault.Exists, "berth warm needs the name %s, which a workspace has", warmName).WithHint("put it away first: berth rm %s", warmName)
	}
	if _, err = m.Remove(ctx, w.Key, api.RemoveRequest{Allow: []string{string(fault.Dirty)}, Discard: true}); err == nil {
		err = m.Forget(ctx, w.Key, api.ForgetRequest{Discard: true})
	}
	if fault.Is(err, fault.NotFound) {
		return nil // it had not been completed, so removing it left no record
	}
	return err
}
