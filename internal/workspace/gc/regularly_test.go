package gc

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/berth/berth/store/sqlite"
)

func TestOneProcessCollectsAtATime(t *testing.T) {
	s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "berth.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	ran := func(interval time.Duration, meanwhile func()) (ran bool) {
		err := inTurn(t.Context(), s, interval, func(context.Context) error {
			ran = true
			meanwhile()
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return ran
	}
	beside := func() {
		if ran(0, func() {}) {
			t.Error("two collected at once")
		}
	}
	if !ran(0, beside) || !ran(time.Hour, beside) {
		t.Error("a collection that was due did not run")
	}
	if ran(time.Hour, func() {}) {
		t.Error("it collected again within the interval")
	}
}
