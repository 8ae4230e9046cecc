// Package network connects a sandbox with the outside: commands go out through
// the proxy, chosen ports of the host's localhost lead in, and forwards lead from
// the host to the sandbox's ports. All of it ends with the guest.
package network

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/network/secret"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// Options describe the sandbox to connect.
type Options struct {
	// Workspace is its name, for messages.
	Workspace string
	Guest     *wire.Client
	Instance  provider.Instance
	// Settings and Hosts are asked at each connection, so a change takes effect
	// at once. Hosts are allowed besides those of the settings.
	Settings func() config.Config
	Hosts    func() []string
	// OnlyHosts, if it is set and reports true, takes away all that the settings allow.
	OnlyHosts func() bool
	// HostPorts are as in [Network.AllowHostPorts].
	HostPorts []int
	// ID is the workspace's. Its placeholders follow from it.
	ID string
	// Ancestors returns the IDs of the workspaces that it was forked from.
	Ancestors func() []string
	// Roots verify servers, beside the system's.
	Roots func() certs.Roots
	// Handed, if set, is the network of the sandbox's last owner.
	Handed *Handed
	// Log stores an event.
	Log   func(api.Event)
	Guard *Guard
}

// Network is one sandbox's. It is safe for concurrent use.
type Network struct {
	// Proxy serves every command that has none of its own.
	Proxy *Proxy
	// SharedLocalhost means that the sandbox's ports are the host's own, and so
	// can collide with another workspace's.
	SharedLocalhost bool
	// Secrets are those of every command. It is nil when there is no sandbox.
	Secrets *secret.Vault
	// Authority signs for the hosts that have a secret. It is made at the first call.
	Authority func() (*certs.Authority, error)

	opts    Options
	roots   func() *x509.CertPool
	history history
	// upstream is the proxy that a caller's environment named last.
	upstream atomic.Pointer[proxy.Upstream]

	// toServices and toPorts are those of [Network.Transport].
	toServices, toPorts *http.Transport

	// own are the vaults of single processes.
	own sync.Map
	// proxies are by the address inside that each listens at.
	proxies sync.Map

	mu        sync.Mutex
	hostPorts []int
	// forwards are the host's listeners.
	forwards map[forwardKey][]net.Listener
}

// Open starts the proxy.
func Open(ctx context.Context, opts Options) (*Network, error) {
	n := &Network{
		SharedLocalhost: slices.Contains(opts.Instance.Lacks, provider.OwnLocalhost),
		opts:            opts,
		forwards:        map[forwardKey][]net.Listener{},
	}
	n.toServices, n.toPorts = newTransport(n.dialInside), newTransport(n.Dial)
	if n.SharedLocalhost && opts.Instance.Level != sandbox.None &&
		slices.Contains(opts.Instance.Lacks, provider.NetworkClosed) {
		opts.Guard.watch(opts.Guest.Done())
	}
	n.Authority = sync.OnceValues(certs.NewAuthority)
	n.roots = sync.OnceValue(func() *x509.CertPool { return opts.Roots().Pool() })
	n.upstream.Store(&proxy.Upstream{})
	n.FollowCaller(ctx)
	if opts.Instance.Level != sandbox.None {
		n.Secrets = secret.NewVault(opts.ID)
		n.Secrets.Inherit(opts.Ancestors)
	}
	n.Proxy = &Proxy{Proxy: n.newProxy(nil), address: anyPort}
	if h := opts.Handed; h != nil {
		n.Authority, n.Proxy.address = sync.OnceValues(h.Authority.Authority), h.Address
		n.Secrets.Restore(h.Secrets)
		n.upstream.Store(&h.Upstream)
		opts.HostPorts = slices.Concat(opts.HostPorts, h.HostPorts)
	}
	// Host ports go first, or the proxy might take one of their numbers.
	err := n.AllowHostPorts(ctx, opts.HostPorts)
	if err != nil {
		return nil, err
	}
	return n, n.listen(ctx, n.Proxy, opts.Guest, proxy.Secrets{})
}

// FollowCaller has new connections go through the proxy that the caller's environment
// names. A caller that names none, as an editor's plug-in may not, changes nothing.
func (n *Network) FollowCaller(ctx context.Context) {
	if named := proxy.UpstreamOf(caller.Env(ctx)); named.Plain != "" {
		n.upstream.Store(&named)
	}
}

func (n *Network) upstreamNow() proxy.Upstream {
	return n.upstream.Load().With(n.opts.Settings().Network)
}

// Proxy is a proxy that listens inside a guest.
type Proxy struct {
	*proxy.Proxy
	// Env leads a command to it. Without a sandbox, it leads to the user's own proxy, if any.
	Env []string
	// Stop ends it and its connections.
	Stop func()

	// address is where it listens inside, and approved and vault are as in [Network.StartProxy].
	address  string
	approved []string
	vault    *secret.Vault
}

// StartProxy starts a proxy for commands that can use a vault's secrets, and must
// therefore trust [Network.Authority]. Stopping it clears a vault that is not
// [Network.Secrets]. It also allows some approved hosts. Since the user has been
// asked about those already, only a deny rule outranks them.
func (n *Network) StartProxy(
	ctx context.Context, guest *wire.Client, approved []string, vault *secret.Vault, before proxy.Hook,
) (*Proxy, error) {
	p := &Proxy{address: anyPort, approved: approved, vault: vault}
	return p, n.startProxy(ctx, guest, p, before)
}

func (n *Network) startProxy(ctx context.Context, guest *wire.Client, p *Proxy, before proxy.Hook) error {
	always, err := hostRules(p.approved)
	if err != nil {
		return err
	}
	p.Proxy = n.Proxy.Proxy
	if len(always) > 0 {
		p.Proxy = n.newProxy(always)
	}
	err = n.listen(ctx, p, guest, proxy.Secrets{Vault: p.vault, BeforeConnect: before})
	if err != nil || p.vault == nil || p.vault == n.Secrets {
		return err
	}
	n.own.Store(p.vault, nil)
	stop := p.Stop
	p.Stop = func() {
		p.vault.Clear()
		n.own.Delete(p.vault)
		stop()
	}
	return nil
}

func (n *Network) newProxy(always []gate.Rule) *proxy.Proxy {
	return proxy.New(proxy.Options{
		Workspace: n.opts.Workspace, Policy: func() gate.Policy { return n.policy(always) },
		Upstream: n.upstreamNow, Roots: n.roots, Record: n.record,
	})
}

// listen sets a proxy's Env and Stop.
func (n *Network) listen(ctx context.Context, p *Proxy, guest *wire.Client, secrets proxy.Secrets) error {
	if n.opts.Instance.Level == sandbox.None {
		p.Env, p.Stop = n.upstreamNow().Environment(), func() {}
		return nil
	}
	listener, err := guest.Listen(ctx, "tcp", p.address)
	if err != nil {
		return err
	}
	p.address = listener.Addr().String()
	n.proxies.Store(p.address, p.Proxy)
	secrets.Authority = n.Authority
	go p.Serve(listener, secrets)
	// ALL_PROXY says http too: some clients fail on sight of a SOCKS address.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"} {
		p.Env = append(p.Env, name+"=http://"+p.address)
	}
	const own = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
	p.Env = append(p.Env, "NO_PROXY="+own, "no_proxy="+own, "NODE_USE_ENV_PROXY=1")
	p.Stop = func() {
		n.proxies.CompareAndDelete(p.address, p.Proxy)
		_ = listener.Close()
	}
	return nil
}

func (n *Network) policy(always []gate.Rule) gate.Policy {
	cfg := n.opts.Settings()
	if n.opts.OnlyHosts != nil && n.opts.OnlyHosts() {
		cfg.Rules.Allow, cfg.Sandbox.Hosts, cfg.Profile.Network = nil, nil, ""
	}
	// The rules and hosts were checked when their files were read.
	rules, _ := gate.ParseRules(cfg.Rules.Deny, cfg.Rules.Ask, cfg.Rules.Allow)
	listed, _ := hostRules(slices.Concat(cfg.Sandbox.Hosts, n.opts.Hosts()))
	rules.Allow, rules.Always = slices.Concat(rules.Allow, listed), always
	rules.Deny = append(rules.Deny, n.opts.Guard.denyRules()...)
	return gate.Policy{Profile: gate.Profile(cfg.Profile), Rules: rules}
}

func hostRules(hosts []string) ([]gate.Rule, error) {
	var rules []gate.Rule
	for _, host := range hosts {
		rule, err := gate.ParseRule("Net(" + host + ")")
		if err != nil {
			return nil, fault.New(fault.Invalid, "%q is not a host", host).
				WithHint(`write it like "api.example.com:443"`)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// AllowHostPorts lets every command reach ports of the host's localhost, at the
// same numbers on its own. It is safe to repeat.
func (n *Network) AllowHostPorts(ctx context.Context, ports []int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, port := range ports {
		if slices.Contains(n.hostPorts, port) {
			continue
		}
		if n.opts.Guard.closes(port) {
			caller.Note(ctx, "the host's port %d stays closed, because it leads into every workspace", port)
			continue
		}
		if err := n.openHostPort(ctx, n.opts.Guest, port); err != nil {
			return err
		}
		n.hostPorts = append(n.hostPorts, port)
	}
	return nil
}

// ShareHostPorts gives a second guest the host ports that have been allowed.
func (n *Network) ShareHostPorts(ctx context.Context, guest *wire.Client) error {
	n.mu.Lock()
	ports := slices.Clone(n.hostPorts)
	n.mu.Unlock()
	for _, port := range ports {
		if err := n.openHostPort(ctx, guest, port); err != nil {
			return err
		}
	}
	return nil
}

func (n *Network) openHostPort(ctx context.Context, guest *wire.Client, port int) error {
	if err := checkPort(port); err != nil {
		return err
	}
	if n.SharedLocalhost {
		_, err := wire.AllowHostPort.Call(ctx, guest, uint16(port))
		return err
	}
	for i, address := range localhost(port) {
		listener, err := guest.Listen(ctx, "tcp", address)
		if err == nil {
			go proxy.Accept(listener, func(ctx context.Context, conn net.Conn) { n.serveHostPort(ctx, conn, port) })
		} else if i == 0 { // there may be no IPv6
			return fmt.Errorf("connecting the host's port %d: %w", port, err)
		}
	}
	return nil
}

// serveHostPort cannot tell which process is calling, so it takes the placeholders of all.
func (n *Network) serveHostPort(ctx context.Context, conn net.Conn, port int) {
	if n.opts.Guard.closes(port) {
		return
	}
	vaults := []*secret.Vault{n.Secrets}
	for vault := range n.own.Range {
		vaults = append(vaults, vault.(*secret.Vault))
	}
	secrets := proxy.Secrets{Vault: secret.Union(vaults...), Authority: n.Authority}
	if !n.Proxy.ServeLocal(ctx, conn, uint16(port), secrets) {
		relay(ctx, conn, new(net.Dialer).DialContext, port)
	}
}
