package live

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/protocol/wire"
	"github.com/berth/berth/provider"
)

// network is what connects a workspace with the outside. All of it ends with
// the guest.
type network struct {
	proxy *proxy.Proxy
	// env leads commands to the proxy.
	env []string

	mu sync.Mutex
	// hosts are allowed besides those of the operator's file.
	hosts     []gate.Rule
	hostPorts []int
	// forwards are the host's listeners, by the port inside that they lead to.
	forwards map[int][]net.Listener
}

// openNetwork starts the proxy, and bridges in the operator's host ports.
func (o *Workspace) openNetwork(ctx context.Context) (err error) {
	o.network.proxy = proxy.New(func() gate.Policy { return o.networkPolicy(nil) })
	// Host ports go first, lest the proxy happen to take one of their numbers.
	if err := o.AllowNetwork(ctx, nil, slices.Concat(o.opened.Sandbox.HostPorts, o.access.built.HostPorts)); err != nil {
		return err
	}
	o.network.env, _, err = o.serveProxy(ctx, o.guest, o.network.proxy)
	return err
}

// Env is the environment that commands start from, with the way to the proxy.
func (o *Workspace) Env() []string {
	return slices.Concat(o.instance.Env, o.contract.env, o.network.env)
}

// SharesLocalhost reports whether the workspace's ports are the host's own, and
// so can collide with another workspace's.
func (o *Workspace) SharesLocalhost() bool {
	return slices.Contains(o.instance.Lacks, provider.OwnLocalhost)
}

// WatchNetwork returns a function that lists the hosts blocked since, for any
// of the workspace's commands.
func (o *Workspace) WatchNetwork() func() []proxy.Blocked { return o.network.proxy.Watch() }

// noteBlocked returns a function that tells the caller what has been blocked since.
func (o *Workspace) noteBlocked(ctx context.Context) func() {
	blocked := o.WatchNetwork()
	return func() {
		for _, b := range blocked() {
			caller.Note(ctx, "%s", b.Error())
		}
	}
}

// serveProxy serves p inside a guest, and returns the variables that name it.
func (o *Workspace) serveProxy(ctx context.Context, guest *wire.Client, p *proxy.Proxy) (env []string, stop func(), err error) {
	if o.instance.Level == sandbox.None {
		return nil, func() {}, nil
	}
	listener, err := guest.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	go p.Serve(listener)
	// ALL_PROXY says http too: some clients fail on sight of a SOCKS address.
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"} {
		env = append(env, name+"=http://"+listener.Addr().String())
	}
	const own = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
	return append(env, "NO_PROXY="+own, "no_proxy="+own, "NODE_USE_ENV_PROXY=1"), func() { _ = listener.Close() }, nil
}

// networkPolicy follows the operator's file as it changes. What was granted has
// been asked about already, so only a deny rule outranks it.
func (o *Workspace) networkPolicy(granted []gate.Rule) gate.Policy {
	cfg := o.Config()
	// The rules and hosts were checked when their files were read.
	rules, _ := gate.ParseRules(cfg.Rules.Deny, cfg.Rules.Ask, cfg.Rules.Allow)
	listed, _ := hostRules(slices.Concat(cfg.Sandbox.Hosts, o.access.now.Load().Hosts))
	o.network.mu.Lock()
	defer o.network.mu.Unlock()
	rules.Allow, rules.Always = slices.Concat(rules.Allow, listed, o.network.hosts), granted
	return gate.Policy{Profile: gate.Profile(cfg.Profile), Rules: rules}
}

func hostRules(hosts []string) ([]gate.Rule, error) {
	var rules []gate.Rule
	for _, host := range hosts {
		rule, err := gate.ParseRule("Net(" + host + ")")
		if err != nil {
			return nil, fault.New(fault.Invalid, "%q is not a host", host).WithHint(`write it like "api.example.com:443"`)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// AllowNetwork lets every command reach more hosts through the proxy, and more
// ports of the host's localhost at the same numbers on its own, for as long as
// this owner lasts. It is safe to repeat.
func (o *Workspace) AllowNetwork(ctx context.Context, hosts []string, hostPorts []int) error {
	rules, err := hostRules(hosts)
	if err != nil {
		return err
	}
	n := &o.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, rule := range rules {
		if !slices.Contains(n.hosts, rule) {
			n.hosts = append(n.hosts, rule)
		}
	}
	for _, port := range hostPorts {
		if slices.Contains(n.hostPorts, port) {
			continue
		}
		if err := o.bridgeIn(ctx, o.guest, port); err != nil {
			return err
		}
		n.hostPorts = append(n.hostPorts, port)
	}
	return nil
}

func (o *Workspace) bridgeIn(ctx context.Context, guest *wire.Client, port int) error {
	if err := checkPort(port); err != nil {
		return err
	}
	if o.SharesLocalhost() {
		_, err := wire.AllowHostPort.Call(ctx, guest, uint16(port))
		return err
	}
	for i, address := range localhost(port) {
		listener, err := guest.Listen(ctx, "tcp", address)
		if err == nil {
			go relayTo(listener, new(net.Dialer).DialContext, port)
		} else if i == 0 { // there may be no IPv6
			return fmt.Errorf("bridging in the host's port %d: %w", port, err)
		}
	}
	return nil
}

// Forward makes a port of the workspace reachable on the host's localhost, for
// as long as this owner lasts. Repeating a request gives the same answer.
func (o *Workspace) Forward(req api.ForwardRequest) (api.Forward, error) {
	if err := checkPort(req.Port); err != nil {
		return api.Forward{}, err
	}
	at := func(port int) api.Forward {
		return api.Forward{Port: req.Port, HostPort: port, URL: "http://" + localhost(port)[0]}
	}
	if req.HostPort != 0 {
		if err := checkPort(req.HostPort); err != nil {
			return api.Forward{}, err
		}
	}
	if o.SharesLocalhost() && (req.HostPort == 0 || req.HostPort == req.Port) {
		return at(req.Port), nil
	}
	n := &o.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Contains(n.hostPorts, req.Port) {
		return api.Forward{}, fault.New(fault.Invalid, "port %d in the workspace already leads to the host's", req.Port)
	}
	portOf := func(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }
	for _, listener := range n.forwards[req.Port] {
		if req.HostPort == 0 || req.HostPort == portOf(listener) {
			return at(portOf(listener)), nil
		}
	}
	listener, err := net.Listen("tcp", localhost(req.HostPort)[0])
	if err != nil {
		return api.Forward{}, fault.New(fault.Busy, "cannot forward port %d: %w", req.Port, err).WithHint("choose another host port, or leave it out for a free one")
	}
	if n.forwards == nil {
		n.forwards = map[int][]net.Listener{}
	}
	n.forwards[req.Port] = append(n.forwards[req.Port], listener)
	go relayTo(listener, o.guest.Dial, req.Port)
	go func() {
		<-o.Done()
		_ = listener.Close()
	}()
	return at(portOf(listener)), nil
}

// relayTo joins a listener's connections to a port on the far side's localhost.
func relayTo(listener net.Listener, dial func(ctx context.Context, network, address string) (net.Conn, error), port int) {
	proxy.Accept(listener, func(ctx context.Context, conn net.Conn) {
		for _, address := range localhost(port) {
			if server, err := dial(ctx, "tcp", address); err == nil {
				defer context.AfterFunc(ctx, func() { _ = server.Close() })()
				wire.Join(conn, server)
				return
			}
		}
	})
}

// localhost has both addresses, since a server told "localhost" binds only one.
func localhost(port int) []string {
	return []string{"127.0.0.1:" + strconv.Itoa(port), "[::1]:" + strconv.Itoa(port)}
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return fault.New(fault.Invalid, "%d is not a port", port).WithHint("choose one from 1 to 65535")
	}
	return nil
}
