package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/network/secret"
)

const value = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"

func options(policy gate.Policy) Options {
	return Options{
		Workspace: "fix", Policy: func() gate.Policy { return policy }, Upstream: func() Upstream { return Upstream{} },
		Roots: x509.NewCertPool, Record: func(Event) {},
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// site is a TLS server that has every name, behind a proxy that binds a secret to api.example.com.
type site struct {
	*Proxy
	t           testing.TB
	port        string
	address     string
	vault       *secret.Vault
	placeholder string
	// ours signs for the proxy, and theirs for the server.
	ours, theirs *certs.Authority

	mu     sync.Mutex
	seen   []*http.Request
	events []Event
}

func newSite(t testing.TB, handler http.HandlerFunc) *site {
	s := &site{t: t, vault: secret.NewVault("w"), ours: must(certs.NewAuthority()), theirs: must(certs.NewAuthority())}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen[max(0, len(s.seen)-100):], r)
		s.mu.Unlock()
		handler(w, r)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.TLS = &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return s.theirs.Issue(hello.ServerName)
		},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	_, s.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	s.placeholder = s.bind(secret.Binding{})

	opts := options(gate.Policy{
		Rules: must(gate.ParseRules(nil, nil, []string{"Net(*.example.com)", "Net(127.0.0.1)"})),
	})
	opts.Roots = certs.Roots{s.theirs.Root.Raw}.Pool
	opts.Record = func(e Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !slices.Contains(s.events, e) {
			s.events = append(s.events, e)
		}
	}
	s.Proxy = New(opts)
	s.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	s.address = listener.Addr().String()
	go s.Serve(listener, s.secrets())
	return s
}

func (s *site) secrets() Secrets {
	return Secrets{Vault: s.vault, Authority: func() (*certs.Authority, error) { return s.ours, nil }}
}

func (s *site) bind(b secret.Binding) string {
	b.Name, b.Value, b.Hosts = "TOKEN", value, append(b.Hosts, "api.example.com:"+s.port)
	return must(s.vault.Bind(b))
}

func (s *site) url(host, path string) string {
	return "https://" + host + ".example.com:" + s.port + path
}

func (s *site) requests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func (s *site) recorded() []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events)
}

func (s *site) last() *http.Request {
	s.t.Helper()
	seen := s.requests()
	if len(seen) == 0 {
		s.t.Fatal("the server got no request")
	}
	return seen[len(seen)-1]
}

func (s *site) transport(scheme string, http2 bool) *http.Transport {
	transport := &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: scheme, Host: s.address}), ForceAttemptHTTP2: http2,
		TLSClientConfig:    &tls.Config{RootCAs: certs.Roots{s.ours.Root.Raw, s.theirs.Root.Raw}.Pool()},
		DisableCompression: true,
	}
	s.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

func (s *site) request(method, url string, body io.Reader) *http.Request {
	r := must(http.NewRequestWithContext(s.t.Context(), method, url, body))
	r.Header.Set("Authorization", "Bearer "+s.placeholder)
	return r
}

// answer is a response whose body has been read, as far as that went.
type answer struct {
	http.Response
	body string
	err  error
}

func send(transport http.RoundTripper, r *http.Request) answer {
	response, err := (&http.Client{Transport: transport}).Do(r)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{*response, string(body), err}
}

func (s *site) get(url string) answer {
	return send(s.transport("http", true), s.request("GET", url, nil))
}

func nothing(http.ResponseWriter, *http.Request) {}

func bothVersions(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("HTTP1", func(t *testing.T) { test(t, false) })
	t.Run("HTTP2", func(t *testing.T) { test(t, true) })
}

func TestTheValueGoesOnlyIntoAuthenticationHeaders(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprint(w, !strings.Contains(string(body), value))
		})
		for _, scheme := range []string{"http", "socks5"} {
			path := "/a%2Fb/" + s.placeholder + "?key=" + s.placeholder + ";x"
			r := s.request("POST", s.url("api", path), strings.NewReader(s.placeholder))
			r.SetBasicAuth("me", s.placeholder)
			for _, name := range []string{"X-Api-Key", "User-Agent", "Cookie"} {
				r.Header.Set(name, s.placeholder)
			}
			got := send(s.transport(scheme, http2), r)
			if got.body != "true" || (got.ProtoMajor == 2) != http2 {
				t.Fatalf("%s: %s %q, %v", scheme, got.Proto, got.body, got.err)
			}
			sent := s.last()
			if _, password, _ := sent.BasicAuth(); password != value || sent.Header.Get("X-Api-Key") != value {
				t.Errorf("the server did not get the value: %v", sent.Header)
			}
			if sent.RequestURI != path || sent.UserAgent() != s.placeholder ||
				sent.Header.Get("Cookie") != s.placeholder {
				t.Errorf("more was changed: %s %v", sent.RequestURI, sent.Header)
			}
		}
		host := "api.example.com:" + s.port
		if want := []Event{{Target: host}, {Target: host, Secret: "TOKEN"}}; !slices.Equal(s.recorded(), want) {
			t.Errorf("recorded %v", s.recorded())
		}
	})
}

func TestOtherHostsAreTunnelledAlsoAfterARedirect(t *testing.T) {
	var s *site
	s = newSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			// Go's client keeps the header for a subdomain.
			http.Redirect(w, r, s.url("other.api", "/"), http.StatusFound)
		}
	})
	got := s.get(s.url("api", "/away"))
	if got.err != nil || got.TLS.PeerCertificates[0].CheckSignatureFrom(s.theirs.Root) != nil {
		t.Fatalf("TLS was ended for a host that has no secret: %v", got.err)
	}
	if sent := s.last().Header.Get("Authorization"); sent != "Bearer "+s.placeholder {
		t.Errorf("the other host got %q", sent)
	}
}

func TestTheTargetTheTLSNameAndTheHostMustAgree(t *testing.T) {
	bothVersions(t, func(t *testing.T, http2 bool) {
		s := newSite(t, nothing)
		for _, host := range []string{"other.example.com:" + s.port, "api.example.com:1"} {
			r := s.request("GET", s.url("api", "/"), nil)
			r.Host = host
			if got := send(s.transport("http", http2), r); got.StatusCode != http.StatusMisdirectedRequest {
				t.Errorf("%s: %d, %v", host, got.StatusCode, got.err)
			}
		}
		transport := s.transport("http", http2)
		transport.TLSClientConfig.ServerName = "other.example.com"
		if got := send(transport, s.request("GET", s.url("api", "/"), nil)); got.err == nil {
			t.Errorf("another TLS name: %d", got.StatusCode)
		}
		if len(s.requests()) > 0 || len(s.recorded()) != 2 {
			t.Errorf("sent %v, recorded %v", s.requests(), s.recorded())
		}
	})
}

func TestABoundHostStillHasToBeAllowedAndVerified(t *testing.T) {
	s := newSite(t, nothing)
	s.bind(secret.Binding{Hosts: []string{"api.example.org:" + s.port}})
	if got := s.get("https://api.example.org:" + s.port); got.err == nil {
		t.Errorf("a host that is not allowed: %d", got.StatusCode)
	}
	s.opts.Roots = x509.NewCertPool
	if got := s.get(s.url("api", "/")); got.StatusCode != http.StatusBadGateway ||
		!strings.Contains(got.body, "ca_files") {
		t.Errorf("an unknown authority: %d %q, %v", got.StatusCode, got.body, got.err)
	}
	if len(s.requests()) > 0 || slices.ContainsFunc(s.recorded(), func(e Event) bool { return e.Secret != "" }) {
		t.Errorf("sent %v, recorded %v", s.requests(), s.recorded())
	}
}

func TestPlainHTTPGetsTheValueOnlyIfItIsNamed(t *testing.T) {
	s := newSite(t, nothing)
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+value, " ", r.Header.Get("Authorization"))
	}))
	defer plain.Close()
	address := strings.Replace(plain.URL, "127.0.0.1", "plain.example.com", 1)
	for _, scheme := range []string{"http", "socks5"} {
		s.bind(secret.Binding{Hosts: []string{strings.TrimPrefix(address, "http://")}})
		got := send(s.transport(scheme, false), s.request("GET", address, nil))
		if got.StatusCode != http.StatusForbidden || !strings.Contains(got.body, "unencrypted") {
			t.Errorf("%s, bound for TLS: %d %q, %v", scheme, got.StatusCode, got.body, got.err)
		}
		s.bind(secret.Binding{Hosts: []string{address}})
		got = send(s.transport(scheme, false), s.request("GET", address, nil))
		if got.body != "true Bearer "+s.placeholder || got.Close != (scheme == "http") {
			t.Errorf("%s, bound for plain HTTP: %q, closed %v, %v", scheme, got.body, got.Close, got.err)
		}
	}

	// The same server as a port of the host.
	s.bind(secret.Binding{Hosts: []string{plain.Listener.Addr().String()}})
	port := netip.MustParseAddrPort(plain.Listener.Addr().String()).Port()
	direct := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		inside, outside := net.Pipe()
		go s.ServeLocal(t.Context(), outside, port, s.secrets())
		return inside, nil
	}}
	defer direct.CloseIdleConnections()
	if got := send(direct, s.request("GET", plain.URL, nil)); got.body != "true Bearer "+s.placeholder {
		t.Errorf("a port of the host: %q, %v", got.body, got.err)
	}
}

func TestADroppedSecretIsGoneFromOpenConnections(t *testing.T) {
	s := newSite(t, nothing)
	transport := s.transport("http", true)
	send(transport, s.request("GET", s.url("api", "/"), nil))
	s.vault.Drop("TOKEN")
	send(transport, s.request("GET", s.url("api", "/"), nil))
	if seen := s.requests(); len(seen) != 2 || seen[1].Header.Get("Authorization") != "Bearer "+s.placeholder {
		t.Errorf("the server got %v", seen)
	}
}
