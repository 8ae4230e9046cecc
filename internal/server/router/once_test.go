package router

import (
	"encoding/json"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/server/access"
)

func TestAKeyedRequestRunsOnce(t *testing.T) {
	t.Parallel()
	once, who := &Once{Store: newStore(t)}, access.Identity{Name: "ci", Tenant: "a"}
	var runs atomic.Int32
	do := func(o *Once, who access.Identity, request string) (string, error) {
		result, err := o.Do(t.Context(), who, "k", []byte(request), func() (json.RawMessage, error) {
			return []byte(strconv.Itoa(int(runs.Add(1)))), nil
		})
		return string(result), err
	}
	var racing sync.WaitGroup
	for range 8 {
		racing.Go(func() {
			if got, err := do(once, who, "r"); got != "1" || err != nil {
				t.Errorf("got %q, %v; want the first result", got, err)
			}
		})
	}
	racing.Wait()
	if got, _ := do(&Once{Store: once.Store}, who, "r"); got != "1" {
		t.Errorf("after a restart got %q", got)
	}
	_, err := do(once, who, "another request")
	wantCode(t, err, fault.Invalid)
	if got, _ := do(once, access.Identity{Name: "ci", Tenant: "b"}, "r"); got != "2" {
		t.Errorf("another tenant got %q", got)
	}

	must(t, once.Sweep(t.Context(), time.Now().Add(-time.Hour)))
	kept, _ := do(once, who, "r")
	must(t, once.Sweep(t.Context(), time.Now().Add(time.Hour)))
	if swept, _ := do(once, who, "r"); kept != "1" || swept != "3" {
		t.Errorf("got %q before its time and %q after", kept, swept)
	}
}

func TestOnlyARejectedRequestIsRunAgain(t *testing.T) {
	t.Parallel()
	once := &Once{Store: newStore(t)}
	for first, want := range map[fault.Code]struct {
		runs  int
		again fault.Code
	}{
		fault.Busy:           {2, fault.Busy},
		fault.NotReady:       {1, fault.NotReady},
		fault.Canceled:       {1, fault.OutcomeUnknown},
		fault.OutcomeUnknown: {1, fault.OutcomeUnknown},
	} {
		runs := 0
		var err error
		for range 2 {
			_, err = once.Do(t.Context(), access.Identity{}, string(first), nil, func() (json.RawMessage, error) {
				runs++
				return nil, fault.New(first, "no")
			})
		}
		if runs != want.runs || !fault.Is(err, want.again) {
			t.Errorf("after %s: %d runs and %v, want %+v", first, runs, err, want)
		}
	}
}
