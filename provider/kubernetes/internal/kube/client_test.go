package kube

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/dev/gittest"
)

// server admits the token "good", and names each object after its request's path.
func server(t *testing.T) (url, ca string) {
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer good":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Header.Get("Impersonate-User") != "":
			fmt.Fprintf(w, `{"metadata": {"name": "/api/v1/namespaces/%s/pods/p"}}`, r.Header.Get("Impersonate-User"))
		case r.URL.Query().Get("limit") == "":
			fmt.Fprintf(w, `{"metadata": {"name": %q}}`, r.URL.Path)
		case r.URL.Query().Get("continue") == "":
			fmt.Fprint(w, `{"metadata": {"continue": "more"}, "items": [{"metadata": {"name": "first"}}]}`)
		default:
			fmt.Fprint(w, `{"items": [{"metadata": {"name": "second"}}]}`)
		}
	}))
	t.Cleanup(s.Close)
	return s.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))
}

func config(cluster, user string) string {
	return "current-context: c\ncontexts:\n- {name: c, context: {cluster: k, user: u, namespace: team}}\n" +
		"clusters:\n- {name: k, cluster: {" + cluster + "}}\nusers:\n- {name: u, user: {" + user + "}}\n"
}

func TestKubeconfigsAreReadAsKubectlDoes(t *testing.T) {
	t.Parallel()
	url, ca := server(t)
	inline := fmt.Sprintf("server: %q, certificate-authority-data: %s",
		url, base64.StdEncoding.EncodeToString([]byte(ca)))
	// The first login is refused, as one is that has been revoked.
	const login = `#!/bin/sh
		case $KUBERNETES_EXEC_INFO in *'"server":"https'*) ;; *) exit 1;; esac
		token=$1$REST; [ -e "$HOME/asked" ] || token=revoked; : >"$HOME/asked"
		echo "{\"status\": {\"token\": \"$token\"}}"`
	const version = "apiVersion: client.authentication.k8s.io/v1, interactiveMode: IfAvailable"
	for name, c := range map[string]struct {
		files  map[string]string
		target Target
		// want is the namespace that is reached, or a part of the error.
		want string
		code fault.Code
	}{
		"a token": {
			files: map[string]string{"a": config(inline, "token: good, username: ''")}, want: "team",
		},
		"CRLF and a BOM": {
			files: map[string]string{
				"a": "\ufeff" + strings.ReplaceAll(config(inline, "token: good"), "\n", "\r\n"),
			}, want: "team",
		},
		"a namespace is chosen": {
			files: map[string]string{"a": config(inline, "token: good")}, target: Target{Namespace: "other"},
			want: "other",
		},
		"files beside it": {want: "team", files: map[string]string{
			"a": config(fmt.Sprintf("server: %q, certificate-authority: ca", url), "tokenFile: token"), "ca": ca,
			"token": "good\n"}},
		"the first file wins": {want: "team", files: map[string]string{
			"a": "users:\n- {name: u, user: {token: good}}\n", "b": config(inline, "token: bad")}},
		"a login program on the caller's PATH": {want: "team", files: map[string]string{
			"a": config(inline, "exec: {"+version+
				", command: log-in, args: [go], env: [{name: REST, value: od}], provideClusterInfo: true}")}},
		"a missing login program": {
			code: fault.SandboxUnavailable, want: "login program absent failed",
			files: map[string]string{"a": config(inline, "exec: {"+version+", command: absent}")},
		},
		"a refused token": {
			code: fault.SandboxUnavailable, want: "does not accept",
			files: map[string]string{"a": config(inline, "token: bad")},
		},
		"an unknown context": {
			code: fault.SandboxUnavailable, want: `no context "prod"`, target: Target{Context: "prod"},
			files: map[string]string{"a": config(inline, "")},
		},
		"impersonation": {
			files: map[string]string{"a": config(inline, "token: good, as: somebody")}, want: "somebody",
		},
		"a login of a retired kind": {code: fault.SandboxUnavailable, want: "cannot be used", files: map[string]string{
			"a": config(inline, "auth-provider: {name: gcp}")}},
		"not YAML": {
			code: fault.SandboxUnavailable, want: "cannot be read", files: map[string]string{"a": "\tusers: ["},
		},
		"an untrusted server": {
			code: fault.Internal, want: "certificate", files: map[string]string{
				"a": config(fmt.Sprintf("server: %q", url), "token: good"),
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			gittest.Write(t, dir, c.files)
			if err := os.WriteFile(filepath.Join(dir, "log-in"), []byte(login), 0o755); err != nil {
				t.Fatal(err)
			}
			env := caller.Environ{
				"HOME=" + dir, "PWD=" + dir, "PATH=" + dir, "KUBECONFIG=a::" + filepath.Join(dir, "b"),
			}
			target, err := c.target.Resolve(env)
			var got Head
			if err == nil {
				got, err = Resource[Head]{"/api/v1", "pods"}.Get(t.Context(), &Client{Target: target, Env: env}, "p")
			}
			if c.code != "" && (!fault.Is(err, c.code) || !strings.Contains(err.Error(), c.want)) {
				t.Errorf("got %v, want %s with %q", err, c.code, c.want)
			} else if c.code == "" && got.Name != "/api/v1/namespaces/"+c.want+"/pods/p" {
				t.Errorf("reached %q: %v", got.Name, err)
			}
		})
	}
}

func TestAListHasEveryPage(t *testing.T) {
	t.Parallel()
	url, ca := server(t)
	home := t.TempDir()
	gittest.Write(t, home, map[string]string{
		".kube/ca": ca, ".kube/config": config(fmt.Sprintf("server: %q, certificate-authority: ca", url),
			"token: good"),
	})
	target, err := Target{}.Resolve(caller.Environ{"HOME=" + home})
	if err != nil {
		t.Fatal(err)
	}
	all, err := Resource[Head]{"/api/v1", "pods"}.List(t.Context(), &Client{Target: target}, "labelSelector", "a=b")
	if err != nil || len(all) != 2 || all[1].Name != "second" {
		t.Errorf("got %v, %v", all, err)
	}
}

func TestAProcessThatCannotStartGivesTheReasonToItsReader(t *testing.T) {
	t.Parallel()
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "/forbidden/") {
			http.Error(w, "no upgrades here", http.StatusBadRequest)
			return
		}
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w,
			`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 403, "message": "not yours"}`)
	}))
	defer s.Close()
	dir := t.TempDir()
	gittest.Write(t, dir, map[string]string{"config": config(fmt.Sprintf("server: %q", s.URL), "")})
	client := &Client{Target: Target{Kubeconfig: filepath.Join(dir, "config"), Context: "c", Namespace: "team"}}

	_, err := io.ReadAll(client.Open(Process{Pod: "forbidden", Container: "c", Argv: []string{"sh"}}))
	if !Is(err, http.StatusForbidden) || err.Error() != "not yours" {
		t.Errorf("a refusal gave %v", err)
	}
	_, err = io.ReadAll(client.Open(Process{Pod: "behind-a-proxy", Container: "c", Argv: []string{"sh"}}))
	if !fault.Is(err, fault.SandboxUnavailable) || !strings.Contains(err.Error(), "no upgrades here") {
		t.Errorf("a server without WebSockets gave %v", err)
	}
}
