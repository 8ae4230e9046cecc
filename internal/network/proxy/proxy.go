// Package proxy is a sandbox's way out: HTTP (CONNECT and plain) and SOCKS5 on
// one port. It judges the name that is asked for, then each address that the
// name has, and connects to an address that it judged. It does not look inside
// a connection.
package proxy

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/gate"
)

const (
	maxConnections = 512
	maxHeader      = 256 << 10
	maxRemembered  = 32
	connectTimeout = 30 * time.Second
)

// Proxy serves the clients of one listener.
type Proxy struct {
	workspace string
	policy    func() gate.Policy
	lookup    func(ctx context.Context, network, host string) ([]netip.Addr, error)

	mu       sync.Mutex
	refusals uint64
	recent   []refusal
}

type refusal struct {
	Blocked
	number uint64
}

// New returns a workspace's proxy, which asks for the policy at each connection.
func New(workspace string, policy func() gate.Policy) *Proxy {
	return &Proxy{workspace: workspace, policy: policy, lookup: net.DefaultResolver.LookupNetIP}
}

// Serve returns when the listener is closed, and ends its connections then.
func (p *Proxy) Serve(listener net.Listener) { Accept(listener, p.serve) }

// Accept hands each of a listener's connections to serve, a bounded number at a
// time. When the listener is closed, so are they, and their context ends.
func Accept(listener net.Listener, serve func(context.Context, net.Conn)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	slots := make(chan struct{}, maxConnections)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		select {
		case slots <- struct{}{}:
		default:
			_ = conn.Close()
			continue
		}
		go func() {
			defer func() { <-slots }()
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			serve(ctx, conn)
		}()
	}
}

// Watch returns a function that lists what has been blocked since, each target
// once. Only the latest few are kept.
func (p *Proxy) Watch() func() []Blocked {
	p.mu.Lock()
	defer p.mu.Unlock()
	since := p.refusals
	return func() (blocked []Blocked) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, r := range p.recent {
			if r.number > since {
				blocked = append(blocked, r.Blocked)
			}
		}
		return blocked
	}
}

func (p *Proxy) refuse(b *Blocked) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.Workspace = p.workspace
	p.refusals++
	p.recent = slices.DeleteFunc(p.recent, func(r refusal) bool { return r.Target == b.Target })
	p.recent = append(p.recent[max(0, len(p.recent)+1-maxRemembered):], refusal{*b, p.refusals})
	return b
}

func (p *Proxy) serve(ctx context.Context, conn net.Conn) {
	c := &client{Conn: conn, budget: &io.LimitedReader{R: conn, N: maxHeader}}
	c.in = bufio.NewReader(c.budget)
	c.source = c.in
	if first, err := c.in.Peek(1); err == nil && first[0] == socksVersion {
		p.serveSOCKS(ctx, c)
	} else if err == nil {
		p.serveHTTP(ctx, c)
	}
}

// connect fails with a [*Blocked] when the policy is why.
func (p *Proxy) connect(ctx context.Context, t target) (net.Conn, error) {
	policy := p.policy()
	if blocked := judgeName(policy, t); blocked != nil {
		return nil, p.refuse(blocked)
	}
	dialing, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	addresses, err := p.lookup(dialing, "ip", t.host)
	if err != nil {
		return nil, err
	}
	var blocked *Blocked
	addresses = slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		b := judgeAddress(policy, t, address)
		blocked = cmp.Or(blocked, b)
		return b != nil
	})
	if len(addresses) == 0 && blocked != nil {
		return nil, p.refuse(blocked)
	}
	return dialAny(dialing, addresses, t.port)
}

// dialAny starts on the next address whenever one fails or is slow, so that a
// dead IPv6 route costs a moment and not the time-out.
func dialAny(ctx context.Context, addresses []netip.Addr, port uint16) (net.Conn, error) {
	const headStart = 300 * time.Millisecond
	type outcome struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome)
	var failure error = &net.DNSError{Err: "no address"}
	for pending := 0; pending+len(addresses) > 0; {
		var impatient <-chan time.Time
		if len(addresses) > 0 {
			go func(address netip.AddrPort) {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", address.String())
				select {
				case outcomes <- outcome{conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			}(netip.AddrPortFrom(addresses[0].Unmap(), port))
			addresses, pending, impatient = addresses[1:], pending+1, time.After(headStart)
		}
		select {
		case o := <-outcomes:
			pending, failure = pending-1, o.err
			if o.err == nil {
				return o.conn, nil
			}
		case <-impatient:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, failure
}

// client is a connection from the sandbox, whose first bytes have been buffered.
type client struct {
	net.Conn
	// budget bounds what is read before the client has said where to go.
	budget *io.LimitedReader
	in     *bufio.Reader
	// source is what goes on to the server.
	source io.Reader
}

func (c *client) admit() { c.budget.N = math.MaxInt64 }

func (c *client) Read(p []byte) (int, error) { return c.source.Read(p) }

func (c *client) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
