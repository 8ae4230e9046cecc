package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
)

// Upstream is the proxy that the user's network demands. The zero value is none.
// Its addresses may hold a password.
type Upstream struct {
	// Tunnels go through the first, and plain HTTP requests through the second.
	Tunnels, Plain string
	// Direct is a list as in NO_PROXY.
	Direct string
}

// UpstreamOf returns the one that an environment names.
func UpstreamOf(env caller.Environ) Upstream {
	get := func(name string) string { return cmp.Or(env.Get(strings.ToLower(name)), env.Get(name)) }
	tunnels := cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY"))
	return Upstream{Tunnels: tunnels, Plain: cmp.Or(get("HTTP_PROXY"), tunnels), Direct: get("NO_PROXY")}
}

// With applies the operator's settings, which outrank an environment.
func (u Upstream) With(settings config.Network) Upstream {
	if settings.Proxy == config.NoProxy {
		return Upstream{}
	}
	direct := strings.Join(append([]string{u.Direct}, settings.Direct...), ",")
	return Upstream{Tunnels: cmp.Or(settings.Proxy, u.Tunnels), Plain: cmp.Or(settings.Proxy, u.Plain), Direct: direct}
}

// Environment returns the variables that lead a program to it.
func (u Upstream) Environment() (env []string) {
	if u.Plain == "" {
		return nil
	}
	direct := strings.TrimRight("localhost,127.0.0.1,::1,"+strings.Trim(u.Direct, ","), ",")
	for _, entry := range [][2]string{{"HTTPS_PROXY", u.Tunnels}, {"HTTP_PROXY", u.Plain}, {"NO_PROXY", direct}} {
		env = append(env, entry[0]+"="+entry[1], strings.ToLower(entry[0])+"="+entry[1])
	}
	return append(env, "NODE_USE_ENV_PROXY=1")
}

// route returns the proxy for a target, or nil to connect directly, as to this machine.
func (u Upstream) route(t target, plain bool) (*url.URL, error) {
	address := u.Tunnels
	if plain {
		address = u.Plain
	}
	if address == "" || strings.HasSuffix(t.name(), ".localhost") {
		return nil, nil
	}
	// The library is asked only about NO_PROXY, since it would go direct for an address that it cannot parse.
	exceptions := httpproxy.Config{HTTPSProxy: "http://proxy", NoProxy: u.Direct}
	asked := &url.URL{Scheme: "https", Host: target{t.name(), t.port}.String()}
	if via, err := exceptions.ProxyFunc()(asked); via == nil {
		return nil, err
	}
	return config.ParseProxy(address)
}

// lookupIfPossible returns no addresses for a name that cannot be looked up from here,
// as is usual behind a proxy. A lookup that hangs is not repeated for a while.
func (p *Proxy) lookupIfPossible(ctx context.Context, host string) []netip.Addr {
	const patience, respite = 2 * time.Second, 10 * time.Minute
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address}
	}
	if _, hung := p.unresolved.Load(host); hung {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	addresses, _ := p.lookup(brief, "ip", host)
	if len(addresses) == 0 && brief.Err() != nil && ctx.Err() == nil {
		p.unresolved.Store(host, nil)
		time.AfterFunc(respite, func() { p.unresolved.Delete(host) })
	}
	return addresses
}

// dialThrough has an upstream proxy connect to a target, by name, since its own rules are about names.
func (p *Proxy) dialThrough(ctx context.Context, via *url.URL, t target) (net.Conn, error) {
	conn, err := p.openTunnel(ctx, via, t)
	if err != nil {
		return nil, fmt.Errorf("your proxy %s did not connect to %s: %w", via.Host, t, err)
	}
	return conn, nil
}

func (p *Proxy) openTunnel(ctx context.Context, via *url.URL, t target) (conn net.Conn, err error) {
	switch via.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), "80")))
	case "https":
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: p.opts.Roots()}}
		conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), "443")))
	default:
		dialer, err := socks.FromURL(via, socks.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(socks.ContextDialer).DialContext(ctx, "tcp", t.String())
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request := fmt.Sprintf("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n", t)
	if via.User != nil {
		request += "Proxy-Authorization: Basic " + basicCredentials(via.User) + "\r\n"
	}
	_, _ = io.WriteString(conn, request+"\r\n") // reading fails too
	tunnel := newClient(conn)
	if err := readConsent(tunnel.in); err != nil {
		_ = conn.Close()
		return nil, err
	}
	tunnel.admit()
	return tunnel, nil
}

// readConsent reads the answer to CONNECT. Its error has none of the answer's text, which
// the sandbox would see.
func readConsent(in *bufio.Reader) error {
	response, err := http.ReadResponse(in, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the tunnel
	switch {
	case err != nil:
		return errors.New("it gave no answer in HTTP")
	case response.StatusCode == http.StatusProxyAuthRequired:
		return errors.New("it demands a valid user and password (407); put them in its URL, " +
			"in HTTPS_PROXY or in network.proxy of config.toml")
	case response.StatusCode/100 != 2:
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

func basicCredentials(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}
