// Package lease keeps a workspace's lease renewed, and is the only way to
// write what belongs to a workspace.
package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Lease is a held lease, with the record that it guards.
type Lease struct {
	store     store.Store
	lease     store.Lease
	maxRecord int

	// good is the earliest time at which the lease can expire. It is counted from
	// before each request to the store, on this process's own clock, so a
	// process that was paused knows on waking that it has to ask again.
	good    atomic.Pointer[time.Time]
	current atomic.Pointer[record.Workspace]
	writing sync.Mutex
	life    context.Context
	end     context.CancelFunc
}

// Hold starts renewing the lease of a record that was just created or acquired
// by a request sent at the given time. A positive maxRecord bounds the size to
// which the record may grow.
func Hold(s store.Store, w record.Workspace, asked time.Time, maxRecord int) *Lease {
	l := &Lease{store: s, lease: w.Lease, maxRecord: maxRecord}
	l.life, l.end = context.WithCancel(context.Background())
	l.extend(asked)
	l.current.Store(&w)
	go l.keep()
	return l
}

func (l *Lease) extend(asked time.Time) { l.good.Store(new(asked.Add(l.lease.Holder.TTL * 9 / 10))) }

func (l *Lease) keep() {
	period := l.lease.Holder.TTL / 3
	for {
		// Leases are renewed in bunches, since waking up costs more than a renewal.
		next := time.Now().Add(period).Truncate(period / 4)
		select {
		case <-l.life.Done():
			return
		case <-time.After(time.Until(next)):
			_ = l.renew(l.life) // a passing failure is tried again, and Check reports a lasting one
		}
	}
}

func (l *Lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.lease.Holder.TTL/3)
	defer cancel()
	asked := time.Now()
	if _, err := l.store.Renew(ctx, l.lease); err != nil {
		return l.noteFenced(err)
	}
	l.extend(asked)
	return nil
}

func (l *Lease) noteFenced(err error) error {
	if fault.Is(err, fault.Fenced) {
		l.end()
	}
	return err
}

// Check fails with fenced unless the lease is certain to be held now. Call it
// before any effect that the store cannot fence, such as a write to the tree.
func (l *Lease) Check(ctx context.Context) error {
	name := l.Record().Name
	if l.life.Err() != nil {
		return fault.New(fault.Fenced, "this process no longer owns %s; it changed nothing", name).
			WithHint("repeat the command")
	}
	// The monotonic clock stops while a laptop sleeps, and the wall clock can
	// be set back, so both have to agree.
	good, now := *l.good.Load(), time.Now()
	if now.Before(good) && now.Round(0).Before(good.Round(0)) {
		return nil
	}
	if err := l.renew(ctx); err != nil {
		return fault.New(fault.Fenced, "the lease on %s cannot be renewed, so nothing was changed: %w", name, err).
			WithHint("repeat the command")
	}
	return nil
}

// Done is closed when the lease has been lost or released.
func (l *Lease) Done() <-chan struct{} { return l.life.Done() }

// Release is idempotent, so a caller may defer it as soon as it has the lease.
func (l *Lease) Release(ctx context.Context) error {
	l.end()
	return l.store.Release(context.WithoutCancel(ctx), l.lease)
}

// Delete removes the record and its items, which ends the lease.
func (l *Lease) Delete(ctx context.Context) error {
	defer l.end()
	return l.store.Delete(ctx, l.lease)
}

// Key identifies the workspace.
func (l *Lease) Key() store.Key { return l.lease.Key }

// Token is the fencing token.
func (l *Lease) Token() int64 { return l.lease.Token }

// Store is for reading.
func (l *Lease) Store() store.Store { return l.store }

// Record returns the record as last written. Its slices are shared: change it
// only through Update.
func (l *Lease) Record() record.Workspace { return *l.current.Load() }

// Update changes the record and logs events, atomically.
func (l *Lease) Update(ctx context.Context, change func(*record.Workspace), events ...api.Event) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	// Reading it afresh gives change a copy of its own, and takes in a write
	// that was committed although its answer was lost.
	before, err := l.store.Get(ctx, l.Key())
	if err != nil {
		return err
	}
	w, err := record.Decode(before)
	if err != nil {
		return err
	}
	change(&w)
	after, err := w.Encode()
	if err != nil {
		return err
	}
	// A lifecycle step is exempt, or a full record could never be removed.
	step := w.State != before.State || w.Intent.Op != ""
	if size := weight(after); !step && l.maxRecord > 0 && size > l.maxRecord && size > weight(before) {
		return tooLarge(w.Name, size, l.maxRecord)
	}
	batch := store.Batch{Record: &after, Events: events}
	if after.Scope != before.Scope {
		batch.MoveTo = after.Scope
	}
	w.Record, err = l.apply(ctx, batch)
	if err != nil {
		return err
	}
	l.current.Store(&w)
	return nil
}

func tooLarge(name string, size, limit int) error {
	return fault.New(fault.Limit, "the record of %s would take %d bytes, over the limit of %d", name, size, limit).
		WithHint("raise limits.record_bytes in config.toml")
}

func weight(r store.Record) int {
	artifacts, _ := json.Marshal(r.Artifacts) // plain strings always encode
	return len(r.Data) + len(artifacts)
}

// Apply changes the workspace's items and logs events, atomically.
func (l *Lease) Apply(ctx context.Context, changes []store.Change, events ...api.Event) error {
	_, err := l.apply(ctx, store.Batch{Changes: changes, Events: events})
	return err
}

// Log logs events. Each needs only its type: the workspace, the time and a
// random id are filled in where they are missing.
func (l *Lease) Log(ctx context.Context, events ...api.Event) error {
	return l.Apply(ctx, nil, events...)
}

func (l *Lease) apply(ctx context.Context, b store.Batch) (store.Record, error) {
	if err := l.Check(ctx); err != nil {
		return store.Record{}, err
	}
	b.Owner, b.Token = l.Key(), l.Token()
	if l.Record().Scratch {
		b.Events = nil
	}
	for i := range b.Events {
		e := &b.Events[i]
		e.Workspace, e.Name = l.lease.ID, l.Record().Name
		if e.ID == "" {
			e.ID = rand.Text()
		}
		if e.Time.IsZero() {
			e.Time = time.Now()
		}
	}
	r, err := l.store.Apply(ctx, b)
	return r, l.noteFenced(err)
}
