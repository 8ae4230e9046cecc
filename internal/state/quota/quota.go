// Package quota stores what a tenant may have, and orders those who ask for more of it.
//
// What a tenant has follows from its records, so there is no count that a crash could
// leave wrong. A claim only covers the time until a record shows what was granted.
package quota

import (
	"context"
	"encoding/json"
	"math"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/store"
)

const (
	kind       = "quota"
	quotaName  = "quota"
	claimsName = "claims"
)

// read leaves into as it is, and returns the version zero, if there is no such item.
func read[T any](ctx context.Context, s store.Store, tenant, name string, into *T) (version int64, _ error) {
	item, err := s.Item(ctx, store.Key{Tenant: tenant}, kind, name)
	if fault.Is(err, fault.NotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return item.Version, json.Unmarshal(item.Value, into)
}

func write[T any](ctx context.Context, s store.Store, tenant string, change store.Change, value T) (err error) {
	change.Kind = kind
	change.Value, err = json.Marshal(value)
	if err == nil {
		_, err = s.Apply(ctx, store.Batch{Owner: store.Key{Tenant: tenant}, Changes: []store.Change{change}})
	}
	return err
}

// Get returns a tenant's quota, which is zero until one is set.
func Get(ctx context.Context, s store.Store, tenant string) (quota api.Resources, err error) {
	_, err = read(ctx, s, tenant, quotaName, &quota)
	return quota, err
}

// Set replaces a tenant's quota. It takes nothing away from a tenant that has more.
func Set(ctx context.Context, s store.Store, tenant string, quota api.Resources) error {
	if min(int64(quota.Workspaces), quota.MemoryBytes, quota.DiskBytes) < 0 ||
		quota.CPUs < 0 || math.IsNaN(quota.CPUs) || math.IsInf(quota.CPUs, 0) {
		return fault.New(fault.Invalid, "each part of a quota must be a number from 0 up; nothing was changed").
			WithHint("use 0 for no bound")
	}
	return write(ctx, s, tenant, store.Change{Item: store.Item{Name: quotaName}}, quota)
}
