package network

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/wire"
)

// maxPorts bounds what a guest can have listed.
const maxPorts = 1000

// Ports returns, in order, the ports that the workspace's own processes listen on.
func (n *Network) Ports(ctx context.Context) (ports []int, _ error) {
	listed, err := wire.NetPorts.Call(ctx, n.opts.Guest, wire.PortsRequest{SharedLocalhost: n.SharedLocalhost})
	for _, port := range listed[:min(len(listed), maxPorts)] {
		ports = append(ports, int(port))
	}
	slices.Sort(ports)
	return slices.Compact(ports), err
}

// Dial connects to one of [Network.Ports]. It fails with not_found for any other
// port, which may be the proxy's, the host's or another workspace's.
func (n *Network) Dial(ctx context.Context, port int) (net.Conn, error) {
	own, err := n.Ports(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(own, port) {
		return nil, notListening(port)
	}
	return n.dialInside(ctx, port)
}

func (n *Network) dialInside(ctx context.Context, port int) (net.Conn, error) {
	for _, address := range localhost(port) {
		if conn, err := n.opts.Guest.Dial(ctx, "tcp", address); err == nil || ctx.Err() != nil {
			return conn, err
		}
	}
	return nil, notListening(port)
}

func notListening(port int) error {
	return fault.New(fault.NotFound, "nothing in the workspace listens on port %d", port)
}

// Transport sends requests to the port of their URL, inside the workspace. A service's
// port is the workspace's by its contract, and any other has to pass [Network.Dial].
func (n *Network) Transport(forService bool) http.RoundTripper {
	if forService {
		return n.toServices
	}
	return n.toPorts
}

func newTransport(dial func(context.Context, int) (net.Conn, error)) *http.Transport {
	return &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second,
		MaxResponseHeaderBytes: 1 << 20, ExpectContinueTimeout: time.Second,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			_, text, _ := net.SplitHostPort(address)
			port, _ := strconv.Atoi(text) // nothing listens on zero
			return dial(ctx, port)
		},
	}
}
