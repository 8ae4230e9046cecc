// Package proxy is a sandbox's way out: HTTP (CONNECT and plain) and SOCKS5 on
// one port. It judges the name that is asked for, then each address that the
// name has, and connects to an address that it judged. It looks inside a
// connection only if a secret is bound to its host.
package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"math"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/protocol/wire"
)

const (
	maxConnections = 512
	maxHeader      = 256 << 10
	maxRemembered  = 32
	connectTimeout = 30 * time.Second
)

// Options describe a proxy. All of them are required.
type Options struct {
	// Workspace is its name, for messages.
	Workspace string
	// Policy and Upstream are asked at each connection.
	Policy   func() gate.Policy
	Upstream func() Upstream
	// Roots verify the servers to which the proxy itself speaks TLS.
	Roots func() *x509.CertPool
	// Record is told what happens, repeats included.
	Record func(Event)
}

// Event is a host that was reached or refused, or a secret that was used there.
type Event struct {
	// Target is a host:port that has passed the gate's grammar.
	Target string
	// Refused, if set, says why.
	Refused string
	// Secret, if set, is the name of one that was sent.
	Secret string
}

// Proxy serves the clients that share a policy.
type Proxy struct {
	opts   Options
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// unresolved has, for a name that only the upstream proxy can look up, when that was found.
	unresolved sync.Map

	mu       sync.Mutex
	refusals uint64
	recent   []refusal
}

type refusal struct {
	Blocked
	number uint64
}

// New returns a workspace's proxy.
func New(opts Options) *Proxy { return &Proxy{opts: opts, lookup: net.DefaultResolver.LookupNetIP} }

// Serve returns when the listener is closed, and ends its connections then. Its
// clients can use the secrets, of which the zero value has none.
func (p *Proxy) Serve(listener net.Listener, secrets Secrets) {
	f := p.newForwarder(secrets, func(ctx context.Context, t target) (net.Conn, error) {
		if secrets.BeforeConnect != nil {
			if err := secrets.BeforeConnect(ctx, t.host, t.port); err != nil {
				return nil, err
			}
		}
		return p.connect(ctx, t)
	})
	defer f.close()
	Accept(listener, f.serve)
}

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
	p.opts.Record(Event{Target: b.Target, Refused: b.Reason})
	p.mu.Lock()
	defer p.mu.Unlock()
	b.Workspace = p.opts.Workspace
	p.refusals++
	p.recent = slices.DeleteFunc(p.recent, func(r refusal) bool { return r.Target == b.Target })
	p.recent = append(p.recent[max(0, len(p.recent)+1-maxRemembered):], refusal{*b, p.refusals})
	return b
}

func (f *forwarder) serve(ctx context.Context, conn net.Conn) {
	c := newClient(conn)
	if first, err := c.in.Peek(1); err == nil && first[0] == socksVersion {
		f.serveSOCKS(ctx, c)
	} else if err == nil {
		f.serveHTTP(ctx, c)
	}
}

// tunnel returns the function that carries a client's connection to a target. Nothing
// has been said to the client yet, so that it can be told of an error in its own protocol.
func (f *forwarder) tunnel(ctx context.Context, t target) (carry func(*client), err error) {
	if f.secrets.Vault.Covers(t.name(), t.port) {
		if blocked := judgeName(f.opts.Policy(), t); blocked != nil {
			return nil, f.refuse(blocked)
		}
		return func(c *client) { f.inspect(ctx, c, []target{t}) }, nil
	}
	server, err := f.dial(ctx, t)
	if err != nil {
		return nil, err
	}
	return func(c *client) {
		defer context.AfterFunc(ctx, func() { _ = server.Close() })()
		wire.Join(c, server)
	}, nil
}

// connect fails with a [*Blocked] when the policy is why.
func (p *Proxy) connect(ctx context.Context, t target) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	via, err := p.opts.Upstream().route(t, false)
	if err != nil {
		return nil, err
	}
	addresses, err := p.judge(ctx, t, via)
	if err != nil {
		return nil, err
	}
	if via != nil {
		conn, err = p.dialThrough(ctx, via, t)
	} else {
		conn, err = dialAny(ctx, addresses, t.port)
	}
	if err == nil {
		p.opts.Record(Event{Target: t.String()})
	}
	return conn, err
}

// judge returns the addresses at which a target may be reached, unless that is for
// an upstream proxy to find out.
func (p *Proxy) judge(ctx context.Context, t target, via *url.URL) ([]netip.Addr, error) {
	policy := p.opts.Policy()
	if blocked := judgeName(policy, t); blocked != nil {
		return nil, p.refuse(blocked)
	}
	if via != nil {
		if blocked := judgeForUpstream(policy, t, p.lookupIfPossible(ctx, t.host)); blocked != nil {
			return nil, p.refuse(blocked)
		}
		return nil, nil
	}
	addresses, err := p.lookup(ctx, "ip", t.host)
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
	return addresses, nil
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
	// head is what has been read until then.
	head bytes.Buffer
	in   *bufio.Reader
	// source is what goes on to the server.
	source io.Reader
}

func newClient(conn net.Conn) *client {
	c := &client{Conn: conn}
	c.budget = &io.LimitedReader{R: io.TeeReader(conn, &c.head), N: maxHeader}
	c.in = bufio.NewReader(c.budget)
	c.source = c.in
	return c
}

func (c *client) admit() { c.budget.R, c.budget.N, c.head = c.Conn, math.MaxInt64, bytes.Buffer{} }

// rewind has the client read again from its first byte.
func (c *client) rewind() {
	c.in = bufio.NewReader(io.MultiReader(bytes.NewReader(c.head.Bytes()), c.Conn))
	c.source = c.in
}

func (c *client) Read(p []byte) (int, error) { return c.source.Read(p) }

func (c *client) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
