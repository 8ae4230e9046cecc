package network

import (
	"slices"

	"github.com/berth/berth/internal/config"
)

// CanSwap reports whether a placeholder would become its value at all of some hosts. It
// would not without a sandbox, nor on a localhost that commands reach directly.
func (n *Network) CanSwap(hosts []string) bool {
	direct := func(text string) bool {
		host, _ := config.ParseSecretHost(text) // binding reports one that is not valid
		return slices.Contains([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, host.Name)
	}
	return n.Secrets != nil && (!n.SharedLocalhost || !slices.ContainsFunc(hosts, direct))
}
