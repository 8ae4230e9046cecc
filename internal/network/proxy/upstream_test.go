package proxy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/protocol/wire"
)

// behindCompany puts a site behind a proxy that demands a password, and alone can look names up.
func behindCompany(s *site, encrypted bool, password string) (asked *atomic.Int32) {
	asked = new(atomic.Int32)
	company := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		given := r.Header.Get("Proxy-Authorization")
		switch {
		case given != "Basic "+basicCredentials(url.UserPassword("me", "p@ss word")):
			http.Error(w, "not "+given, http.StatusProxyAuthRequired)
		case r.Method != http.MethodConnect:
			fmt.Fprint(w, r.RequestURI, " ", given)
		default:
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\n")
			wire.Join(conn, must(net.Dial("tcp", "127.0.0.1:"+s.port)))
		}
	}))
	s.t.Cleanup(company.Close)
	if encrypted {
		company.StartTLS()
		s.opts.Roots = certs.Roots{s.theirs.Root.Raw, company.Certificate().Raw}.Pool
	} else {
		company.Start()
	}
	address := must(url.Parse(company.URL))
	address.User = url.UserPassword("me", password)
	upstream := UpstreamOf([]string{"HTTPS_PROXY=" + address.String()})
	s.opts.Upstream = func() Upstream { return upstream }
	s.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return nil, &net.DNSError{} }
	return asked
}

func TestEverythingGoesThroughTheCompanysProxy(t *testing.T) {
	for _, encrypted := range []bool{false, true} {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+value, r.Header.Get("Proxy-Authorization"))
		})
		asked := behindCompany(s, encrypted, "p@ss word")
		for address, want := range map[string]string{
			s.url("api", "/"): "true", s.url("other", "/"): "false",
			"http://plain.example.com/a": "http://plain.example.com/a Basic xxxxxxxxxxxxxxxx",
		} {
			if got := s.get(address); got.body != want {
				t.Errorf("%s: %q, %v", address, got.body, got.err)
			}
		}
		for _, address := range []string{"https://blocked.example.org", "http://blocked.example.org"} {
			if got := s.get(address); got.StatusCode == http.StatusOK || asked.Load() != 3 {
				t.Errorf("%s: %d, after %d requests", address, got.StatusCode, asked.Load())
			}
		}
	}
}

func TestAWrongPasswordIsExplainedAndNotShown(t *testing.T) {
	s := newSite(t, nothing)
	behindCompany(s, false, "hunter2")
	if got := s.get(s.url("api", "/")); !strings.Contains(got.body, "407") || strings.Contains(got.body, "hunter2") {
		t.Errorf("%q, %v", got.body, got.err)
	}
}

func TestASOCKSProxyCanBeUpstream(t *testing.T) {
	outer, inner := newSite(t, nothing), newSite(t, nothing)
	outer.vault.Drop("TOKEN")
	inner.opts.Upstream = func() Upstream { return Upstream{Tunnels: "socks5h://" + outer.address} }
	if got := inner.get(inner.url("api", "/")); got.StatusCode != http.StatusOK || len(outer.recorded()) != 1 {
		t.Errorf("%q, %v; the outer proxy saw %v", got.body, got.err, outer.recorded())
	}
}

func TestWhichProxyATargetGets(t *testing.T) {
	env := UpstreamOf([]string{"https_proxy=tls:1", "HTTP_PROXY=plain:1", "NO_PROXY=.corp.example, 10.0.0.0/8"})
	set := env.With(config.Network{Proxy: "http://set:1", Direct: []string{"near.example"}})
	for i, c := range []struct {
		upstream   Upstream
		host, want string
		plain      bool
	}{
		{env, "a.example", "tls:1", false}, {env, "a.example", "plain:1", true}, {env, "a.corp.example.", "", false},
		{env, "10.1.2.3", "", false}, {env, "localhost", "", false}, {env, "127.0.0.1", "", true},
		{set, "a.example", "set:1", true}, {set, "near.example", "", false}, {set, "a.corp.example", "", false},
		{env.With(config.Network{Proxy: config.NoProxy}), "a.example", "", false},
	} {
		via, err := c.upstream.route(target{c.host, 443}, c.plain)
		if err != nil || (via == nil) != (c.want == "") || via != nil && via.Host != c.want {
			t.Errorf("case %d: %v, %v", i, via, err)
		}
	}
	if _, err := (Upstream{Tunnels: "ftp://proxy"}).route(target{"a.example", 443}, false); err == nil {
		t.Error("a proxy that cannot be used was passed over")
	}
}

func TestAddressesAreStillJudgedBehindAProxy(t *testing.T) {
	policy := policyOf(t, "", "Net Net(wiki.corp:443)")
	for line, allowed := range map[string]bool{
		"a.example": true, "a.example 203.0.113.7": true, "wiki.corp": true,
		"a.example 203.0.113.7 10.0.0.1": false, "10.0.0.1 10.0.0.1": false,
		"intranet": false, "db.internal.": false, "167772161": false, "0xa.0x1": false,
	} {
		words := strings.Fields(line)
		var addresses []netip.Addr
		for _, word := range words[1:] {
			addresses = append(addresses, netip.MustParseAddr(word))
		}
		if blocked := judgeForUpstream(policy, target{words[0], 443}, addresses); (blocked == nil) != allowed {
			t.Errorf("%s: %v", line, blocked)
		}
	}
}
