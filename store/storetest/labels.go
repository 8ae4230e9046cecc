package storetest

import (
	"slices"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/store"
)

func listLabels(f fixture) {
	long := strings.Repeat("'%_é\n", 700)
	var all []store.Record
	for i := range 18 {
		r := draft(numbered(i), numbered(i))
		r.Scope = []string{scope, "/src/other"}[i%2]
		r.State = []api.State{api.Active, api.Stopped, api.Closed}[i%3]
		r.Labels = []map[string]string{
			nil, {"a": "bc"}, {"ab": "c", "note": long}, {"a": "bc", "e": ""}, {"a": ""},
		}[i%5]
		stored := f.create(r)
		equal(f.T, stored.Labels, r.Labels)
		all = append(all, stored)
	}
	foreign := draft("foreign", "foreign")
	foreign.Tenant, foreign.Labels = "other", map[string]string{"e": "", "x": "y"}
	f.create(foreign)
	check(f.T, f.Delete(f.Context(), all[1].Lease))
	all = slices.Delete(all, 1, 2)

	for _, q := range []store.Query{
		{Labels: map[string]string{"a": "bc"}},
		{Labels: map[string]string{"a": "bc"}, Limit: 2},
		{Labels: map[string]string{"a": "bc", "e": ""}, Limit: 1},
		{Labels: map[string]string{"note": long}, Limit: 3},
		{Labels: map[string]string{"a": ""}},
		{Labels: map[string]string{"x": "y"}},
		{Labels: map[string]string{"a": "bc"}, Limit: 1, Scope: scope, States: []api.State{api.Active, api.Stopped}},
	} {
		q.Tenant = tenant
		var want, got []store.Record
		for _, r := range all {
			fits := (q.Scope == "" || r.Scope == q.Scope) && (q.States == nil || slices.Contains(q.States, r.State))
			for key, value := range q.Labels {
				has, found := r.Labels[key]
				fits = fits && found && has == value
			}
			if fits {
				want = append(want, r)
			}
		}
		for more := true; more; more = q.Cursor != "" {
			page, next, err := f.List(f.Context(), q)
			check(f.T, err)
			if next != "" && len(page) != q.Limit {
				f.Fatalf("a page of %d is not the last", len(page))
			}
			got, q.Cursor = append(got, page...), next
		}
		equal(f.T, got, want)
	}
}
