package daemon

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/client"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
)

func TestOnlyLoopbackIsServedWithoutTLS(t *testing.T) {
	for _, c := range []struct {
		options ServeOptions
		ok      bool
	}{
		{ServeOptions{Listen: "127.0.0.1:0"}, true},
		{ServeOptions{Listen: "[::1]:7433"}, true},
		{ServeOptions{Listen: "localhost:7433", Origins: []string{"https://ci.example.com:8443"}}, true},
		{ServeOptions{Listen: ":7433", CertFile: "c", KeyFile: "k"}, true},
		{ServeOptions{Listen: ":7433"}, false},
		{ServeOptions{Listen: "0.0.0.0:7433"}, false},
		{ServeOptions{Listen: "berth.example.com:7433"}, false},
		{ServeOptions{Listen: "7433"}, false},
		{ServeOptions{Listen: ":7433", CertFile: "c"}, false},
		{ServeOptions{Listen: ":7433", CertFile: "c", KeyFile: "k", Store: "postgres://db.example.com/berth"}, false},
		{ServeOptions{Listen: "127.0.0.1:0", Advertise: "http://berth.example.com"}, false},
		{ServeOptions{Listen: "127.0.0.1:0", Origins: []string{"*"}}, false},
		{ServeOptions{Listen: "127.0.0.1:0", Origins: []string{"https://ci.example.com/"}}, false},
	} {
		c.options.Rate = 1
		if (c.options.check() == nil) != c.ok {
			t.Errorf("%+v: %v", c.options, c.options.check())
		}
	}
}

func TestTheServersSecretsAreNotLentToCallers(t *testing.T) {
	for name, want := range map[string]bool{
		"PATH": true, "SSH_AUTH_SOCK": true, "BERTH_STORE": false, "PGPASSWORD": false, "AWS_SECRET_ACCESS_KEY": false,
	} {
		if inherited(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}

// selfSigned makes a certificate for berth.example.com, in one file with its key.
func selfSigned(t *testing.T) (*x509.Certificate, string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"berth.example.com"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	must(t, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return cert, file
}

func TestReplicasThatShareACertificateForwardOverTLS(t *testing.T) {
	t.Parallel()
	ctx := caller.WithEnv(t.Context(), append(gittest.Env(), "BERTH_HOME="+t.TempDir()))
	storage, err := OpenStorage(ctx, "")
	must(t, err)
	defer storage.Close()
	token, err := access.Tokens{Store: storage}.Create(ctx,
		access.Token{Identity: access.Identity{Name: "ci", Tenant: "a", Role: ops.Agent}})
	must(t, err)
	must(t, storage.Repositories().Add(ctx, "a",
		access.Repository{Name: "shop", URL: "file://" + gittest.New(t, map[string]string{"README": "hello"})}))

	cert, file := selfSigned(t)
	trusted := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: cert.DNSNames[0]}
	trusted.RootCAs.AddCert(cert)
	replica := func() (*client.Client, string) {
		life, stop := context.WithCancel(ctx)
		listening, ended := make(chan string, 1), make(chan error, 1)
		go func() {
			defer close(listening)
			ended <- Serve(life, ServeOptions{Listen: "127.0.0.1:0", CertFile: file, KeyFile: file, Rate: 1000},
				slog.New(slog.DiscardHandler),
				func(url string) error { listening <- url; return nil })
		}()
		t.Cleanup(func() { stop(); must(t, <-ended) })
		url := <-listening
		c, err := client.New(client.Options{
			Server: url, Token: token, Transport: &http.Transport{
				TLSClientConfig: trusted.Clone(), ForceAttemptHTTP2: true,
			},
		})
		must(t, err)
		return c, url
	}
	owner, url := replica()
	other, _ := replica()
	_, err = owner.Create(ctx, api.CreateRequest{Name: "fix", Dir: "shop"})
	must(t, err)
	var out strings.Builder
	_, err = other.Named("shop", "fix").Exec(ctx, api.ExecRequest{Argv: []string{"cat", "README"}},
		api.Streams{Stdout: &out})
	must(t, err)
	_, err = other.Named("shop", "fix").ReadFile(ctx, api.FileRequest{Path: "README"}, &out)
	must(t, err)
	if out.String() != "hellohello" {
		t.Errorf("got %q", &out)
	}

	wary, err := client.New(client.Options{Server: url, Token: token})
	must(t, err)
	if _, err := wary.List(ctx, api.ListRequest{}); !fault.Is(err, fault.Invalid) {
		t.Errorf("a client that does not trust the certificate got %v", err)
	}
	if stranger, _ := selfSigned(t); verifyPeer(cert, "berth.example.com", []*x509.Certificate{stranger}) == nil {
		t.Error("a replica with another certificate was trusted")
	}
}
