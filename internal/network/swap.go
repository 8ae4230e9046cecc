package network

import (
	"net"
	"slices"
	"strconv"

	"github.com/berth/berth/internal/config"
)

// CanSwap reports whether a placeholder would become its value at all of some hosts. It
// would not without a sandbox, nor on a localhost that commands reach directly.
func (n *Network) CanSwap(hosts []string) bool {
	direct := func(text string) bool {
		host, _ := config.ParseSecretHost(text) // binding reports one that is not valid
		return isLocalhost(host.Name)
	}
	return n.Secrets != nil && (!n.SharedLocalhost || !slices.ContainsFunc(hosts, direct))
}

// Allows reports whether a command that is given some more hosts could connect to a host, as
// far as its name tells.
func (n *Network) Allows(host string, port int, more []string) bool {
	if isLocalhost(host) {
		n.mu.Lock()
		defer n.mu.Unlock()
		return slices.Contains(n.hostPorts, port)
	}
	always, _ := hostRules(more) // starting that command reports one that is not valid
	return n.newProxy(always).Allows(net.JoinHostPort(host, strconv.Itoa(port)))
}

func isLocalhost(host string) bool {
	return slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, host)
}
