package storetest

import (
	"slices"
	"strconv"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

func itemTests() map[string]func(fixture) {
	return map[string]func(fixture){
		"items are put, compared and deleted": itemVersions,
		"items are listed in byte order":      itemOrder,
		"a batch is all or nothing":           atomicBatch,
		"racing comparisons lose no update":   racingComparisons,
	}
}

func itemVersions(f fixture) {
	// A workspace's items, then the tenant's, which need no lease.
	for _, owner := range []store.Record{f.create(draft("a", "fix")), {Key: store.Key{Tenant: tenant}}} {
		change := func(value string, version int64, compare, remove bool) error {
			c := put(oddBytes, value)
			c.Version, c.Compare, c.Delete = version, compare, remove
			return f.apply(owner, store.Batch{Changes: []store.Change{c}})
		}
		holds := func(value string, version int64) {
			f.Helper()
			item, err := f.Item(f.Context(), owner.Key, "note", oddBytes)
			check(f.T, err)
			equal(f.T, []any{item.Kind, item.Name, string(item.Value), item.Version},
				[]any{"note", oddBytes, value, version})
		}
		check(f.T, change("", 0, false, true))
		fails(f.T, fault.StaleRead, change("", 1, true, false))
		check(f.T, change("", 0, true, false))
		holds("", 1)
		fails(f.T, fault.StaleRead, change("again", 0, true, false))
		check(f.T, change(oddBytes, 77, false, false))
		fails(f.T, fault.StaleRead, change("", 1, true, true))
		holds(oddBytes, 2)
		fails(f.T, fault.NotFound, errorOf(f.Item(f.Context(), owner.Key, "other kind", oddBytes)))
		check(f.T, change("", 2, true, true))
		fails(f.T, fault.NotFound, errorOf(f.Item(f.Context(), owner.Key, "note", oddBytes)))
		check(f.T, change("anew", 0, true, false))
		holds("anew", 1)
	}
}

func itemOrder(f fixture) {
	r := f.create(draft("a", "fix"))
	names := []string{"10", "9", "B", "_", "a", "a\x00", "é", "\xff"}
	changes := []store.Change{{Item: store.Item{Kind: "other kind", Name: "A"}}}
	for _, name := range slices.Backward(names) {
		changes = append(changes, put(name, ""))
	}
	check(f.T, f.apply(r, store.Batch{Changes: changes}))
	equal(f.T, f.items(store.ItemQuery{Owner: r.Key, Kind: "note"}), names)
	equal(f.T, f.items(store.ItemQuery{Owner: r.Key, Kind: "note", After: "B", Limit: 2}), []string{"_", "a"})
	equal(f.T, f.items(store.ItemQuery{Owner: r.Key, Kind: "note", Reverse: true, Limit: 1}), []string{"\xff"})
	equal(f.T, f.items(store.ItemQuery{Owner: r.Key, Kind: "note", Reverse: true, After: "B"}), []string{"9", "10"})
	equal(f.T, f.items(store.ItemQuery{Owner: store.Key{Tenant: tenant}, Kind: "note"}), nil)
}

func atomicBatch(f fixture) {
	r := f.create(draft("a", "fix"))
	stale := put("y", "")
	stale.Compare, stale.Version = true, 3
	fails(f.T, fault.StaleRead,
		f.apply(r, store.Batch{Record: &r, Changes: []store.Change{put("x", ""), stale}, Events: events("e")}))
	equal(f.T, f.get(r.Key), r)
	equal(f.T, f.items(store.ItemQuery{Owner: r.Key, Kind: "note"}), nil)
	equal(f.T, f.events(r.Key, 0, 0), nil)
}

func racingComparisons(f fixture) {
	const callers = 12
	owner := store.Key{Tenant: tenant}
	f.race(callers, func(_ int, s store.Store) {
		for {
			item, _ := s.Item(f.Context(), owner, "note", "count") // a failed read fails the comparison
			count, _ := strconv.Atoi(string(item.Value))
			next := put("count", strconv.Itoa(count+1))
			next.Compare, next.Version = true, item.Version
			_, err := s.Apply(f.Context(), store.Batch{Owner: owner, Changes: []store.Change{next}})
			if !fault.Is(err, fault.StaleRead) {
				return
			}
		}
	})
	item, err := f.Item(f.Context(), owner, "note", "count")
	check(f.T, err)
	equal(f.T, string(item.Value), strconv.Itoa(callers))
}
