package live

import (
	"context"
	"slices"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/profile"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/process"
)

// Equip changes spec so that its command runs as an agent with a profile, until
// the spec's Finally is called. Variables and files are the caller's. The
// function that is returned lists the hosts that have been blocked meanwhile.
func (o *Workspace) Equip(ctx context.Context, spec *process.Spec, p profile.Profile) (blocked func() []proxy.Blocked, err error) {
	if err := o.AllowNetwork(ctx, nil, p.HostPorts); err != nil {
		return nil, err
	}
	if err := o.copySettings(ctx, p); err != nil {
		return nil, err
	}
	giveBack, err := o.lend(ctx, p)
	if err != nil {
		return nil, err
	}
	if blocked, err = o.Widen(ctx, spec, Grant{Hosts: p.Hosts}); err != nil {
		giveBack()
		return nil, err
	}
	var env []string
	for _, name := range p.Env {
		if value, set := caller.From(ctx).Secrets.Lookup(name); set {
			env, spec.Secrets = append(env, name+"="+value), append(spec.Secrets, value)
		}
	}
	finally := spec.Finally
	spec.Agent, spec.Env = true, slices.Concat(env, spec.Env)
	spec.Finally = func() {
		giveBack()
		if finally != nil {
			finally()
		}
	}
	return blocked, nil
}
