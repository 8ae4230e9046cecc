package spare

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/store"
)

func TestRefillHurriesOnceAfterAClaimHasWaited(t *testing.T) {
	state := statedir.Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		p, r := New(Options{State: state}), Recipe{Name: "repo"}
		defer p.close()
		refillsAfter := func(want time.Duration) {
			t.Helper()
			p.Claim(t.Context(), r, "", store.Key{}, "")
			claimed, refilled := time.Now(), make(chan time.Time)
			p.postpone(r.pool(), func() { refilled <- time.Now() })
			if got := (<-refilled).Sub(claimed); got != want {
				t.Errorf("the refill came after %v, want %v", got, want)
			}
		}
		refillsAfter(refillDelay)
		p.start(&task{pool: r.pool(), recycles: true}, func() { time.Sleep(time.Second) })
		refillsAfter(0)
		refillsAfter(refillDelay)
	})
}
