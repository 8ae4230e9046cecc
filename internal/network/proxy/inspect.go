package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/network/secret"
)

// Secrets are what the clients of one listener can use.
type Secrets struct {
	Vault *secret.Vault
	// Authority is one that those clients trust.
	Authority func() (*certs.Authority, error)
	// BeforeConnect may be nil.
	BeforeConnect Hook
}

// Hook is called before a connection is made. It may wait, and its error fails the connection.
type Hook func(ctx context.Context, host string, port uint16) error

// ServeLocal carries a connection to a port of this machine that the user has opened,
// if a secret is bound to that port. Otherwise it returns false, and has read nothing.
func (p *Proxy) ServeLocal(ctx context.Context, conn net.Conn, port uint16, secrets Secrets) bool {
	names := []target{{"127.0.0.1", port}, {"localhost", port}, {"::1", port}}
	if !slices.ContainsFunc(names, func(t target) bool { return secrets.Vault.Covers(t.host, port) }) {
		return false
	}
	f := p.newForwarder(secrets, func(ctx context.Context, t target) (net.Conn, error) {
		if address, err := netip.ParseAddr(t.host); err == nil {
			return dialAny(ctx, []netip.Addr{address}, port)
		}
		return dialAny(ctx, []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, port)
	})
	defer f.close()
	c := newClient(conn)
	c.admit()
	f.inspect(ctx, c, names)
	return true
}

// inspect reads the requests on a connection, ending TLS if the client speaks it. The
// targets are the names of the one place that it leads to.
func (f *forwarder) inspect(ctx context.Context, c *client, targets []target) {
	const handshakeRecord = 0x16
	first, err := c.in.Peek(1)
	if err != nil {
		return
	}
	var config *tls.Config
	if first[0] == handshakeRecord {
		config = &tls.Config{
			NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				return f.certificate(targets, hello.ServerName)
			},
		}
	}
	serveConn(ctx, c, config, func(w http.ResponseWriter, r *http.Request) { f.handle(w, r, targets) })
}

// serveOne answers a plain request that was sent to the proxy itself. The client's next
// may be for another host, so the connection ends with it.
func (f *forwarder) serveOne(ctx context.Context, c *client, t target) {
	if blocked := judgeName(f.opts.Policy(), t); blocked != nil {
		reply(c, http.StatusForbidden, f.refuse(blocked).Error())
		return
	}
	c.rewind()
	serveConn(ctx, c, nil, func(w http.ResponseWriter, r *http.Request) {
		f.handle(lastResponse{w}, r, []target{t})
	})
}

// lastResponse has the server close the connection after a final response.
type lastResponse struct{ http.ResponseWriter }

func (w lastResponse) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.Header().Set("Connection", "close")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w lastResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// certificate refuses a TLS name that is not the target's. A client sends none for an address.
func (f *forwarder) certificate(targets []target, name string) (*tls.Certificate, error) {
	name = cmp.Or(strings.ToLower(name), targets[0].name())
	if !slices.ContainsFunc(targets, func(t target) bool { return t.name() == name }) {
		return nil, f.refuse(&Blocked{Target: targets[0].String(), Reason: "the TLS name was that of another host"})
	}
	authority, err := f.secrets.Authority()
	if err != nil {
		return nil, err
	}
	return authority.Issue(name)
}

// handle refuses a request for another host than its connection's, since a server that
// has many names would hand the secret to that one.
func (f *forwarder) handle(w http.ResponseWriter, r *http.Request, targets []target) {
	usual := "80"
	if r.TLS != nil {
		usual = "443"
	}
	host := url.URL{Host: r.Host}
	asked, _ := parseTarget(net.JoinHostPort(host.Hostname(), cmp.Or(host.Port(), usual)))
	at := slices.IndexFunc(targets, func(t target) bool {
		return t.name() == asked.name() && (t.port == asked.port || host.Port() == "")
	})
	switch {
	case at < 0:
		blocked := &Blocked{Target: targets[0].String(), Reason: "the Host header was that of another host"}
		fail(w, http.StatusMisdirectedRequest, f.refuse(blocked).Error())
	case r.Method == http.MethodConnect, r.URL.Opaque != "":
		fail(w, http.StatusBadRequest, fmt.Sprintf("%s has a secret, so only requests for a path pass", targets[at]))
	default:
		f.forward(w, r, targets[at])
	}
}

func fail(w http.ResponseWriter, status int, message string) {
	http.Error(w, "berth: "+message, status)
}

// quiet drops what net/http would log, which can quote a request or a response.
var quiet = log.New(io.Discard, "", 0)

// serveConn serves HTTP on one connection, within TLS if there is a config, until it is closed.
func serveConn(ctx context.Context, conn net.Conn, config *tls.Config, handler http.HandlerFunc) {
	batched := newBatchedConn(conn)
	one := &oneConn{conn: batched, addr: conn.LocalAddr(), closed: batched.done}
	if config != nil {
		one.conn = tls.Server(one.conn, config)
	}
	server := http.Server{
		Handler: handler, MaxHeaderBytes: maxHeader, ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	_ = server.Serve(one) // it says only that there is no second connection
}

// oneConn is a listener that has one connection, and ends with it.
type oneConn struct {
	conn   net.Conn
	addr   net.Addr
	closed <-chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.conn = nil
	return conn, nil
}

func (l *oneConn) Close() error { return nil }

func (l *oneConn) Addr() net.Addr { return l.addr }
