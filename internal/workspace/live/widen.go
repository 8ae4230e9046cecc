package live

import (
	"context"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/protocol/wire"
)

// Grant is what one command may reach besides what every command may.
type Grant struct {
	Hosts []string
	// Read and Write are absolute paths of the host.
	Read, Write []string
}

// Widen changes spec so that its command has the grant, until the spec's
// Finally is called. Hosts get a proxy of the command's own. Paths take a
// visitor: a guest of its own, which shares the workspace's files but not its
// localhost or processes. An empty grant costs nothing. The function that is
// returned lists the hosts that have been blocked meanwhile.
func (o *Workspace) Widen(ctx context.Context, spec *process.Spec, grant Grant) (blocked func() []proxy.Blocked, err error) {
	visits := len(grant.Read)+len(grant.Write) > 0
	if !visits && len(grant.Hosts) == 0 {
		return o.WatchNetwork(), nil
	}
	granted, err := hostRules(grant.Hosts)
	if err != nil {
		return nil, err
	}
	guest, env, leave := o.guest, []string(nil), func() {}
	if visits {
		if guest, env, err = o.visit(ctx, grant); err != nil {
			return nil, err
		}
		leave = func() { _ = guest.Close() }
	}
	own := proxy.New(func() gate.Policy { return o.networkPolicy(granted) })
	proxyEnv, stop, err := o.serveProxy(ctx, guest, own)
	if err != nil {
		leave()
		return nil, err
	}
	finally := spec.Finally
	spec.Guest, spec.Env = guest, slices.Concat(env, proxyEnv, spec.Env)
	spec.Finally = func() {
		stop()
		leave()
		if finally != nil {
			finally()
		}
	}
	return own.Watch(), nil
}

// visit starts a visitor, which ends with the workspace's own guest at the latest.
func (o *Workspace) visit(ctx context.Context, grant Grant) (*wire.Client, []string, error) {
	if !o.opts.Provider.Capabilities().Visitors {
		return nil, nil, fault.New(fault.Unsupported, "the %s provider cannot show the host's paths to one command", o.opts.Provider.Kind())
	}
	spec := o.spec
	spec.Visitor, spec.Level, spec.Progress = true, o.instance.Level, nil
	spec.Read, spec.Write = slices.Concat(spec.Read, grant.Read), slices.Concat(spec.Write, grant.Write)
	instance, err := o.opts.Provider.Provision(ctx, spec)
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
		case <-o.Done():
			_ = guest.Close()
		case <-guest.Done():
		}
	}()
	o.network.mu.Lock()
	ports := slices.Clone(o.network.hostPorts)
	o.network.mu.Unlock()
	for _, port := range ports {
		if err := o.bridgeIn(ctx, guest, port); err != nil {
			_ = guest.Close()
			return nil, nil, err
		}
	}
	return guest, instance.Env, nil
}
