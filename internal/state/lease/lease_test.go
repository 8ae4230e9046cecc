package lease_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

const ttl = time.Minute

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, code fault.Code, err error) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("got the error %v, want %s", err, code)
	}
}

func open(t *testing.T, dir string) store.Store {
	s, err := sqlite.Open(t.Context(), filepath.Join(dir, "berth.db"))
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// link is a holder's way to a real store. To the store, a holder whose renewals
// are cut off is the same as one that is paused.
type link struct {
	store.Store
	cut, loseAnswers atomic.Bool
}

func (l *link) Renew(ctx context.Context, held store.Lease) (store.Lease, error) {
	if l.cut.Load() {
		return store.Lease{}, errors.New("unreachable")
	}
	return l.Store.Renew(ctx, held)
}

func (l *link) Apply(ctx context.Context, b store.Batch) (store.Record, error) {
	r, err := l.Store.Apply(ctx, b)
	if l.loseAnswers.Load() {
		return store.Record{}, fault.New(fault.OutcomeUnknown, "no answer")
	}
	return r, err
}

func draft() record.Workspace {
	return record.Workspace{
		Record: store.Record{Key: store.Key{Tenant: "acme", ID: "w1"}, Name: "fix", State: api.Active},
	}
}

// holding runs a test on a fake clock, with a lease on a record of some size.
func holding(t *testing.T, maxRecord int, test func(*testing.T, *link, *lease.Lease)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s, w := &link{Store: open(t, t.TempDir())}, draft()
		w.ForkedAt = strings.Repeat("#", 2000)
		r, err := w.Encode()
		check(t, err)
		w.Record, err = s.Create(t.Context(), r, store.Holder{ID: "first", TTL: ttl}, 0)
		check(t, err)
		l := lease.Hold(s, w, time.Now(), maxRecord)
		defer func() { check(t, l.Release(t.Context())) }()
		test(t, s, l)
	})
}

func takeOver(t *testing.T, l *lease.Lease) error {
	_, err := l.Store().Acquire(t.Context(), l.Key(), store.Holder{ID: "second", TTL: ttl})
	return err
}

func ended(l *lease.Lease) bool {
	select {
	case <-l.Done():
		return true
	default:
		return false
	}
}

func note(text string) func(*record.Workspace) {
	return func(w *record.Workspace) { w.Notes = append(w.Notes, text) }
}

func TestLeaseIsRenewedUntilItIsReleased(t *testing.T) {
	holding(t, 0, func(t *testing.T, _ *link, l *lease.Lease) {
		time.Sleep(10 * ttl)
		fails(t, fault.Busy, takeOver(t, l))
		check(t, l.Check(t.Context()))
		check(t, l.Release(t.Context()))
		fails(t, fault.Fenced, l.Check(t.Context()))
		check(t, takeOver(t, l))
	})
}

func TestPausedHolderChangesNothingAfterATakeover(t *testing.T) {
	holding(t, 0, func(t *testing.T, s *link, l *lease.Lease) {
		s.cut.Store(true)
		time.Sleep(ttl + time.Second)
		check(t, takeOver(t, l))
		s.cut.Store(false)
		fails(t, fault.Fenced, l.Check(t.Context()))
		fails(t, fault.Fenced, l.Update(t.Context(), note("late")))
		fails(t, fault.Fenced, l.Log(t.Context(), api.Event{Type: "late"}))
		fails(t, fault.Fenced, l.Delete(t.Context()))
		check(t, l.Release(t.Context()))
		if r, err := s.Get(t.Context(), l.Key()); err != nil || r.Version != 1 || r.Lease.Holder.ID != "second" {
			t.Fatalf("got %+v, %v", r, err)
		}
	})
}

func TestLeaseIsUnhealthyBeforeItCanBeTakenAndRecoversIfNobodyDoes(t *testing.T) {
	holding(t, 0, func(t *testing.T, s *link, l *lease.Lease) {
		s.cut.Store(true)
		time.Sleep(ttl / 2)
		check(t, l.Check(t.Context()))
		time.Sleep(ttl/2 - time.Second)
		fails(t, fault.Fenced, l.Update(t.Context(), note("unsafe")))
		fails(t, fault.Busy, takeOver(t, l))
		time.Sleep(ttl)
		s.cut.Store(false)
		check(t, l.Update(t.Context(), note("safe")))
		if notes := l.Record().Notes; len(notes) != 1 || ended(l) {
			t.Fatalf("got %q", notes)
		}
	})
}

func TestWriteThatTheStoreFencesEndsTheLease(t *testing.T) {
	holding(t, 0, func(t *testing.T, s *link, l *lease.Lease) {
		check(t, s.Release(t.Context(), l.Record().Lease))
		fails(t, fault.Fenced, l.Apply(t.Context(), []store.Change{{}}))
		if !ended(l) {
			t.Fatal("the lease goes on")
		}
	})
}

func TestRecordMayShrinkButNotGrowPastItsLimit(t *testing.T) {
	holding(t, 1000, func(t *testing.T, _ *link, l *lease.Lease) {
		fails(t, fault.Limit, l.Update(t.Context(), note("more")))
		check(t, l.Update(t.Context(), func(w *record.Workspace) { w.ForkedAt = w.ForkedAt[:1500] }))
		check(t, l.Update(t.Context(), func(w *record.Workspace) { w.ForkedAt = "" }))
		for _, artifacts := range [][]api.Artifact{{{URI: strings.Repeat("x", 1000)}}, make([]api.Artifact, 1000)} {
			fails(t, fault.Limit, l.Update(t.Context(), func(w *record.Workspace) { w.Artifacts = artifacts }))
		}
		if w := l.Record(); len(w.Notes)+len(w.Artifacts) > 0 {
			t.Fatalf("a refused change is in %+v", w)
		}
	})
}

func TestRecordAtItsLimitCanStillBeRemoved(t *testing.T) {
	holding(t, 1000, func(t *testing.T, _ *link, l *lease.Lease) {
		check(t, l.Update(t.Context(), func(w *record.Workspace) { w.Intent.Op = "remove" }))
		check(t, l.Update(t.Context(), func(w *record.Workspace) {
			w.State, w.Notes = api.Closed, []string{"branch kept"}
		}))
	})
}

func TestNoUpdateIsLost(t *testing.T) {
	holding(t, 0, func(t *testing.T, s *link, l *lease.Lease) {
		s.loseAnswers.Store(true)
		fails(t, fault.OutcomeUnknown, l.Update(t.Context(), note("unanswered")))
		s.loseAnswers.Store(false)
		var updates sync.WaitGroup
		for range 8 {
			updates.Go(func() {
				if err := l.Update(t.Context(), note("racing"), api.Event{Type: "noted"}); err != nil {
					t.Error(err)
				}
			})
		}
		updates.Wait()
		events, err := s.Events(t.Context(), l.Key(), 0, 0)
		if err != nil || len(l.Record().Notes) != 9 || len(events) != 8 || events[0].Name != "fix" {
			t.Fatalf("got %q and %+v, %v", l.Record().Notes, events, err)
		}
	})
}
