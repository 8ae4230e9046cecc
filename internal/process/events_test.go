package process_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
	"github.com/berth/berth/store/sqlite"
)

// leases returns a function that gives the next owner of one workspace its lease.
func leases(t *testing.T) func() *lease.Lease {
	t.Helper()
	s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "state.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	holder := store.Holder{ID: "test", TTL: time.Hour}
	r, err := s.Create(t.Context(), store.Record{
		Key: store.Key{Tenant: "t", ID: "w"}, Name: "w", State: api.Active, Data: []byte("{}"),
	}, holder, 0)
	if err != nil {
		t.Fatal(err)
	}
	return func() *lease.Lease {
		err = s.Release(t.Context(), r.Lease)
		if err == nil {
			r.Lease, err = s.Acquire(t.Context(), r.Key, holder)
		}
		if err != nil {
			t.Fatal(err)
		}
		l := lease.Hold(s, record.Workspace{Record: r}, time.Now(), 0)
		t.Cleanup(func() { _ = l.Release(t.Context()) })
		return l
	}
}

func (f *fixture) story(l *lease.Lease) (lines []string, raw string) {
	events, err := l.Store().Events(f.Context(), l.Key(), 0, 0)
	f.must(err)
	for _, e := range events {
		if strings.HasPrefix(e.Type, "process.") {
			lines = append(lines, strings.TrimSpace(e.Type+" "+e.Attrs["reason"]+" "+e.Attrs["failure"]))
		}
	}
	data, err := json.Marshal(events)
	f.must(err)
	return lines, string(data)
}

func TestEventsTellTheLifecycleAndNothingElse(t *testing.T) {
	t.Parallel()
	l := leases(t)()
	f := setUp(t, process.Options{Lease: l})
	p := f.sh("echo private-$WORD; sleep 600", process.Spec{Env: []string{"WORD=private"}, Dir: f.root})
	f.expect(p, "private")
	p.Background()
	p.Background()
	f.must(p.Stop(t.Context(), api.StopKill))
	f.must(p.Stop(t.Context(), api.StopKill))
	_, _ = f.Start(t.Context(), process.Spec{Argv: []string{"private-program"}})

	got, raw := f.story(l)
	want := []string{
		"process.started", "process.backgrounded", "process.stop_requested killed", "process.completed killed",
		"process.started", "process.completed failed program_not_found",
	}
	if !slices.Equal(got, want) || strings.Contains(raw, "private") || strings.Contains(raw, f.root) {
		t.Errorf("got %q in %s", got, raw)
	}
}

func TestTheNextOwnerRecordsUnfinishedProcessesAsLostOnce(t *testing.T) {
	t.Parallel()
	next := leases(t)
	first := next()
	f := setUp(t, process.Options{Lease: first})
	f.wait(f.sh("true", process.Spec{}))
	running := f.sh("sleep 600", process.Spec{Origin: "exec"})
	f.must(first.Log(t.Context(), slices.Repeat([]api.Event{{Type: "other"}}, 1200)...))

	for _, lost := range []int{1, 0} {
		l := next()
		s := process.New(f.client, process.Options{Lease: l})
		f.must(s.Recover(t.Context()))
		list := s.List()
		if len(list) != lost || lost == 1 &&
			(list[0].Handle != running.Handle() || list[0].Reason != api.EndLost || list[0].Origin != "exec") {
			t.Errorf("listed %+v", list)
		}
		if got, _ := f.story(l); !slices.Equal(got[2:], []string{"process.started", "process.lost lost"}) {
			t.Errorf("got %q", got)
		}
	}
	if _, err := f.Start(t.Context(), process.Spec{Argv: []string{"true"}}); !fault.Is(err, fault.Fenced) {
		t.Errorf("an owner that lost its lease started a command: %v", err)
	}
}
