package ready

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// maxAllowed bounds a list of hosts, which each connection goes through.
const maxAllowed = 1000

// AllowInRepository opens or closes hosts for all of a repository's workspaces.
// Their proxies ask at each connection, on whichever replica they run.
func AllowInRepository(
	ctx context.Context, m *workspace.Manager, tenant string, req api.AllowRequest,
) (api.Allowed, error) {
	if req.Dir == "" {
		return api.Allowed{}, fault.New(fault.Invalid, "the request names no repository; nothing was changed").
			WithHint("give dir, or send it to a workspace")
	}
	dir, err := m.Records.Dir(tenant, req.Dir)
	if err != nil {
		return api.Allowed{}, err
	}
	repo, err := repositoryAt(ctx, m, tenant, dir)
	if err != nil {
		return api.Allowed{}, err
	}
	before, err := repo.Allowed(ctx)
	if err == nil {
		err = checkHosts(ctx, m, before, &req)
	}
	if err == nil {
		err = repo.Allow(ctx, req)
	}
	if err != nil {
		return api.Allowed{}, err
	}
	return allowed(ctx, repo, nil)
}

func repositoryAt(ctx context.Context, m *workspace.Manager, tenant, dir string) (trust.Repository, error) {
	if w, err := m.Records.Containing(ctx, tenant, dir); err == nil {
		return trust.Of(m.Store, w), nil
	}
	source, err := m.Records.Checkout(ctx, tenant, dir)
	if err != nil {
		return trust.Repository{}, err
	}
	return trust.OfCheckout(ctx, m.Store, tenant, source)
}

// Allow opens or closes hosts for one workspace. It starts no sandbox.
func Allow(ctx context.Context, m *workspace.Manager, key store.Key, req api.AllowRequest) (api.Allowed, error) {
	w, err := m.Locate(ctx, key)
	if err == nil {
		err = checkHosts(ctx, m, w.Allowed, &req)
	}
	if err == nil && len(req.Hosts) > 0 {
		event := api.Event{Type: trust.AllowEvent(req), Attrs: map[string]string{"hosts": strings.Join(req.Hosts, " ")}}
		err = m.Update(ctx, key, func(now *record.Workspace) {
			now.Allowed = trust.Apply(now.Allowed, req)
			w = *now
		}, event)
	}
	if err != nil {
		return api.Allowed{}, err
	}
	return allowed(ctx, trust.Of(m.Store, w), w.Allowed)
}

// SetHosts replaces the hosts of one workspace. It starts no sandbox.
func SetHosts(ctx context.Context, m *workspace.Manager, key store.Key, req api.HostsRequest) error {
	w, err := m.Locate(ctx, key)
	if err != nil {
		return err
	}
	hosts, err := NewHosts(ctx, m, w.Allowed, req.Hosts)
	if err != nil {
		return err
	}
	event := api.Event{Type: "hosts.replaced", Attrs: map[string]string{
		"hosts": strings.Join(hosts, " "), "only": strconv.FormatBool(req.OnlyHosts),
	}}
	return m.Update(ctx, key, func(w *record.Workspace) { w.Allowed, w.OnlyHosts = hosts, req.OnlyHosts }, event)
}

// NewHosts is [Hosts] for a list that replaces another. What it adds has to be within the
// caller's bounds.
func NewHosts(ctx context.Context, m *workspace.Manager, before, hosts []string) ([]string, error) {
	cfg, err := m.Settings.Current()
	if err != nil {
		return nil, err
	}
	hosts, err = Hosts(ctx, m, hosts)
	if err == nil && caller.Bounded(ctx) {
		err = cfg.Tasks.AdmitHosts(trust.Apply(hosts, api.AllowRequest{Hosts: before, Revoke: true}))
	}
	return hosts, err
}

// Hosts checks a list of hosts, and returns it as it is stored.
func Hosts(ctx context.Context, m *workspace.Manager, hosts []string) ([]string, error) {
	req := api.AllowRequest{Hosts: hosts}
	if err := checkHosts(ctx, m, nil, &req); err != nil {
		return nil, err
	}
	return trust.Apply(nil, req), nil
}

func allowed(ctx context.Context, repo trust.Repository, own []string) (api.Allowed, error) {
	hosts, err := repo.Allowed(ctx)
	return api.Allowed{Repository: append([]string{}, hosts...), Workspace: own}, err
}

// checkHosts also gives the request's hosts the spelling in which they are stored.
func checkHosts(ctx context.Context, m *workspace.Manager, before []string, req *api.AllowRequest) error {
	if len(before)+len(req.Hosts) > maxAllowed && !req.Revoke {
		return fault.New(fault.Limit, "at most %d hosts can be allowed; nothing was changed", maxAllowed).
			WithHint("use a pattern such as *.example.org")
	}
	deny, _ := gate.ParseRules(m.Settings.LastValid().Rules.Deny, nil, nil) // checked when the file was read
	policy := gate.Policy{Rules: deny}
	req.Hosts = slices.Clone(req.Hosts)
	for i, given := range req.Hosts {
		host := strings.ToLower(strings.TrimSpace(given))
		req.Hosts[i] = host
		_, err := gate.ParseRule("Net(" + host + ")")
		decision := policy.Judge(gate.Requirement{Kind: gate.Network, Target: host})
		switch {
		case err != nil || host == "":
			return fault.New(fault.Invalid, "%q is not a host; nothing was changed", given).
				WithHint("write it like api.example.com:443 or *.example.org, not as a URL")
		case req.Revoke && !slices.Contains(before, host):
			return fault.New(fault.NotFound, "%s is not among the allowed hosts; nothing was changed", host).
				WithHint("berth allow [NAME] lists them")
		case !req.Revoke && strings.Contains(host, ":") && decision.Effect == gate.Deny:
			caller.Note(ctx, "%s stays blocked by a deny rule in config.toml", host)
		}
	}
	return nil
}
