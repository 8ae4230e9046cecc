package httpwire

import (
	"net/netip"
	"net/url"
	"strings"
)

// Loopback reports whether a host, with or without a port, can only mean this
// machine. It resolves no name.
func Loopback(hostport string) bool {
	host := (&url.URL{Host: hostport}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
