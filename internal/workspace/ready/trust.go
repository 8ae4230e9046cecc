package ready

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/store"
)

// Trust changes what is granted as the request says, and reports how things
// then stand.
func Trust(
	ctx context.Context, m *workspace.Manager, tenant string, req api.TrustRequest,
) (result api.Trust, err error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return result, err
	}
	setRemotes, remotes := req.Remotes, !req.Revoke
	req.Revoke = req.Revoke && !req.Remotes
	repo, asked, err := askedBy(ctx, m, tenant, req)
	if err == nil && setRemotes {
		err = repo.SetRemotes(ctx, remotes)
	}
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
		err = followTrust(ctx, m, repo, req.Revoke)
	}
	if err != nil {
		return result, err
	}
	verdict, err := repo.Judge(ctx, asked.contract.Asks(), env, cfg.Sandbox)
	if err != nil {
		return result, err
	}
	result = api.Trust{Trusted: trust.None(verdict.Withheld), Withheld: verdict.Withheld}
	result.Inference, result.Proposal = asked.inference, asked.proposal
	result.Secrets = secretUses(asked.contract, cfg.Secrets)
	result.Asked, err = trust.Resolve(env, asked.contract.Asks())
	if err == nil {
		result.Granted, err = repo.Granted(ctx)
	}
	if err == nil {
		result.Remotes, err = repo.Remotes(ctx)
	}
	return result, err
}

func secretUses(c contract.Contract, bound config.Secrets) map[string]api.SecretUse {
	names := c.Asks().Secrets
	if len(names) == 0 {
		return nil
	}
	uses := map[string]api.SecretUse{}
	for _, name := range names {
		uses[name] = api.SecretUse{Hosts: bound[name].Hosts, SetupOnly: slices.Contains(c.SetupSecrets, name)}
	}
	return uses
}

func askedBy(
	ctx context.Context, m *workspace.Manager, tenant string, req api.TrustRequest,
) (repo trust.Repository, asked demand, err error) {
	dir, err := m.Records.Dir(tenant, req.Dir)
	if err != nil {
		return repo, asked, err
	}
	if w, err := m.Records.Containing(ctx, tenant, dir); err == nil {
		if req.Infer != "" {
			return repo, asked, nothingToInfer()
		}
		if req.Remotes && len(w.Repos) > 1 {
			return repo, asked, fault.New(fault.Invalid, "%s has several repositories", w.Name).
				WithHint("run this in your checkout of the one that you mean")
		}
		return trust.Of(m.Store, w), demand{contract: w.Contract}, nil
	}
	source, err := m.Records.Checkout(ctx, tenant, dir)
	if err != nil {
		return repo, asked, err
	}
	repo, err = trust.OfCheckout(ctx, m.Store, tenant, source)
	if err != nil {
		return repo, asked, err
	}
	asked, err = demandOf(ctx, m.Records, tenant, source, req)
	if err != nil && (req.Revoke || req.Remotes) {
		// Taking trust back must not wait for a contract to be repaired.
		caller.Note(ctx, "%v", err)
		err = nil
	}
	return repo, asked, err
}

// followTrust brings a repository's workspaces in line with its grants.
func followTrust(ctx context.Context, m *workspace.Manager, repo trust.Repository, revoked bool) error {
	q := store.Query{Tenant: repo.Tenant, Scope: repo.Scope, States: []api.State{api.Active, api.Stopped}}
	all, err := m.Records.All(ctx, q)
	if err == nil && revoked {
		var scratch []record.Workspace
		scratch, err = m.Records.Scratch(ctx, q)
		all = append(all, scratch...)
	}
	for _, w := range all {
		if trust.None(w.Contract.Asks()) {
			continue
		}
		if err := rejudge(ctx, m, w.Key, revoked); err != nil {
			caller.Note(ctx, "%s keeps what it had until it is stopped or proven again: %v", w.Name, err)
		}
	}
	return cmp.Or(err, ctx.Err())
}

// rejudge ends running processes only to take something away.
func rejudge(ctx context.Context, m *workspace.Manager, key store.Key, revoked bool) error {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	ws := s.Live()
	if ws == nil {
		_, err := live.ApplyTrust(ctx, s.Lease, s.Config.Sandbox)
		return err
	}
	if outdated, err := ws.FollowTrust(ctx); err != nil || !outdated {
		return err
	}
	if ws.Busy() && !revoked {
		caller.Note(ctx, "%s gets the paths with its next sandbox; to start that now: berth ready %[1]s",
			ws.Record().Name)
		return nil
	}
	return s.Restart(ctx, "a change of trust")
}
