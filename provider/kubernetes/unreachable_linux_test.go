package kubernetes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/berthtest"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/kubernetes"
)

func TestAClusterIsNotContactedUnaskedAndOneThatFailsLeavesNothing(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"kind": "Status", "status": "Failure", "code": 503, "message": "etcd is down"}`)
	}))
	defer down.Close()
	home, repo := gittest.Dir(t), gittest.New(t, map[string]string{"a": "a\n"})
	gittest.Write(t, home, map[string]string{
		"kubeconfig": fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: k}}]\n"+
			"clusters: [{name: k, cluster: {server: %q}}]\n", down.URL),
	})
	r := berthtest.Open(t, berth.Options{
		Home: home, Providers: []provider.Provider{kubernetes.New(kubernetes.Options{Image: "any"})},
	})
	r.Ctx = berth.WithEnv(r.Ctx, append(gittest.Env(), "KUBECONFIG="+filepath.Join(home, "kubeconfig")))
	_, err := r.GC(r.Ctx)
	berthtest.Must(t, err)
	if requests.Load() != 0 {
		t.Error("gc contacted a cluster that berth has never used")
	}
	_, err = r.Create(r.Ctx, api.CreateRequest{Dir: repo, Name: "task", Provider: "kubernetes"})
	if f := berthtest.Fails(t, err, fault.SandboxUnavailable); !strings.Contains(f.Message, "etcd is down") {
		t.Errorf("got %q", f.Message)
	}
	_, err = r.Find(r.Ctx, repo, "task")
	berthtest.Fails(t, err, fault.NotFound)
}
