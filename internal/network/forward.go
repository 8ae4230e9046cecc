package network

import (
	"context"
	"net"
	"slices"
	"strconv"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/network/ingress"
	"github.com/berth/berth/internal/network/proxy"
	"github.com/berth/berth/internal/protocol/wire"
)

// Forward makes a port of the workspace reachable on the host's localhost, for those
// whom the [Guard] admits. Repeating a request gives the same answer.
func (n *Network) Forward(req api.ForwardRequest) (api.Forward, error) { return n.forward(req, false) }

// ForwardService is [Network.Forward] for a port that nobody has asked to open. It also
// refuses what another site's page has the user's browser send.
func (n *Network) ForwardService(port int) (api.Forward, error) {
	return n.forward(api.ForwardRequest{Port: port}, true)
}

type forwardKey struct {
	// port is the one inside.
	port     int
	screened bool
}

func (n *Network) forward(req api.ForwardRequest, screened bool) (api.Forward, error) {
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
	if n.SharedLocalhost && (req.HostPort == 0 || req.HostPort == req.Port) {
		return at(req.Port), nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.Contains(n.hostPorts, req.Port) {
		return api.Forward{}, fault.New(fault.Invalid, "port %d in the workspace already leads to the host's", req.Port)
	}
	key := forwardKey{req.Port, screened}
	for _, listener := range n.forwards[key] {
		if req.HostPort == 0 || req.HostPort == portOf(listener) {
			return at(portOf(listener)), nil
		}
	}
	listener, err := net.Listen("tcp", localhost(req.HostPort)[0])
	if err != nil {
		return api.Forward{}, fault.New(fault.Busy, "cannot forward port %d: %w", req.Port, err).
			WithHint("choose another host port, or leave it out for a free one")
	}
	n.forwards[key] = append(n.forwards[key], listener)
	go proxy.Accept(listener, func(ctx context.Context, conn net.Conn) {
		if !n.opts.Guard.Admits(conn) {
			return
		}
		if screened {
			conn = ingress.Screen(conn.(*net.TCPConn), n.leadsIn)
		}
		relay(ctx, conn, n.opts.Guest.Dial, req.Port)
	})
	go func() {
		<-n.opts.Guest.Done()
		_ = listener.Close()
	}()
	return at(portOf(listener)), nil
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

// leadsIn reports whether a port of the host is one of this workspace's forwards.
func (n *Network) leadsIn(port int) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, listeners := range n.forwards {
		if slices.ContainsFunc(listeners, func(l net.Listener) bool { return portOf(l) == port }) {
			return true
		}
	}
	return false
}

// relay joins a connection to a port on the far side's localhost.
func relay(
	ctx context.Context, conn net.Conn, dial func(ctx context.Context, network, address string) (net.Conn, error),
	port int,
) {
	for _, address := range localhost(port) {
		if server, err := dial(ctx, "tcp", address); err == nil {
			defer context.AfterFunc(ctx, func() { _ = server.Close() })()
			wire.Join(conn, server)
			return
		}
	}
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
