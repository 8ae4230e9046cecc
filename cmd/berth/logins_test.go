package main

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/berth/berth/internal/dev/modeltest"
	"github.com/berth/berth/internal/network/certs"
	"github.com/berth/berth/internal/protocol/wire"
)

// vendor is a model behind a login whose refresh tokens work once. As real ones may,
// it ends the login when one is used again. Tokens carry their generation.
type vendor struct {
	model http.Handler
	log   string

	mu         sync.Mutex
	generation int
	revoked    bool
}

func accessToken(generation int, expires time.Time) string {
	// Without a user, Codex takes each renewal for a change of account, and cancels its requests.
	claims := fmt.Sprintf(`{"exp": %d,
		"https://api.openai.com/auth": {"chatgpt_account_id": "account", "chatgpt_user_id": "user"}}`, expires.Unix())
	return fmt.Sprintf("e30.%s.access%d", base64.RawURLEncoding.EncodeToString([]byte(claims)), generation)
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/oauth/token") {
		v.refresh(w, r)
		return
	}
	v.mu.Lock()
	valid := v.generation > 0 && !v.revoked &&
		strings.HasSuffix(r.Header.Get("Authorization"), fmt.Sprint(".access", v.generation))
	v.mu.Unlock()
	if r.Header.Get("Upgrade") != "" { // which makes Codex do without WebSockets
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	}
	if !valid {
		http.Error(w, `{"error": {"type": "authentication_error", "code": "token_expired"}}`, http.StatusUnauthorized)
		return
	}
	if strings.HasSuffix(r.URL.Path, "/accounts/check") { // Codex asks where its account is served
		fmt.Fprint(w, `{"accounts": [{"id": "account", "plan_type": "plus",
			"workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}]}`)
		return
	}
	if r.Header.Get("Content-Encoding") != "" { // the script is empty, so the request does not matter
		r.Body = io.NopCloser(strings.NewReader("{}"))
	}
	v.model.ServeHTTP(w, r)
}

func (v *vendor) refresh(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Token string `json:"refresh_token"`
	}
	_ = json.NewDecoder(r.Body).Decode(&request) // then it has no token
	v.mu.Lock()
	v.revoked = v.revoked || request.Token != fmt.Sprint("refresh", v.generation)
	v.generation++
	generation, outcome := v.generation, map[bool]string{false: "renewed", true: "reused"}[v.revoked]
	before, _ := os.ReadFile(v.log)
	_ = os.WriteFile(v.log, fmt.Appendln(before, outcome), 0o644) // the script misses the line
	v.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Connection", "close")
	if outcome == "reused" {
		http.Error(w, `{"error": {"code": "refresh_token_reused"}}`, http.StatusUnauthorized)
		return
	}
	time.Sleep(300 * time.Millisecond) // so that others come meanwhile
	fmt.Fprintf(w, `{"access_token": %q, "refresh_token": "refresh%d", "expires_in": 3600,
		"scope": "user:inference user:profile"}`,
		accessToken(generation, time.Now().Add(time.Hour)), generation)
}

// vendor ADDRESS serves one at $VENDOR, with its token host at $TOKENS. $EXPIRED is an access
// token that says so, $REFUSED one that does not, and refresh0 renews either.
// $WORK/refreshes gets a line for each attempt. Through the proxy at $STANDIN, it is every
// HTTPS host, under the root in $WORK/root.pem.
func cmdVendor(ts *testscript.TestScript, neg bool, args []string) {
	usage(ts, !neg && len(args) == 1, "vendor ADDRESS")
	log := filepath.Join(ts.Getenv("WORK"), "refreshes")
	ts.Check(os.WriteFile(log, nil, 0o644))
	server := &http.Server{Handler: &vendor{model: modeltest.New("", func([]string) {}), log: log}}
	ts.Defer(func() { _ = server.Close() })
	for _, name := range []string{"VENDOR", "TOKENS"} {
		listener, err := net.Listen("tcp", args[0]+":0")
		ts.Check(err)
		go func() { _ = server.Serve(listener) }() // it ends when it is closed
		ts.Setenv(name, listener.Addr().String())
	}
	standIn(ts, server.Handler)
	ts.Setenv("EXPIRED", accessToken(0, time.Now().Add(-time.Hour)))
	ts.Setenv("REFUSED", accessToken(0, time.Now().Add(time.Hour)))
}

// standIn serves a proxy that leads every tunnel to a handler, and to nothing else.
func standIn(ts *testscript.TestScript, handler http.Handler) {
	authority := newAuthority(ts)
	site := httptest.NewUnstartedServer(handler)
	site.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return authority.Issue(hello.ServerName)
	}}
	site.StartTLS()
	ts.Defer(site.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		server, err := net.Dial("tcp", site.Listener.Addr().String())
		if err != nil {
			return
		}
		defer server.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		wire.Join(client, server)
	}))
	ts.Defer(proxy.Close)
	ts.Setenv("STANDIN", proxy.URL)
}

// newAuthority writes its root to $WORK/root.pem.
func newAuthority(ts *testscript.TestScript) *certs.Authority {
	authority, err := certs.NewAuthority()
	ts.Check(err)
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Root.Raw})
	ts.Check(os.WriteFile(filepath.Join(ts.Getenv("WORK"), "root.pem"), root, 0o644))
	return authority
}
