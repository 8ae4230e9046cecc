package router

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

type run struct{ closed atomic.Int32 }

func (r *run) Close(context.Context) error {
	r.closed.Add(1)
	return nil
}

type fixture struct {
	*Router[*run]
	t *testing.T
	// stops counts the owners closed; stopErr makes closing one fail.
	stops   atomic.Int32
	stopErr error
}

func newStore(t *testing.T) store.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "berth.db"))
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	s := newStore(t)
	for _, id := range []string{"w1", "w2"} {
		_, err := s.Create(t.Context(),
			store.Record{Key: store.Key{Tenant: "a", ID: id}, Name: id, State: api.Active, Data: []byte("{}")},
			store.Holder{ID: "h", TTL: time.Minute}, 0)
		must(t, err)
	}
	return onStore(t, s)
}

// onStore is a restart, or another replica.
func onStore(t *testing.T, s store.Store) *fixture {
	f := &fixture{t: t}
	tearDown := func(context.Context, store.Key, api.TeardownMode) error {
		f.stops.Add(1)
		return f.stopErr
	}
	f.Router = New[*run](Options{Store: s, Patience: time.Minute, Teardown: tearDown})
	return f
}

func ticket(id string, epoch int64) Ticket {
	return Ticket{
		api.Assignment{Session: "s", ID: id, Epoch: epoch}, access.Identity{
			Name: "worker", Tenant: "a", Role: ops.Agent,
		},
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code fault.Code) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("got %v, want %s", err, code)
	}
}

func (f *fixture) bind(t Ticket, workspace string) error {
	_, err := f.Bind(f.t.Context(), t, workspace)
	return err
}

func (f *fixture) release(t Ticket) error {
	_, err := f.Release(f.t.Context(), t, api.EndRequest{})
	return err
}

func (f *fixture) try(t Ticket) error {
	_, pass, err := f.Admit(f.t.Context(), t, false)
	if err == nil {
		pass.Done()
	}
	return err
}

func (f *fixture) admit(t Ticket, transfer bool) (context.Context, *Pass[*run], *run) {
	f.t.Helper()
	ctx, pass, err := f.Admit(f.t.Context(), t, transfer)
	must(f.t, err)
	r, err := pass.Execution(func() (*run, error) { return &run{}, nil })
	must(f.t, err)
	return ctx, pass, r
}

func TestRepeatingABindKeepsTheWork(t *testing.T) {
	f := newFixture(t)
	must(t, f.bind(ticket("x", 1), "w1"))
	ctx, pass, first := f.admit(ticket("x", 1), false)
	defer pass.Done()
	must(t, f.bind(ticket("x", 1), "w1"))
	_, again, second := f.admit(ticket("x", 1), false)
	again.Done()
	if ctx.Err() != nil || first != second || first.closed.Load() != 0 {
		t.Fatal("the second bind disturbed the first")
	}
}

func TestOnlyTheBoundEpochAndIdentityAreAdmitted(t *testing.T) {
	f := newFixture(t)
	must(t, f.bind(ticket("x", 2), "w1"))
	stranger, boss, foreign := ticket("x", 2), ticket("x", 2), ticket("x", 2)
	stranger.Caller.Name = "other"
	boss.Caller.Name, boss.Caller.Role = "boss", ops.Operator
	foreign.Caller.Tenant = "b"

	must(t, f.try(boss))
	wantCode(t, f.try(ticket("x", 1)), fault.AssignmentStale)
	wantCode(t, f.bind(ticket("x", 1), "w1"), fault.AssignmentStale)
	wantCode(t, f.release(ticket("x", 1)), fault.AssignmentStale)
	for _, other := range []Ticket{ticket("y", 2), stranger} {
		wantCode(t, f.try(other), fault.AssignmentConflict)
		wantCode(t, f.bind(other, "w1"), fault.AssignmentConflict)
		wantCode(t, f.release(other), fault.AssignmentConflict)
	}
	wantCode(t, f.try(ticket("x", 3)), fault.AssignmentConflict)
	wantCode(t, f.bind(ticket("x", 3), "w2"), fault.AssignmentConflict)
	wantCode(t, f.try(foreign), fault.AssignmentConflict)
	wantCode(t, f.bind(foreign, "w1"), fault.AssignmentConflict)
	wantCode(t, f.try(ticket("x", 0)), fault.Invalid)
	wantCode(t, f.try(ticket("../x", 2)), fault.Invalid)
	must(t, f.try(ticket("x", 2)))
}

func TestAHigherEpochDrainsTheOldWorkAndTakesOver(t *testing.T) {
	f := newFixture(t)
	must(t, f.bind(ticket("x", 1), "w1"))
	ctx, pass, old := f.admit(ticket("x", 1), false)
	var drained atomic.Bool
	go func() {
		<-ctx.Done()
		drained.Store(old.closed.Load() == 0)
		pass.Done()
	}()
	must(t, f.bind(ticket("y", 2), "w1"))
	if !drained.Load() || old.closed.Load() != 1 || f.stops.Load() != 0 {
		t.Fatalf("drained %v, closed %d, owners stopped %d", drained.Load(), old.closed.Load(), f.stops.Load())
	}
	wantCode(t, context.Cause(ctx), fault.AssignmentStale)
	wantCode(t, f.try(ticket("x", 1)), fault.AssignmentStale)
	if _, _, fresh := f.admit(ticket("y", 2), false); fresh == old {
		t.Fatal("the new epoch got the old execution")
	}
}

func TestANewEpochWaitsOutAnUnconfirmedTakeover(t *testing.T) {
	f := newFixture(t)
	must(t, f.bind(ticket("x", 1), "w1"))
	_, stuck, _ := f.admit(ticket("x", 1), false)
	f.Patience = 200 * time.Millisecond
	wantCode(t, f.bind(ticket("y", 2), "w1"), fault.CleanupUnconfirmed)
	wantCode(t, f.try(ticket("y", 2)), fault.CleanupUnconfirmed)
	stuck.Done()
	must(t, f.try(ticket("y", 2)))
}

func TestReleaseFencesAbortsTransfersWaitsAndThenCloses(t *testing.T) {
	f := newFixture(t)
	x := ticket("x", 1)
	must(t, f.bind(x, "w1"))
	workCtx, work, execution := f.admit(x, false)
	transferCtx, transfer, _ := f.admit(x, true)
	released := make(chan error)
	go func() { released <- f.release(x) }()

	<-transferCtx.Done()
	transfer.Done()
	wantCode(t, f.try(x), fault.AssignmentStale)
	if workCtx.Err() != nil || execution.closed.Load() != 0 || f.stops.Load() != 0 {
		t.Fatal("the release did not wait for the admitted work")
	}
	work.Done()
	must(t, <-released)
	must(t, f.release(x))
	if execution.closed.Load() != 1 || f.stops.Load() != 1 {
		t.Fatalf("closed %d executions and %d owners, want one each", execution.closed.Load(), f.stops.Load())
	}
	wantCode(t, f.bind(x, "w1"), fault.AssignmentStale)
	must(t, f.bind(ticket("y", 2), "w1"))
}

func TestARetryCompletesAnUnconfirmedRelease(t *testing.T) {
	f := newFixture(t)
	x := ticket("x", 1)
	must(t, f.bind(x, "w1"))
	_, work, _ := f.admit(x, false)
	f.Patience = 10 * time.Millisecond
	wantCode(t, f.release(x), fault.CleanupUnconfirmed)
	work.Done()
	f.stopErr = errors.New("stuck")
	wantCode(t, f.release(x), fault.CleanupUnconfirmed)

	restarted := onStore(t, f.Store)
	wantCode(t, restarted.try(x), fault.AssignmentStale)
	must(t, restarted.release(x))
	if restarted.stops.Load() != 1 {
		t.Fatal("the retry did not close the owner")
	}
}

func TestAReleaseBeforeItsBindIsRememberedAcrossARestart(t *testing.T) {
	f := newFixture(t)
	must(t, f.release(ticket("x", 1)))
	restarted := onStore(t, f.Store)
	wantCode(t, restarted.bind(ticket("x", 1), "w1"), fault.AssignmentStale)
	must(t, restarted.bind(ticket("y", 2), "w2"))
}

func TestAnOwnerOutlivesAllButItsLastSession(t *testing.T) {
	f := newFixture(t)
	first, second := ticket("x", 1), ticket("y", 1)
	second.Session = "s2"
	for _, each := range []Ticket{first, second} {
		must(t, f.bind(each, "w1"))
		_, pass, _ := f.admit(each, false)
		pass.Done()
	}
	for want, each := range []Ticket{first, second} {
		must(t, f.release(each))
		if int(f.stops.Load()) != want {
			t.Fatalf("%d owners closed after %d releases", f.stops.Load(), want+1)
		}
	}
}

func TestSweepAndShutdownCloseExecutions(t *testing.T) {
	f := newFixture(t)
	gone, kept := ticket("x", 1), ticket("y", 1)
	kept.Session = "s2"
	var runs []*run
	for _, each := range []Ticket{gone, kept} {
		must(t, f.bind(each, "w1"))
		_, pass, r := f.admit(each, false)
		pass.Done()
		runs = append(runs, r)
	}
	must(t, onStore(t, f.Store).release(gone))
	must(t, f.Sweep(t.Context()))
	if runs[0].closed.Load() != 1 || runs[1].closed.Load() != 0 {
		t.Fatal("the sweep must close the released execution alone")
	}
	must(t, f.Close())
	if runs[1].closed.Load() != 1 || f.Executions() != 0 {
		t.Fatal("shutdown left an execution open")
	}
	must(t, onStore(t, f.Store).try(kept))
}

func TestNoWorkRunsAfterItsReleaseHasAnswered(t *testing.T) {
	f := newFixture(t)
	for epoch := int64(1); epoch <= 20; epoch++ {
		x := ticket("x", epoch)
		must(t, f.bind(x, "w1"))
		var released atomic.Bool
		var workers sync.WaitGroup
		for range 4 {
			workers.Go(func() {
				for {
					_, pass, err := f.Admit(t.Context(), x, false)
					if err != nil {
						return
					}
					time.Sleep(time.Millisecond)
					if released.Load() {
						t.Error("work ran after the release")
					}
					pass.Done()
				}
			})
		}
		must(t, f.release(x))
		released.Store(true)
		workers.Wait()
	}
}
