package lifecycle

import (
	"cmp"
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/store"
)

// Trust changes what is granted as the request says, and reports how things
// then stand.
func (m *Manager) Trust(ctx context.Context, tenant string, req api.TrustRequest) (result api.Trust, err error) {
	cfg, err := m.settings.Current()
	if err != nil {
		return result, err
	}
	repo, asked, err := m.askedBy(ctx, tenant, req)
	if err != nil {
		return result, err
	}
	env := caller.Env(ctx)
	grant, err := trust.Resolve(env, req.Grant)
	if err == nil && req.Revoke {
		err = repo.Revoke(ctx)
	}
	if err == nil {
		err = repo.Grant(ctx, grant)
	}
	if err == nil && (req.Revoke || !trust.None(grant)) {
		err = m.followTrust(ctx, repo, req.Revoke)
	}
	if err != nil {
		return result, err
	}
	verdict, err := repo.Judge(ctx, asked, env, cfg.Sandbox)
	if err != nil {
		return result, err
	}
	result = api.Trust{Trusted: trust.None(verdict.Withheld), Withheld: verdict.Withheld}
	if result.Asked, err = trust.Resolve(env, asked); err == nil {
		result.Granted, err = repo.Granted(ctx)
	}
	return result, err
}

func (m *Manager) askedBy(ctx context.Context, tenant string, req api.TrustRequest) (repo trust.Repository, asked api.Access, err error) {
	dir, err := realPath(req.Dir)
	if err != nil {
		return repo, asked, err
	}
	if w, err := m.containing(ctx, tenant, dir); err == nil {
		return trust.Of(m.store, w), w.Contract.Asks(), nil
	}
	source, err := m.checkout(ctx, tenant, dir)
	if err != nil {
		return repo, asked, err
	}
	repo = trust.Repository{Store: m.store, Tenant: tenant, Scope: source.CommonDir}
	if repo.Fingerprint, err = source.Fingerprint(ctx); err != nil {
		return repo, asked, err
	}
	c, err := m.contractOf(ctx, tenant, source, "HEAD")
	if err != nil && req.Revoke {
		// Taking trust back must not wait for a contract to be mended.
		caller.Note(ctx, "%v", err)
		err = nil
	}
	return repo, c.Asks(), err
}

// followTrust brings a repository's workspaces in line with its grants.
func (m *Manager) followTrust(ctx context.Context, repo trust.Repository, revoked bool) error {
	all, err := m.all(ctx, store.Query{Tenant: repo.Tenant, Scope: repo.Scope, States: []api.State{api.Active, api.Stopped}})
	for _, w := range all {
		if trust.None(w.Contract.Asks()) {
			continue
		}
		if err := m.rejudge(ctx, w.Key, revoked); err != nil {
			caller.Note(ctx, "%s keeps what it had until it is stopped or proven again: %v", w.Name, err)
		}
	}
	return cmp.Or(err, ctx.Err())
}

// rejudge ends running processes only to take something away.
func (m *Manager) rejudge(ctx context.Context, key store.Key, revoked bool) error {
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	o := s.owner.Load()
	if o == nil {
		_, err := owner.Judge(ctx, s.lease, s.config.Sandbox)
		return err
	}
	if outdated, err := o.Rejudge(ctx); err != nil || !outdated {
		return err
	}
	if o.Busy() && !revoked {
		caller.Note(ctx, "%s gets the paths with its next sandbox; to start that now: berth ready %[1]s", o.Record().Name)
		return nil
	}
	return m.restart(ctx, s, "a change of trust")
}
