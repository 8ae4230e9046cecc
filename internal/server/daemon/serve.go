package daemon

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/httpapi"
	"github.com/berth/berth/internal/server/router"
	"github.com/berth/berth/internal/server/tracing"
)

// ServeOptions are the flags of berth serve.
type ServeOptions struct {
	Listen string
	// Store is a PostgreSQL URL, or empty for the state directory's SQLite.
	Store             string
	CertFile, KeyFile string
	// Advertise is the URL at which other replicas reach this one. By default
	// it is the listening address, if that is a single one.
	Advertise string
	// Hosts are names of this server beside those in its certificate.
	Hosts   []string
	Origins []string
	Rate    int
	// Previews is the URL below whose host the previews are.
	Previews string
}

const (
	headerWait = 10 * time.Second
	keepIdle   = 2 * time.Minute
	// finishWait is how long a request may go on after the signal to shut down.
	finishWait = 3 * time.Second
	// remoteHeader has room for a workspace's secrets.
	remoteHeader = 256 << 10
)

// check refuses what would expose the server or cannot work, before anything
// is bound or created.
func (o ServeOptions) check() error {
	host, _, err := net.SplitHostPort(o.Listen)
	switch ip := net.ParseIP(host); {
	case err != nil:
		return fault.New(fault.Invalid, "--listen %q is not an address", o.Listen).
			WithHint("write it as HOST:PORT, such as 127.0.0.1:7433")
	case (o.CertFile == "") != (o.KeyFile == ""):
		return fault.New(fault.Invalid, "--tls-cert and --tls-key go together")
	case o.CertFile == "" && !httpwire.Loopback(o.Listen):
		return fault.New(fault.Invalid, "%s can be reached from other machines, so it needs TLS", o.Listen).
			WithHint("give --tls-cert and --tls-key, or listen on 127.0.0.1")
	case o.Store != "" && o.Advertise == "" && (host == "" || ip.IsUnspecified()):
		return fault.New(fault.Invalid, "other replicas cannot tell this one's address from --listen %s", o.Listen).
			WithHint("give --advertise https://ADDRESS:PORT")
	case o.Rate < 1:
		return fault.New(fault.Invalid, "--rate cannot be %d", o.Rate).WithHint("give a number of requests a second")
	}
	site, ok := bareURL(o.Advertise)
	if o.Advertise != "" && (!ok || site.Scheme == "http" && !httpwire.Loopback(site.Host)) {
		return fault.New(fault.Invalid, "--advertise %q is not a URL that tokens can be sent to", o.Advertise).
			WithHint("write it as https://ADDRESS:PORT")
	}
	for _, origin := range o.Origins {
		if _, ok := bareURL(origin); !ok {
			return fault.New(fault.Invalid, "--origin %q is not an origin", origin).
				WithHint("write it as https://HOST or https://HOST:PORT, with no path")
		}
	}
	return o.checkPreviews()
}

func bareURL(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && text == u.Scheme+"://"+u.Host
}

// Serve runs the API for remote callers until ctx ends, and then hands over or
// closes every workspace that it owns. It calls listening with its URL once it takes requests.
func Serve(ctx context.Context, o ServeOptions, log *slog.Logger, listening func(url string) error) error {
	if err := o.check(); err != nil {
		return err
	}
	web := &http.Server{
		ReadHeaderTimeout: headerWait, IdleTimeout: keepIdle, MaxHeaderBytes: remoteHeader,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	scheme, peers := "http", &http.Transport{
		DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext, TLSHandshakeTimeout: headerWait,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: keepIdle / 2, DisableCompression: true,
	}
	defer peers.CloseIdleConnections()
	var leaf *x509.Certificate
	if o.CertFile != "" {
		cert, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
		if err != nil {
			return fault.New(fault.Invalid, "the certificate cannot be loaded: %w", err).
				WithHint("--tls-cert and --tls-key take PEM files")
		}
		scheme, leaf = "https", cert.Leaf
		web.TLSConfig = &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
		peers.DialTLSContext = dialPeer(leaf, peers.DialContext)
	}
	l, err := net.Listen("tcp", o.Listen)
	if err != nil {
		return fault.New(fault.Invalid, "the server cannot listen: %w", err).
			WithHint("choose another address with --listen")
	}
	defer l.Close()
	address := scheme + "://" + l.Addr().String()
	if o.Advertise == "" && !l.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		o.Advertise = address
	}
	traces, flush := tracing.Start(ctx, log)
	defer flush()
	service, err := openService(ctx, o.Store, log, &httpapi.Remote{
		Host: o.isCalled(leaf), Origins: o.Origins, Rate: o.Rate, Previews: o.previewURL(l.Addr()),
		Tracing: traces,
		Env:     caller.Env(ctx).Filter(inherited),
		Fleet:   router.Fleet{Address: o.Advertise, Transport: peers},
	})
	if err != nil {
		return err
	}
	requests, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	web.Handler, web.BaseContext = service, func(net.Listener) context.Context { return requests }
	failed := make(chan error, 1)
	var serving sync.WaitGroup
	serving.Go(func() {
		if leaf != nil {
			failed <- web.ServeTLS(l, "", "")
		} else {
			failed <- web.Serve(l)
		}
	})
	log.Info("listening", "url", address, "advertise", o.Advertise)
	err = listening(address)
	if err == nil {
		select {
		case err = <-failed:
		case <-ctx.Done():
		}
	}
	log.Info("shutting down")
	runtimeOf(service).BeginHandOver()
	defer time.AfterFunc(finishWait, interrupt).Stop()
	drain(web)
	interrupt()
	serving.Wait()
	if err = errors.Join(err, service.Close()); err != nil {
		log.Error("the shutdown was not clean", "error", err)
	}
	return err
}

// isCalled returns the test of whether a name is this server's.
func (o ServeOptions) isCalled(leaf *x509.Certificate) func(string) bool {
	names := slices.Clone(o.Hosts)
	if self, ok := bareURL(o.Advertise); ok {
		names = append(names, self.Hostname())
	}
	return func(name string) bool {
		return slices.ContainsFunc(names, func(own string) bool { return strings.EqualFold(own, name) }) ||
			leaf != nil && leaf.VerifyHostname(name) == nil
	}
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dialPeer trusts a replica that has this one's own certificate, which seldom
// names each replica's address, or one that the system trusts for that address.
func dialPeer(own *x509.Certificate, dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, headerWait)
		defer cancel()
		plain, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(address) // it has just been dialled
		conn := tls.Client(plain, &tls.Config{
			ServerName: host, MinVersion: tls.VersionTLS12,
			InsecureSkipVerify: true, // VerifyConnection replaces it
			VerifyConnection:   func(s tls.ConnectionState) error { return verifyPeer(own, host, s.PeerCertificates) },
		})
		if err := conn.HandshakeContext(ctx); err != nil {
			plain.Close()
			return nil, &net.OpError{Op: "dial", Net: network, Err: err} // nothing has been sent
		}
		return conn, nil
	}
}

func verifyPeer(own *x509.Certificate, host string, chain []*x509.Certificate) error {
	if chain[0].Equal(own) {
		return nil
	}
	options := x509.VerifyOptions{DNSName: host, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	_, err := chain[0].Verify(options)
	return err
}

// inherited reports whether the programs that the server starts for remote callers
// get one of its variables: those that say where programs, engines and settings are.
func inherited(name string) bool {
	prefixes := []string{"GIT_", "XDG_", "LC_", "SSL_CERT_", "DOCKER_", "KUBERNETES_"}
	names := []string{
		"PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "SSH_AUTH_SOCK", "KUBECONFIG",
		"GOROOT", "GOPATH", "CARGO_HOME", "RUSTUP_HOME", "NVM_DIR", "PYENV_ROOT", "JAVA_HOME",
	}
	return slices.Contains(names, name) || strings.HasSuffix(strings.ToUpper(name), "_PROXY") ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
