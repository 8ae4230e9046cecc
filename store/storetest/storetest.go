// Package storetest checks that an implementation keeps the contracts of
// package store.
//
//	func TestStore(t *testing.T) {
//		storetest.Store(t, func(t *testing.T) func() store.Store {
//			database := newEmptyDatabase(t)
//			return func() store.Store { return connect(t, database) }
//		})
//	}
package storetest

import (
	"fmt"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

// Store runs the suite for [store.Store]. Each test calls fresh for an empty
// database, and the function that fresh returns for each connection to it, which
// stands for a process. The suite closes the connections.
func Store(t *testing.T, fresh func(t *testing.T) (connect func() store.Store)) {
	for _, group := range []map[string]func(fixture){recordTests(), leaseTests(), itemTests(), eventTests()} {
		for name, test := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(fixture{T: t, connect: fresh(t)}.another())
			})
		}
	}
}

const (
	tenant = "acme"
	scope  = "/src/app"
	// oddBytes is what file names can hold and SQL text cannot, or must quote.
	oddBytes = "'\"\\x41%_\xff\x00\n é"
)

// fixture is one connection.
type fixture struct {
	*testing.T
	store.Store
	connect func() store.Store
}

func (f fixture) another() fixture {
	f.Store = f.connect()
	f.Cleanup(func() { check(f.T, f.Close()) })
	return f
}

// race runs n callers at once, spread over a few connections. They must not
// call Fatal.
func (f fixture) race(n int, run func(i int, s store.Store)) {
	stores := []store.Store{f.Store, f.another().Store, f.another().Store}
	var callers sync.WaitGroup
	for i := range n {
		callers.Go(func() { run(i, stores[i%len(stores)]) })
	}
	callers.Wait()
}

func holder(id string) store.Holder {
	return store.Holder{ID: id, Address: id + ".example.com:7000", TTL: time.Hour}
}

func draft(id, name string) store.Record {
	return store.Record{
		Key: store.Key{Tenant: tenant, ID: id}, Scope: scope, Name: name, State: api.Active, Data: []byte(`{}`),
	}
}

func (f fixture) create(r store.Record) store.Record {
	f.Helper()
	r, err := f.Create(f.Context(), r, holder("creator"), 0)
	check(f.T, err)
	return r
}

func (f fixture) get(key store.Key) store.Record {
	f.Helper()
	r, err := f.Get(f.Context(), key)
	check(f.T, err)
	return r
}

// apply writes a batch under the lease that r carries.
func (f fixture) apply(r store.Record, b store.Batch) error {
	b.Owner, b.Token = r.Key, r.Lease.Token
	_, err := f.Apply(f.Context(), b)
	return err
}

func (f fixture) setState(r store.Record, state api.State) error {
	r = f.get(r.Key)
	r.State = state
	return f.apply(r, store.Batch{Record: &r})
}

func (f fixture) items(q store.ItemQuery) (names []string) {
	f.Helper()
	items, err := f.Items(f.Context(), q)
	check(f.T, err)
	for _, item := range items {
		names = append(names, item.Name)
	}
	return names
}

func (f fixture) events(of store.Key, after int64, limit int) (ids []string) {
	f.Helper()
	events, err := f.Events(f.Context(), of, after, limit)
	check(f.T, err)
	for _, e := range events {
		ids = append(ids, e.ID)
	}
	return ids
}

func put(name, value string) store.Change {
	return store.Change{Item: store.Item{Kind: "note", Name: name, Value: []byte(value)}}
}

func events(ids ...string) (all []api.Event) {
	for _, id := range ids {
		all = append(all, api.Event{ID: id, Type: "test.happened", Time: time.Now()})
	}
	return all
}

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

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %+v\nwant %+v", got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func numbered(i int) string { return fmt.Sprintf("w%03d", i) }

// tally counts the outcomes of racing callers by code; success is "".
type tally struct {
	mu    sync.Mutex
	codes map[fault.Code]int
}

func (t *tally) add(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.codes == nil {
		t.codes = map[fault.Code]int{}
	}
	t.codes[codeOf(err)]++
}

func codeOf(err error) fault.Code {
	if err == nil {
		return ""
	}
	return fault.From(err).Code
}
