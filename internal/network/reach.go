package network

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/guest/sandbox"
	"github.com/berth/berth/internal/network/proxy"
)

// MayReach reports whether a command that uses the proxy at a port inside has a chance
// of getting to one of git's addresses, without help from ssh's settings. It connects to
// nothing and records no refusal.
func (n *Network) MayReach(proxyPort int, address string) bool {
	if n.opts.Instance.Level == sandbox.None {
		return true
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" { // a path, unless it is host:path
		before, _, _ := strings.Cut(address, "/")
		return !strings.Contains(before, ":") || before == "file:"
	}
	if host := u.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		return true
	}
	port := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if port == "" {
		return false
	}
	p, known := n.proxies.Load("127.0.0.1:" + strconv.Itoa(proxyPort))
	return !known || p.(*proxy.Proxy).Allows(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
}
