package workspace

import (
	"context"
	"fmt"
	"time"

	"github.com/berth/berth/store"
)

// System owns the stored items that belong to no tenant.
var System = store.Key{Tenant: "_system"}

const deadlineKind = "deadline"

// Deadlines says when to look at which workspace, for all tenants in one ordered list.
// The record has the truth. A deadline is added under the workspace's lease and before
// the record has it, so the list may hold too much and never too little.
type Deadlines struct {
	store store.Store
	// Moved gets a value, if it has none, when this process changes the list.
	Moved chan struct{}
}

// Deadline is a time at which a workspace may have expired.
type Deadline struct {
	store.Key
	At time.Time
}

// Name orders deadlines by time.
func (d Deadline) Name() string { return fmt.Sprintf("%016d %s", d.At.UnixMilli(), d.ID) }

func (d Deadline) change(remove bool) store.Change {
	return store.Change{Item: store.Item{Kind: deadlineKind, Name: d.Name(), Value: []byte(d.Tenant)}, Delete: remove}
}

// Move gives a workspace one deadline in place of another. Either may be zero, for none.
func (ds Deadlines) Move(ctx context.Context, key store.Key, from, to time.Time) error {
	batch := store.Batch{Owner: System}
	if !from.IsZero() && from.UnixMilli() != to.UnixMilli() {
		batch.Changes = append(batch.Changes, Deadline{key, from}.change(true))
	}
	if !to.IsZero() {
		batch.Changes = append(batch.Changes, Deadline{key, to}.change(false))
	}
	if len(batch.Changes) == 0 {
		return nil
	}
	_, err := ds.store.Apply(ctx, batch)
	select {
	case ds.Moved <- struct{}{}:
	default:
	}
	return err
}

// Next returns the earliest deadlines whose names come after the given one.
func (ds Deadlines) Next(ctx context.Context, after string, limit int) ([]Deadline, error) {
	items, err := ds.store.Items(ctx, store.ItemQuery{Owner: System, Kind: deadlineKind, After: after, Limit: limit})
	next := make([]Deadline, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		var ms int64
		_, err = fmt.Sscanf(items[i].Name, "%d %s", &ms, &next[i].ID)
		next[i].Tenant, next[i].At = string(items[i].Value), time.UnixMilli(ms)
	}
	return next, err
}
