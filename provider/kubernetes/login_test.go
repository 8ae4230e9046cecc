package kubernetes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/provider/kubernetes"
)

func TestALoginProgramGetsNoSecretAndItsTokenServesOneCaller(t *testing.T) {
	t.Parallel()
	var (
		mu     sync.Mutex
		tokens []string
	)
	cluster := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		tokens = append(tokens, r.Header.Get("Authorization"))
		fmt.Fprint(w, `{"items": []}`)
	}))
	defer cluster.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	text := fmt.Sprintf(`current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters: [{name: k, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1,
  command: /bin/sh, args: [-c, %q, %q]}}}]
`, cluster.URL, `printf . >>"$0"; echo "{\"status\": {\"token\": \"for-$WHO$WHOSE_KEY$(cat "$0")\"}}"`,
		kubeconfig+".logins")
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	p := kubernetes.New(kubernetes.Options{Kubeconfig: kubeconfig})
	for _, who := range []string{"first", "second", "second"} {
		c := caller.Caller{
			Env: []string{"HOME=/nonexistent", "WHO=" + who}, Secrets: caller.NewSecrets([]string{"WHOSE_KEY=x"}),
		}
		if _, err := p.List(caller.With(t.Context(), c), "installation"); err != nil {
			t.Fatal(err)
		}
	}
	mu.Lock()
	defer mu.Unlock()
	// The dots count the logins: even callers with one environment share none.
	want := []string{"Bearer for-first.", "Bearer for-second..", "Bearer for-second..."}
	if got := slices.Compact(tokens); !slices.Equal(got, want) {
		t.Errorf("the cluster saw %q", got)
	}
}
