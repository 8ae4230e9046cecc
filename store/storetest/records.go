package storetest

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

func recordTests() map[string]func(fixture) {
	return map[string]func(fixture){
		"a record is read back as it was written":    recordRoundTrip,
		"a change needs the current version":         recordVersions,
		"a name belongs to one open record":          recordNames,
		"a record moves to another scope":            recordMoves,
		"find returns the record closed last":        findClosedLast,
		"the limit counts open records":              recordLimit,
		"racing creates keep to the name and limit":  racingCreates,
		"a revival and a create race for one name":   racingRevival,
		"lists are paged in order of creation":       listPages,
		"lists select by labels":                     listLabels,
		"another tenant's state is invisible":        tenantsApart,
		"delete takes the items and leaves events":   deleteRecord,
		"a call that is refused has changed nothing": refusedCalls,
	}
}

func recordRoundTrip(f fixture) {
	want := draft("a", "fix"+oddBytes)
	want.Scope, want.Owned, want.Data = scope+oddBytes, true, []byte(`{"b": 1,  "a": "\u0000"}`)
	want.Artifacts = []api.Artifact{{Name: "log", URI: "https://example.com/log", MediaType: "text/plain"}}
	created := f.create(want)
	want.Version, want.Lease, want.Created, want.Updated = 1, created.Lease, created.Created, created.Created
	equal(f.T, created, want)
	equal(f.T, created.Lease.Holder, holder("creator"))
	equal(f.T, created.Lease.Key, want.Key)
	equal(f.T, created.Lease.Expires.Sub(created.Created).Round(holder("").TTL), holder("").TTL)

	check(f.T, f.Close())
	f = f.another()
	equal(f.T, f.get(want.Key), want)
	found, err := f.Find(f.Context(), tenant, want.Scope, want.Name)
	check(f.T, err)
	equal(f.T, found, want)
}

func recordVersions(f fixture) {
	first := f.create(draft("a", "fix"))
	next := first
	next.State, next.Owned, next.Data, next.Artifacts = api.Stopped, true, []byte(`[1]`), []api.Artifact{{Name: "log"}}
	want := next
	next.Name, next.Scope, next.Lease = "renamed", "/elsewhere", store.Lease{}
	stored, err := f.Apply(f.Context(), store.Batch{Owner: first.Key, Token: first.Lease.Token, Record: &next})
	check(f.T, err)
	want.Version, want.Updated = 2, stored.Updated
	equal(f.T, stored, want)
	fails(f.T, fault.StaleRead, f.apply(first, store.Batch{Record: &first}))
	check(f.T, f.apply(first, store.Batch{Changes: []store.Change{put("x", "")}, Events: events("e")}))
	equal(f.T, f.get(first.Key), want)
}

func recordMoves(f fixture) {
	const elsewhere = "/src/moved"
	first, taken := f.create(draft("a", "fix")), draft("b", "fix")
	taken.Scope = elsewhere
	taken = f.create(taken)
	fails(f.T, fault.Exists, f.apply(first, store.Batch{Record: &first, MoveTo: elsewhere}))
	taken.State = api.Closed
	check(f.T, f.apply(taken, store.Batch{Record: &taken}))
	check(f.T, f.apply(first, store.Batch{Record: &first, MoveTo: elsewhere}))
	found, err := f.Find(f.Context(), tenant, elsewhere, "fix")
	check(f.T, err)
	equal(f.T, found.Key, first.Key)
	_, err = f.Find(f.Context(), tenant, scope, "fix")
	fails(f.T, fault.NotFound, err)
}

func recordNames(f fixture) {
	first := f.create(draft("a", "fix"))
	fails(f.T, fault.Exists, errorOf(f.Create(f.Context(), draft("b", "fix"), holder("h"), 0)))
	fails(f.T, fault.Exists, errorOf(f.Create(f.Context(), draft("a", "other"), holder("h"), 0)))
	elsewhere := draft("c", "fix")
	elsewhere.Scope = "/src/other"
	f.create(elsewhere)
	f.create(draft("d", "Fix"))

	check(f.T, f.setState(first, api.Closed))
	second := f.create(draft("b", "fix"))
	fails(f.T, fault.Exists, f.setState(first, api.Provisioning))
	check(f.T, f.setState(second, api.Closed))
	check(f.T, f.setState(first, api.Provisioning))
}

func findClosedLast(f fixture) {
	finds := func(id string) {
		f.Helper()
		found, err := f.Find(f.Context(), tenant, scope, "fix")
		check(f.T, err)
		equal(f.T, found.ID, id)
	}
	fails(f.T, fault.NotFound, errorOf(f.Find(f.Context(), tenant, scope, "fix")))
	older := f.create(draft("a", "fix"))
	check(f.T, f.setState(older, api.Closed))
	newer := f.create(draft("b", "fix"))
	finds("b")
	check(f.T, f.setState(newer, api.Closed))
	check(f.T, f.setState(older, api.Closed)) // changed last, but not closed last
	finds("b")
	check(f.T, f.setState(older, api.Active))
	finds("a")
	check(f.T, f.setState(older, api.Closed))
	finds("a")
}

func recordLimit(f fixture) {
	first := f.create(draft("a", "a"))
	fails(f.T, fault.Limit, errorOf(f.Create(f.Context(), draft("b", "b"), holder("h"), 1)))
	fails(f.T, fault.NotFound, errorOf(f.Find(f.Context(), tenant, scope, "b")))
	fails(f.T, fault.Exists, errorOf(f.Create(f.Context(), draft("b", "a"), holder("h"), 1)))
	check(f.T, f.setState(first, api.Closed))
	check(f.T, errorOf(f.Create(f.Context(), draft("b", "b"), holder("h"), 1)))
}

func racingCreates(f fixture) {
	var named, limited tally
	f.race(32, func(i int, s store.Store) {
		named.add(errorOf(s.Create(f.Context(), draft(numbered(i), "fix"), holder("h"), 0)))
		r := draft(numbered(i), numbered(i))
		r.Tenant = "small"
		limited.add(errorOf(s.Create(f.Context(), r, holder("h"), 5)))
	})
	equal(f.T, named.codes, map[fault.Code]int{"": 1, fault.Exists: 31})
	equal(f.T, limited.codes, map[fault.Code]int{"": 5, fault.Limit: 27})
}

func racingRevival(f fixture) {
	var closed []store.Record
	for i := range 8 {
		r := f.create(draft(numbered(i), numbered(i)))
		check(f.T, f.setState(r, api.Closed))
		closed = append(closed, f.get(r.Key))
	}
	var outcomes tally
	f.race(2*len(closed), func(i int, s store.Store) {
		r := closed[i/2]
		r.State = api.Active
		if i%2 == 0 {
			outcomes.add(errorOf(s.Apply(f.Context(), store.Batch{Owner: r.Key, Token: r.Lease.Token, Record: &r})))
		} else {
			outcomes.add(errorOf(s.Create(f.Context(), draft("new"+r.ID, r.Name), holder("h"), 0)))
		}
	})
	equal(f.T, outcomes.codes, map[fault.Code]int{"": len(closed), fault.Exists: len(closed)})
}

func listPages(f fixture) {
	var all []store.Record
	for i := range 24 {
		r := draft(numbered(99-i), numbered(i*7%24))
		r.Scope = []string{scope, "/src/other"}[i%2]
		r.State = []api.State{api.Active, api.Stopped, api.Closed}[i%3]
		all = append(all, f.create(r))
	}
	for _, q := range []store.Query{
		{},
		{Limit: 1},
		{Limit: 24},
		{Limit: 5, Scope: scope},
		{Limit: 4, States: []api.State{api.Closed}},
		{Limit: 3, Scope: scope, States: []api.State{api.Stopped, api.Active, api.Stopped}},
		{States: []api.State{api.Stopped, api.Active}},
	} {
		q.Tenant = tenant
		want := slices.DeleteFunc(slices.Clone(all), func(r store.Record) bool {
			return q.Scope != "" && r.Scope != q.Scope || q.States != nil && !slices.Contains(q.States, r.State)
		})
		var got []store.Record
		for more := true; more; more = q.Cursor != "" {
			page, next, err := f.List(f.Context(), q)
			check(f.T, err)
			if len(page) == 0 || q.Limit > 0 && len(page) > q.Limit {
				f.Fatalf("%+v gave a page of %d", q, len(page))
			}
			got, q.Cursor = append(got, page...), next
		}
		equal(f.T, got, want)
	}

	_, next, err := f.List(f.Context(), store.Query{Tenant: tenant, Limit: 2})
	check(f.T, err)
	check(f.T, f.Delete(f.Context(), all[1].Lease))
	page, _, err := f.List(f.Context(), store.Query{Tenant: tenant, Limit: 1, Cursor: next})
	check(f.T, err)
	equal(f.T, page, all[2:3])
	for _, cursor := range []string{"not a cursor", oddBytes} {
		_, _, err = f.List(f.Context(), store.Query{Tenant: tenant, Cursor: cursor})
		fails(f.T, fault.Invalid, err)
	}
}

func tenantsApart(f fixture) {
	mine := f.create(draft("a", "fix"))
	check(f.T, f.apply(mine, store.Batch{Changes: []store.Change{put("x", "secret")}, Events: events("e")}))
	theirs := mine
	theirs.Tenant, theirs.Lease.Tenant = "rival", "rival"

	fails(f.T, fault.NotFound, errorOf(f.Get(f.Context(), theirs.Key)))
	fails(f.T, fault.NotFound, errorOf(f.Find(f.Context(), "rival", scope, "fix")))
	fails(f.T, fault.NotFound, errorOf(f.Item(f.Context(), theirs.Key, "note", "x")))
	fails(f.T, fault.NotFound, errorOf(f.Acquire(f.Context(), theirs.Key, holder("h"))))
	fails(f.T, fault.Fenced, errorOf(f.Renew(f.Context(), theirs.Lease)))
	fails(f.T, fault.Fenced, f.apply(theirs, store.Batch{Record: &theirs}))
	fails(f.T, fault.Fenced, f.Delete(f.Context(), theirs.Lease))
	check(f.T, f.Release(f.Context(), theirs.Lease))
	check(f.T, f.PruneEvents(f.Context(), "rival", mine.Lease.Expires))
	page, _, err := f.List(f.Context(), store.Query{Tenant: "rival"})
	check(f.T, err)
	equal(f.T, len(page), 0)
	equal(f.T, f.items(store.ItemQuery{Owner: theirs.Key, Kind: "note"}), nil)
	equal(f.T, f.events(store.Key{Tenant: "rival"}, 0, 0), nil)

	theirs, err = f.Create(f.Context(), theirs, holder("h"), 1)
	check(f.T, err)
	check(f.T, f.apply(theirs, store.Batch{Events: events("e")}))
	equal(f.T, f.events(theirs.Key, 0, 0), []string{"e"})

	check(f.T, f.Delete(f.Context(), theirs.Lease))
	equal(f.T, f.get(mine.Key), mine)
	equal(f.T, f.items(store.ItemQuery{Owner: mine.Key, Kind: "note"}), []string{"x"})
	equal(f.T, f.events(mine.Key, 0, 0), []string{"e"})
}

func deleteRecord(f fixture) {
	r := f.create(draft("a", "fix"))
	check(f.T, f.apply(r, store.Batch{Changes: []store.Change{put("x", "")}, Events: events("e")}))
	check(f.T, f.Delete(f.Context(), r.Lease))
	fails(f.T, fault.NotFound, errorOf(f.Get(f.Context(), r.Key)))
	fails(f.T, fault.Fenced, f.Delete(f.Context(), r.Lease))
	equal(f.T, f.events(r.Key, 0, 0), []string{"e"})

	f.create(draft("a", "fix"))
	equal(f.T, f.items(store.ItemQuery{Owner: r.Key, Kind: "note"}), nil)
	fails(f.T, fault.Fenced, f.apply(r, store.Batch{Events: events("from the record before")}))
}

func refusedCalls(f fixture) {
	gone, cancel := context.WithCancel(f.Context())
	cancel()
	fails(f.T, fault.Canceled, errorOf(f.Create(gone, draft("a", "a"), holder("h"), 0)))
	fails(f.T, fault.Invalid, errorOf(f.Create(f.Context(), draft("", "a"), holder("h"), 0)))
	fails(f.T, fault.Invalid, errorOf(f.Create(f.Context(), draft(oddBytes, "a"), holder("h"), 0)))
	fails(f.T, fault.Invalid, errorOf(f.Create(f.Context(), draft("a", "a"), store.Holder{}, 0)))
	fails(f.T, fault.NotFound, errorOf(f.Find(f.Context(), tenant, scope, "a")))

	mine, other := f.create(draft("a", "a")), f.create(draft("b", "b"))
	fails(f.T, fault.Invalid, f.apply(mine, store.Batch{Record: &other}))
	equal(f.T, f.get(other.Key), other)
}
