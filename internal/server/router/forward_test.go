package router

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

// leasedTo returns a fleet in which the replica at a listener holds a workspace.
func leasedTo(t *testing.T, l net.Listener, ttl time.Duration) (Fleet, store.Key) {
	fleet := Fleet{Store: newStore(t), Address: "http://127.0.0.1:1", Transport: &http.Transport{}}
	record, err := fleet.Store.Create(t.Context(), store.Record{
		Key: store.Key{Tenant: "a", ID: "w"}, Name: "w", State: api.Active, Data: []byte("{}"),
	},
		store.Holder{ID: "other", Address: "http://" + l.Addr().String(), TTL: ttl}, 0)
	must(t, err)
	return fleet, record.Key
}

func listen(t *testing.T) net.Listener {
	t.Parallel()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func TestARequestForADeadReplicaIsLeftUntouched(t *testing.T) {
	l := listen(t)
	fleet, key := leasedTo(t, l, time.Minute)
	l.Close()
	w, r := httptest.NewRecorder(), httptest.NewRequest("POST", "/", strings.NewReader("body"))
	answered := fleet.Forward(w, r, key)
	if body, _ := io.ReadAll(r.Body); answered || string(body) != "body" || w.Body.Len() > 0 {
		t.Errorf("answered %v with %q, and left the body %q", answered, w.Body, body)
	}
}

func TestARequestToAPausedReplicaEndsAsUnknown(t *testing.T) {
	fleet, key := leasedTo(t, listen(t), 2*time.Second) // the kernel accepts, and nobody answers
	w := httptest.NewRecorder()
	if !fleet.Forward(w, httptest.NewRequest("POST", "/", nil), key) ||
		!strings.Contains(w.Body.String(), "outcome_unknown") {
		t.Errorf("got %q", w.Body)
	}
}

func TestARequestMakesOneHopAtMost(t *testing.T) {
	l := listen(t)
	fleet, key := leasedTo(t, l, time.Minute)
	replica := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !fleet.Forward(w, r, key) {
			w.WriteHeader(http.StatusTeapot)
		}
	})
	go http.Serve(l, replica) //nolint:errcheck // it ends with the listener
	w := httptest.NewRecorder()
	if !fleet.Forward(w, httptest.NewRequest("GET", "/", nil), key) || w.Code != http.StatusTeapot {
		t.Errorf("got %d", w.Code)
	}
}
