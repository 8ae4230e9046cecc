package kubernetes

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/gittest"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/kubernetes/internal/kube"
)

// A reply is what an API server does with one request.
type reply func(http.ResponseWriter)

func refusal(code int, reason, message string) reply {
	return func(w http.ResponseWriter) {
		w.WriteHeader(code)
		fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q,
			"message": %q}`, code, reason, message)
	}
}

func reset(w http.ResponseWriter) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

func guestIs(state string) reply {
	return func(w http.ResponseWriter) {
		fmt.Fprintf(w, `{"status": {"containerStatuses": [{"name": %q, "image": "img", "state": %s}]}}`,
			guestContainer, state)
	}
}

func waiting(reason, message string) reply {
	return guestIs(fmt.Sprintf(`{"waiting": {"reason": %q, "message": %q}}`, reason, message))
}

// script has the replies to requests such as "POST pods", in their order.
type script map[string][]reply

// startPod runs a start up to a running Pod. What the script has no reply for succeeds.
func startPod(t *testing.T, replies script) (unused int, _ error) {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, resource, _ := strings.Cut(r.URL.Path, "/namespaces/default/")
		request := r.Method + " " + resource
		if path.Dir(resource) != "." {
			request = r.Method + " one of " + path.Dir(resource)
		}
		w.Header().Set("Content-Type", "application/json")
		switch next := replies[request]; {
		case len(next) > 0:
			replies[request] = next[1:]
			next[0](w)
		case request == "GET one of pods":
			guestIs(`{"running": {}}`)(w)
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	defer server.Close()
	dir := t.TempDir()
	gittest.Write(t, dir, map[string]string{
		"config": fmt.Sprintf("current-context: c\ncontexts: [{name: c, context: {cluster: k}}]\n"+
			"clusters: [{name: k, cluster: {server: %q}}]\n", server.URL),
	})
	target, err := kube.Target{Kubeconfig: filepath.Join(dir, "config")}.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	s := start{
		Options:   Options{VolumeBytes: 1, ScheduleWait: time.Hour},
		workspace: newWorkspace(&kube.Client{Target: target}, provider.Place{Workspace: "w"}),
		spec:      provider.Spec{Lease: time.Minute, Progress: func(string) {}},
	}
	err = s.prepare(t.Context())
	if err == nil {
		err = s.createPod(t.Context())
	}
	mu.Lock()
	defer mu.Unlock()
	for _, left := range replies {
		unused += len(left)
	}
	return unused, explain(t.Context(), fault.SandboxUnavailable, err)
}

func TestAStartOutlastsWhatPassesAndNothingElse(t *testing.T) {
	t.Parallel()
	var (
		collision = refusal(409, "Conflict", `Operation cannot be fulfilled on resourcequotas "q"`)
		exists    = refusal(409, "AlreadyExists", "it already exists")
		full      = refusal(403, "Forbidden", `pods "p" is forbidden: exceeded quota: q, requested: pods=1`)
		outage    = waiting("ErrImagePull", "unexpected status: 503 Service Unavailable")
		backOff   = waiting("ImagePullBackOff", `Back-off pulling image "img"`)
	)
	for name, c := range map[string]struct {
		replies script
		code    fault.Code
		says    string
	}{
		"a quota's conflict is not a claim that exists": {
			replies: script{
				"GET one of persistentvolumeclaims": {refusal(404, "NotFound", "")},
				"POST persistentvolumeclaims":       {collision, collision, exists}, "POST pods": {collision},
			},
		},
		"a quota that is not counted yet": {
			replies: script{"POST pods": {refusal(403, "Forbidden", "status unknown for quota: q, resources: pods")}},
		},
		"a creation whose answer is lost": {replies: script{"POST pods": {reset, exists}}},
		"failures while polling": {replies: script{
			"GET pods":        {refusal(429, "TooManyRequests", "slow down")},
			"GET one of pods": {refusal(500, "InternalError", "leader changed"), reset, refusal(504, "Timeout", "")},
		}},
		"a registry's hiccup": {replies: script{"GET one of pods": {outage, outage, backOff, outage, backOff}}},
		"a registry's outage": {
			replies: script{"GET one of pods": {outage, backOff, outage, backOff, outage}},
			code:    fault.SandboxUnavailable, says: "503 Service Unavailable",
		},
		"a missing image": {
			replies: script{"GET one of pods": {waiting("ErrImagePull", `failed to resolve "img": img: not found`)}},
			code:    fault.SandboxUnavailable, says: "cannot get the image img",
		},
		"a full quota": {
			replies: script{"POST pods": {full, full, full, full, full, full, full, full}},
			code:    fault.Limit, says: "exceeded quota: q",
		},
		"a lack of rights": {
			replies: script{"POST pods": {refusal(403, "Forbidden", "cannot create resource")}},
			code:    fault.SandboxUnavailable, says: "the cluster refused",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			unused, err := startPod(t, c.replies)
			f := cmp.Or(fault.From(err), &fault.Error{})
			if f.Code != c.code || !strings.Contains(f.Message, c.says) || err == nil && unused > 0 {
				t.Errorf("got %v, with %d replies unused", err, unused)
			}
		})
	}
}
