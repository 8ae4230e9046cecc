package kube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
)

// reread is how long a login is used before its files are read again, since
// tokens and certificates are replaced in place.
const reread = time.Minute

// login is a way to make requests.
type login struct {
	server, token string
	http          *http.Client
	expires       time.Time
}

func logIn(ctx context.Context, t Target, env caller.Environ) (*login, error) {
	c, u, err := t.access()
	if err != nil {
		return nil, err
	}
	l := &login{server: strings.TrimSuffix(c.Server, "/"), token: u.Token, expires: time.Now().Add(reread)}
	ca, caErr := material(c.CAData, c.CAFile)
	cert, certErr := material(u.CertData, u.CertFile)
	key, keyErr := material(u.KeyData, u.KeyFile)
	token, tokenErr := material("", u.TokenFile)
	if l.token = cmp.Or(strings.TrimSpace(string(token)), l.token); u.Exec.Command != "" && l.token == "" && cert == nil {
		got, err := u.Exec.run(ctx, env, c, ca)
		if err != nil {
			return nil, err
		}
		l.token, cert, key, l.expires = got.Token, []byte(got.ClientCertificateData), []byte(got.ClientKeyData), got.ExpirationTimestamp
	}
	transport, err := newTransport(c, ca, cert, key)
	if err := cmp.Or(caErr, certErr, keyErr, tokenErr, err); err != nil {
		return nil, fault.New(fault.SandboxUnavailable, "the credentials for %s cannot be used: %w", c.Server, err).WithHint("check that kubectl works")
	}
	l.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return l, nil
}

func newTransport(c cluster, ca, cert, key []byte) (*http.Transport, error) {
	config := &tls.Config{ServerName: c.ServerName, InsecureSkipVerify: c.Insecure, MinVersion: tls.VersionTLS12}
	if len(ca) > 0 {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("the certificate authority is not PEM")
		}
	}
	if len(cert) > 0 {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	transport := &http.Transport{
		TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second,
	}
	if c.Proxy != "" {
		proxy, err := url.Parse(c.Proxy)
		if err != nil {
			return nil, err
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	return transport, nil
}

// plugin is a program that prints credentials, as the clouds' logins do.
type plugin struct {
	APIVersion  string `yaml:"apiVersion"`
	Command     string
	Args        []string
	Env         []struct{ Name, Value string }
	InstallHint string `yaml:"installHint"`
	ClusterInfo bool   `yaml:"provideClusterInfo"`
}

type credential struct {
	Token, ClientCertificateData, ClientKeyData string
	// ExpirationTimestamp is zero for one that is good until it is refused.
	ExpirationTimestamp time.Time
}

func (p plugin) run(ctx context.Context, env caller.Environ, c cluster, ca []byte) (credential, error) {
	type about struct {
		Server string `json:"server"`
		CA     []byte `json:"certificate-authority-data,omitempty"`
	}
	var request struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Spec       struct {
			Interactive bool   `json:"interactive"`
			Cluster     *about `json:"cluster,omitempty"`
		} `json:"spec"`
	}
	if request.APIVersion, request.Kind = p.APIVersion, "ExecCredential"; p.ClusterInfo {
		request.Spec.Cluster = &about{c.Server, ca}
	}
	info, _ := json.Marshal(request) // plain values always encode

	// Through env, which looks for the command on the caller's PATH.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", append([]string{"--", p.Command}, p.Args...)...)
	cmd.Env, cmd.WaitDelay = slices.Concat(os.Environ(), env, []string{"KUBERNETES_EXEC_INFO=" + string(info)}), time.Second
	for _, v := range p.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	var answer struct{ Status credential }
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(exit.Stderr))
	} else if err == nil && (json.Unmarshal(out, &answer) != nil || answer.Status.Token+answer.Status.ClientKeyData == "") {
		err = errors.New("it printed no credentials")
	}
	if err != nil {
		return credential{}, fault.New(fault.SandboxUnavailable, "the kubeconfig's login program %s failed: %w", p.Command, err).
			WithHint("%s", cmp.Or(strings.TrimSpace(p.InstallHint), "log in again, and check that kubectl works"))
	}
	return answer.Status, nil
}
