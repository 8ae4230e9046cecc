package builtin

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"golang.org/x/net/proxy"

	"github.com/berth/berth/internal/protocol/wire"
)

// dialer connects as a well-behaved command does: directly within the sandbox, and
// through berth's proxy to anywhere else.
type dialer struct{ proxy string }

func (d dialer) dial(to wire.Endpoint) (net.Conn, error) {
	direct := &net.Dialer{Timeout: 30 * time.Second}
	if to.Net == "unix" {
		return direct.Dial("unix", to.Address)
	}
	host, port, err := net.SplitHostPort(to.Address)
	if err != nil {
		return nil, err
	}
	own := ownAddresses(host)
	if own == nil {
		return d.throughProxy(direct, to.Address)
	}
	var first error
	for _, address := range own {
		conn, err := direct.Dial("tcp", net.JoinHostPort(address, port))
		if err == nil {
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	if errors.Is(first, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("nothing listens on port %s in the workspace", port)
	}
	return nil, first
}

// ownAddresses returns where to try a host that is the sandbox itself, which has no DNS.
func ownAddresses(host string) []string {
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	if name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return []string{"127.0.0.1", "::1"}
	}
	address, err := netip.ParseAddr(host)
	if err == nil && (address.IsLoopback() || address.IsUnspecified()) {
		return []string{host}
	}
	return nil
}

func (d dialer) throughProxy(direct *net.Dialer, address string) (net.Conn, error) {
	socks, err := proxy.SOCKS5("tcp", strings.TrimPrefix(d.proxy, "http://"), nil, direct)
	if err != nil {
		return nil, err
	}
	conn, err := socks.Dial("tcp", address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("berth's proxy did not connect to %s (%w); berth allow opens a host",
			address, failure.Err)
	}
	return conn, err
}
