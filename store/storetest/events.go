package storetest

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

func eventTests() map[string]func(fixture) {
	return map[string]func(fixture){
		"events are logged once and selected":        eventLog,
		"pruning never makes a Seq be used again":    pruneEvents,
		"a follower misses no racing writer's event": followEvents,
	}
}

func eventLog(f fixture) {
	a, b, all := f.create(draft("a", "a")), f.create(draft("b", "b")), store.Key{Tenant: tenant}
	want := api.Event{
		ID: "1", Time: time.UnixMicro(1_700_000_000_000_001), Type: "workspace.created",
		Workspace: "a", Name: "a", Attrs: map[string]string{"odd": "'\"\\\x00é"},
	}
	check(f.T, f.apply(a, store.Batch{Events: []api.Event{want}}))
	check(f.T, f.apply(b, store.Batch{Events: events("2", "1", "2", "3")}))
	check(f.T, f.apply(store.Record{Key: all}, store.Batch{Events: events("4")}))
	check(f.T, f.apply(a, store.Batch{Events: events("5")}))

	first, err := f.Events(f.Context(), all, 0, 1)
	check(f.T, err)
	equal(f.T, len(first), 1)
	equal(f.T, first[0].Time.Equal(want.Time), true)
	want.Seq, want.Time = first[0].Seq, first[0].Time
	equal(f.T, first[0], want)
	equal(f.T, f.events(all, 0, 0), []string{"1", "2", "3", "4", "5"})
	equal(f.T, f.events(all, want.Seq, 2), []string{"2", "3"})
	equal(f.T, f.events(a.Key, 0, 0), []string{"1", "5"})
	equal(f.T, f.events(a.Key, want.Seq, 0), []string{"5"})
}

func pruneEvents(f fixture) {
	r, cut := f.create(draft("a", "a")), time.Now().Truncate(time.Second)
	log := make([]api.Event, 2100)
	for i := range log {
		log[i] = api.Event{ID: numbered(i), Time: cut.Add(-time.Second)}
	}
	check(f.T, f.apply(r, store.Batch{Events: append(log, api.Event{ID: "kept", Time: cut})}))
	check(f.T, f.PruneEvents(f.Context(), tenant, cut))
	kept, err := f.Events(f.Context(), r.Key, 0, 0)
	check(f.T, err)
	equal(f.T, len(kept), 1)

	check(f.T, f.PruneEvents(f.Context(), tenant, cut.Add(time.Hour)))
	check(f.T, f.apply(r, store.Batch{Events: events("next")}))
	equal(f.T, f.events(r.Key, kept[0].Seq, 0), []string{"next"})
}

func followEvents(f fixture) {
	const writers, each = 8, 25
	var owners []store.Record
	for i := range writers {
		owners = append(owners, f.create(draft(numbered(i), numbered(i))))
	}
	var finished, seen atomic.Int64
	f.race(writers+1, func(i int, s store.Store) {
		if i < writers {
			defer finished.Add(1)
			for n := range each {
				b := store.Batch{
					Owner: owners[i].Key, Token: owners[i].Lease.Token, Events: events(fmt.Sprint(i, "-", n)),
				}
				if _, err := s.Apply(f.Context(), b); err != nil {
					f.Error(err)
				}
			}
			return
		}
		for after, last := int64(0), false; !last; {
			last = finished.Load() == writers
			page, err := s.Events(f.Context(), store.Key{Tenant: tenant}, after, 0)
			if err != nil {
				f.Error(err)
			}
			for _, e := range page {
				after = e.Seq
				seen.Add(1)
			}
		}
	})
	equal(f.T, seen.Load(), writers*each)
}
