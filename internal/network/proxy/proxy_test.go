package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth/gate"
)

func policyOf(t *testing.T, deny, allow string) gate.Policy {
	t.Helper()
	rules, err := gate.ParseRules(strings.Fields(deny), nil, strings.Fields(allow))
	if err != nil {
		t.Fatal(err)
	}
	return gate.Policy{Rules: rules}
}

func TestAnAddressThatIsNotPublicNeedsItsOwnPermission(t *testing.T) {
	asked := target{"api.example.com", 443}
	wide := policyOf(t, "", "Net Net(*) Net(*:443) Net(api.example.com)")
	wide.Profile.Network = gate.Allow
	for text := range strings.FieldsSeq(
		`127.0.0.1 127.9.9.9 ::1 0.0.0.0 :: 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 fe80::1 fd00::1
		::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 100.64.0.1 224.0.0.1 255.255.255.255 0.1.2.3`) {
		address := netip.MustParseAddr(text)
		blocked := judgeAddress(wide, asked, address)
		if blocked == nil {
			t.Errorf("%s was allowed", text)
			continue
		}
		if again := judgeAddress(policyOf(t, "", "Net("+blocked.Hosts[1]+")"), asked, address); again != nil ||
			!strings.Contains(blocked.Command(), blocked.Hosts[1]) {
			t.Errorf("%s: the advice %s does not help: %v", text, blocked.Command(), again)
		}
	}
	for text := range strings.FieldsSeq("203.0.113.7 2001:db8::1 64:ff9b::cb00:7107") {
		if blocked := judgeAddress(wide, asked, netip.MustParseAddr(text)); blocked != nil {
			t.Errorf("%s: %v", text, blocked)
		}
	}
	if blocked := judgeAddress(policyOf(t, "Net(203.0.113.7)", "Net"), asked,
		netip.MustParseAddr("::ffff:203.0.113.7")); blocked == nil || blocked.Hosts != nil {
		t.Errorf("a denied address behind an allowed name: %v", blocked)
	}
}

func TestNamesAreJudgedInOneSpelling(t *testing.T) {
	policy := policyOf(t, "Net(bad.example.com)", "Net(*.example.com:443)")
	for text, allowed := range map[string]bool{
		"API.example.com.:443": true, "api.example.com:80": false, "BAD.example.com.:0443": false,
		"notexample.com:443": false,
	} {
		if asked, ok := parseTarget(text); !ok || (judgeName(policy, asked) == nil) != allowed {
			t.Errorf("%s: parsed %v, want allowed %v", text, ok, allowed)
		}
	}
	for _, text := range []string{
		"", "a", "a:0", ":80", "*.example.com:443", "a\x1b[2J:80", " a:80", "[fe80::1%eth0]:80",
		strings.Repeat("a", 300) + ":80",
	} {
		if _, ok := parseTarget(text); ok {
			t.Errorf("%q was accepted", text)
		}
	}
}

// rig is a proxy before an echoing server, to which every name resolves.
type rig struct {
	*Proxy
	listener net.Listener
	port     string
	lookups  atomic.Int32
}

func newRig(t *testing.T, allow string) *rig {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %d %s", r.RequestURI, len(body), r.Header.Get("Proxy-Authorization"))
	}))
	t.Cleanup(server.Close)
	r := &rig{}
	_, r.port, _ = net.SplitHostPort(server.Listener.Addr().String())
	policy := policyOf(t, "", strings.ReplaceAll(allow, "PORT", r.port))
	r.Proxy = New(options(policy))
	r.lookup = func(context.Context, string, string) ([]netip.Addr, error) {
		r.lookups.Add(1)
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	var err error
	r.listener, err = net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.listener.Close() })
	go r.Serve(r.listener, Secrets{})
	return r
}

func (r *rig) post(scheme, host string, size int) (string, error) {
	transport := &http.Transport{
		Proxy: http.ProxyURL(&url.URL{
			Scheme: scheme, Host: r.listener.Addr().String(), User: url.UserPassword("u", "p"),
		}),
	}
	defer transport.CloseIdleConnections()
	response, err := (&http.Client{Transport: transport}).Post("http://"+host+":"+r.port+"/a%2Fb?q",
		"", strings.NewReader(strings.Repeat("x", size)))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body)), err
}

func (r *rig) send(t *testing.T, text string) net.Conn {
	conn, err := net.Dial("tcp", r.listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, strings.ReplaceAll(text, "PORT", r.port))
	return conn
}

func TestAllowedHostsAreReachedByEachProtocol(t *testing.T) {
	r := newRig(t, "Net(api.example.com) Net(127.0.0.1:PORT)")
	for _, scheme := range []string{"http", "socks5"} {
		if got, err := r.post(scheme, "api.example.com", 1<<20); got != "200 /a%2Fb?q 1048576 " {
			t.Errorf("%s: %q, %v", scheme, got, err)
		}
	}
	// The tunnel's first bytes arrive with the request for it.
	got, _ := io.ReadAll(r.send(t, "CONNECT api.example.com:PORT HTTP/1.1\r\n\r\nGET /inner HTTP/1.0\r\n\r\n"))
	if !strings.HasPrefix(string(got), "HTTP/1.1 200 ") || !strings.HasSuffix(string(got), "/inner 0 ") {
		t.Errorf("CONNECT: %q", got)
	}
	if n := r.lookups.Load(); n != 3 {
		t.Errorf("%d lookups for 3 connections: the address that is dialled must be the one that was judged", n)
	}
	got, _ = io.ReadAll(r.send(t,
		"GET http://api.example.com:PORT/one HTTP/1.1\r\n\r\nGET http://other.example.com:PORT/two HTTP/1.1\r\n\r\n"))
	if !strings.HasSuffix(string(got), "/one 0 ") {
		t.Errorf("a second request on one connection: %q", got)
	}
}

func TestBlockedHostsAreExplainedAndRemembered(t *testing.T) {
	r := newRig(t, "Net(api.example.com)")
	_, _ = r.post("http", "earlier.example.com", 0)
	blocked := r.Watch()
	if got, err := r.post("http", "other.example.com", 0); !strings.HasPrefix(got, "403 ") ||
		!strings.Contains(got, "berth allow fix other.example.com:"+r.port) {
		t.Errorf("HTTP: %q, %v", got, err)
	}
	if got, err := r.post("socks5", "other.example.com", 0); err == nil {
		t.Errorf("SOCKS: %q", got)
	}
	if r.lookups.Load() != 0 {
		t.Error("a blocked name was looked up")
	}
	if got, _ := r.post("http", "api.example.com", 0); !strings.HasPrefix(got, "403 ") ||
		!strings.Contains(got, "loopback") {
		t.Errorf("an allowed name with a loopback address: %q", got)
	}
	var targets []string
	for _, b := range blocked() {
		targets = append(targets, b.Target)
	}
	if want := []string{"other.example.com:" + r.port, "api.example.com:" + r.port}; !slices.Equal(targets, want) {
		t.Errorf("remembered %v, want %v", targets, want)
	}
}

func TestMalformedRequestsAreRefused(t *testing.T) {
	r := newRig(t, "Net Net(127.0.0.1:PORT)")
	for request, want := range map[string]string{
		"nonsense\r\n\r\n": "HTTP/1.1 400", "GET / HTTP/1.1\r\nHost: a\r\n\r\n": "HTTP/1.1 400",
		"GET ftp://a/ HTTP/1.1\r\n\r\n": "HTTP/1.1 400",
		"\x05\x01\x02":                  "\x05\xff", "\x05\x01\x00\x05\x02\x00\x03\x01a\x00\x50": "\x05\x00\x05\x07",
		"\x05\x01\x00\x05\x01\x00\x03\x00\x00\x50": "\x05\x00\x05\x08",
	} {
		if got, _ := io.ReadAll(r.send(t, request)); !strings.HasPrefix(string(got), want) {
			t.Errorf("%q got %q", request, got)
		}
	}
	got, _ := io.ReadAll(r.send(t, "GET http://a:PORT/ HTTP/1.1\r\nX: "+strings.Repeat("x", 2*maxHeader)+"\r\n\r\n"))
	if r.lookups.Load() != 0 {
		t.Errorf("a header past the limit was acted on: %q", got)
	}
}

func TestClosingTheListenerEndsItsTunnels(t *testing.T) {
	r := newRig(t, "Net(127.0.0.1:PORT)")
	tunnel := bufio.NewReader(r.send(t, "CONNECT 127.0.0.1:PORT HTTP/1.1\r\n\r\n"))
	if line, err := tunnel.ReadString('\n'); !strings.Contains(line, " 200 ") {
		t.Fatal(line, err)
	}
	_ = r.listener.Close()
	if rest, err := io.ReadAll(tunnel); string(rest) != "\r\n" {
		t.Errorf("%q, %v", rest, err)
	}
}
