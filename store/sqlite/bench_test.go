package sqlite_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

// BenchmarkList reports the cost of a page among 10,000 records as a multiple
// of its cost among 100. The active records are the last 50.
func BenchmarkList(b *testing.B) {
	fill := func(n int) store.Store {
		path := newPath(b)
		s := open(b, path)
		raw(b, path, fmt.Sprintf(`
			WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %[1]d)
			INSERT INTO records
				(tenant, id, seq, scope, name, closed, state, owned, version, created, updated, artifacts, data)
			SELECT '', i, i, CAST('app' AS BLOB), CAST(i AS BLOB), i <= %[1]d - 50,
				iif(i <= %[1]d - 50, 'closed', 'active'), 1, 1, 0, 0, '[]', zeroblob(2000) FROM n`, n))
		return s
	}
	stores := []store.Store{fill(100), fill(10_000)}
	open := []api.State{api.Provisioning, api.Active, api.Stopped}
	for name, q := range map[string]store.Query{
		"all": {}, "scope": {Scope: "app"}, "states": {States: open}, "both": {Scope: "app", States: open},
	} {
		b.Run(name, func(b *testing.B) {
			q.Limit = 50
			var spent [2]time.Duration
			for b.Loop() {
				for i, s := range stores {
					start := time.Now()
					if page, _, err := s.List(b.Context(), q); err != nil || len(page) != q.Limit {
						b.Fatal(len(page), err)
					}
					spent[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(spent[1])/float64(spent[0]), "×100-records")
		})
	}
}

// BenchmarkEvent reports the cost of logging an event as a multiple of that of
// a write which waits for the disk.
func BenchmarkEvent(b *testing.B) {
	s := open(b, newPath(b))
	var spent [2]time.Duration
	for b.Loop() {
		for i, batch := range []store.Batch{{Changes: []store.Change{{}}}, {Events: []api.Event{{}}}} {
			start := time.Now()
			_, err := s.Apply(b.Context(), batch)
			check(b, err)
			spent[i] += time.Since(start)
		}
	}
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "×durable")
}
