package postgres

import (
	"testing"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/dev/need"
	"github.com/berth/berth/internal/dev/pgtest"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/internal/sqlstore"
)

func TestReplicaPausedInATransactionDoesNotBlockATakeover(t *testing.T) {
	t.Parallel()
	need.Env(t, "BERTH_TEST_LONG")
	s, err := Open(t.Context(), pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	r, err := s.Create(t.Context(), store.Record{Key: store.Key{ID: "a"}},
		store.Holder{ID: "paused", TTL: time.Microsecond}, 0)
	if err != nil {
		t.Fatal(err)
	}
	var taken store.Lease
	err = s.blobs.db.Write(t.Context(), sqlstore.PowerLoss, func(tx sqlstore.Tx) error {
		if _, err := tx.Exec(`UPDATE records SET state = 'spoilt'`); err != nil {
			return err
		}
		taken, err = s.Acquire(t.Context(), r.Key, store.Holder{ID: "successor", TTL: time.Hour})
		return err
	})
	if !fault.Is(err, fault.OutcomeUnknown) {
		t.Fatalf("the paused commit ended with %v", err)
	}
	if now, err := s.Get(t.Context(), r.Key); err != nil || now.State != r.State || now.Lease != taken {
		t.Fatalf("got %+v, %v", now, err)
	}
}
