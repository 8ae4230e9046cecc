package live

import (
	"context"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/managers"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/network/secret"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
)

// ExtraAccess is what one command may reach besides what every command may.
type ExtraAccess struct {
	Hosts []string
	// Secrets, if set, is a child of the network's vault.
	Secrets *secret.Vault
	// BeforeConnect applies if the command gets a proxy of its own.
	BeforeConnect proxy.Hook
	// Read and Write are absolute paths of the host.
	Read, Write []string
}

// Widen changes spec so that its command has the extra access for as long as it
// runs. For hosts or secrets it gets a proxy of its own. For paths it gets a second
// guest, which shares the workspace's files but not its localhost or processes. The
// function that is returned lists the hosts that have been blocked meanwhile.
func (ws *Workspace) Widen(
	ctx context.Context, spec *process.Spec, extra ExtraAccess,
) (blocked func() []proxy.Blocked, err error) {
	vault := extra.Secrets
	if vault.Empty() && ws.Network.Secrets.Empty() {
		vault = nil
	} else if vault.Empty() {
		vault = ws.Network.Secrets
	}
	var trusting []string
	if vault != nil {
		trusting, err = ws.installRoots(ctx)
		if err != nil {
			return nil, err
		}
		spec.Secrets = append(spec.Secrets, ws.remember(vault.Values()...)...)
	}
	guest, env, closeGuest := ws.Guest, []string(nil), func() {}
	if len(extra.Read)+len(extra.Write) > 0 {
		guest, env, err = ws.startSecondGuest(ctx, extra)
		if err != nil {
			return nil, err
		}
		closeGuest = func() { _ = guest.Close() }
	} else if len(extra.Hosts) == 0 && extra.Secrets.Empty() {
		return ws.Network.Proxy.Watch(), nil
	}
	own, err := ws.Network.StartProxy(ctx, guest, extra.Hosts, vault, extra.BeforeConnect)
	if err != nil {
		closeGuest()
		return nil, err
	}
	proxied := managers.Proxied(slices.Concat(ws.env, own.Env))
	spec.Guest, spec.Env = guest, slices.Concat(env, own.Env, proxied, trusting, spec.Env)
	spec.Defer(closeGuest)
	ws.keepProxy(spec, own)
	return own.Watch(), nil
}

// startSecondGuest returns it and its environment. It ends with the workspace's
// own guest at the latest.
func (ws *Workspace) startSecondGuest(ctx context.Context, extra ExtraAccess) (*wire.Client, []string, error) {
	if !ws.opts.Provider.Capabilities().Visitors {
		return nil, nil, fault.New(fault.Unsupported, "the %s provider cannot show the host's paths to one command",
			ws.opts.Provider.Kind())
	}
	spec := ws.spec
	spec.Visitor, spec.Level, spec.Progress = true, ws.Instance.Level, nil
	spec.Read, spec.Write = slices.Concat(spec.Read, extra.Read), slices.Concat(spec.Write, extra.Write)
	instance, err := ws.opts.Provider.Provision(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	guest, err := wire.NewClient(instance.Stream)
	if err != nil {
		_ = instance.Stream.Close()
		return nil, nil, err
	}
	go func() {
		select {
		case <-ws.Done():
			_ = guest.Close()
		case <-guest.Done():
		}
	}()
	if err := ws.Network.ShareHostPorts(ctx, guest); err != nil {
		_ = guest.Close()
		return nil, nil, err
	}
	return guest, slices.Concat(instance.Env, ws.movedHome), nil
}
