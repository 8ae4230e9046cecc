// Package store is the contract for berth's durable state.
//
// A store holds four things, each under a tenant that no call can see past.
// A [Record] is a workspace. A [Lease] is the right to change one record; each
// new lease has a higher fencing token, and the store refuses writes that carry
// an older one. An [Item] is a small document that belongs to a workspace (a
// checkpoint) or to the tenant (an approval). An event is an entry in the log.
// File content is kept apart, in [Blobs].
//
// A workspace's life is Create, then any number of rounds of Acquire, Apply,
// Renew and Release, then Delete.
//
// Scopes, names and values may be any bytes; tenants, ids and kinds are UTF-8
// text. Times are kept to the microsecond. A limit of zero selects everything.
//
// Errors carry the fault codes named on each method. All methods are safe for
// concurrent use, also across processes. A write fails with outcome_unknown when
// the database was lost during its commit. Package storetest checks all this.
package store

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"time"

	"github.com/berth/berth/api"
)

// Store keeps records, leases, items and events.
type Store interface {
	// Create adds a record, leased to holder, in one step. It fails with
	// exists when the id is taken, or when a record that is not closed has the
	// same tenant, scope and name; and with limit when limit is positive and
	// the tenant already has that many records that are not closed.
	Create(ctx context.Context, r Record, holder Holder, limit int) (Record, error)
	// Get fails with not_found.
	Get(ctx context.Context, key Key) (Record, error)
	// Find returns the record that has the name now, else the one that was
	// closed last. It fails with not_found.
	Find(ctx context.Context, tenant, scope, name string) (Record, error)
	// List returns a page in order of creation, and the cursor of the next
	// page or "". Its cost does not depend on the number of records or, with
	// labels, only on the number that have one of them. A bad cursor is invalid.
	List(ctx context.Context, q Query) (page []Record, next string, err error)
	// Delete removes a record with its items. Its events stay. It fails with
	// fenced.
	Delete(ctx context.Context, lease Lease) error

	// Acquire leases a record, with a token higher than any before. It fails
	// with busy while another lease is unexpired by the store's clock.
	Acquire(ctx context.Context, key Key, holder Holder) (Lease, error)
	// Renew extends a lease by its holder's TTL. It fails with fenced once the
	// lease has been released or a newer one given out.
	Renew(ctx context.Context, lease Lease) (Lease, error)
	// Release ends a lease. Releasing one that has ended does nothing.
	Release(ctx context.Context, lease Lease) error

	// Apply commits all of a batch or none of it, and returns the record as
	// stored when the batch has one. See [Batch] for the failures.
	Apply(ctx context.Context, b Batch) (Record, error)
	// Item fails with not_found.
	Item(ctx context.Context, owner Key, kind, name string) (Item, error)
	// Items lists items in the byte order of their names.
	Items(ctx context.Context, q ItemQuery) ([]Item, error)
	// Events returns up to limit events with a Seq above after, in order. An
	// event never appears below a Seq that a reader has already seen. A key
	// with no ID selects the whole tenant.
	Events(ctx context.Context, of Key, after int64, limit int) ([]api.Event, error)
	// PruneEvents deletes the tenant's events from before a time.
	PruneEvents(ctx context.Context, tenant string, before time.Time) error

	Close() error
}

// Key identifies a workspace or, with no ID, a tenant.
type Key struct {
	Tenant string
	ID     string
}

// Record is a workspace as it is stored.
type Record struct {
	Key
	// Scope is the repository that Name is unique in. Name never changes, and
	// Scope only by [Batch.MoveTo].
	Scope     string
	Name      string
	State     api.State
	Owned     bool
	Artifacts []api.Artifact
	// Labels are UTF-8 text. Like Name, they never change.
	Labels map[string]string
	// Data is the rest, which the store does not look into.
	Data json.RawMessage

	// The store sets the remaining fields. Version is 1 after Create and grows
	// by one with each change. Lease is the newest lease; its holder is zero
	// once it has been released.
	Version int64
	Lease   Lease
	Created time.Time
	Updated time.Time
}

// Holder is a process that can hold leases.
type Holder struct {
	ID string
	// Address is where other replicas reach it; empty outside a fleet.
	Address string
	TTL     time.Duration
}

// Lease is the right to change a record.
type Lease struct {
	Key
	Holder  Holder
	Token   int64
	Expires time.Time
}

// Query selects records.
type Query struct {
	Tenant string
	// Scope, States and Labels narrow the selection when they are set. A record
	// must have all of the labels.
	Scope  string
	States []api.State
	Labels map[string]string
	Cursor string
	Limit  int
}

// Item is a small document.
type Item struct {
	Kind  string
	Name  string
	Value []byte
	// Version is 1 when the item is first put and grows with each put.
	Version int64
}

// ItemQuery selects the items of one kind.
type ItemQuery struct {
	Owner Key
	Kind  string
	// After skips names up to and including it, in the order of the query.
	After   string
	Reverse bool
	// Limit of zero selects all.
	Limit int
}

// Change puts or deletes an item. Deleting what is not there does nothing.
type Change struct {
	Item
	Delete bool
	// Compare makes the batch fail with stale_read unless the stored item has
	// Item.Version, where zero stands for no item.
	Compare bool
}

// Batch is one atomic write.
type Batch struct {
	// Owner is the workspace or tenant that everything here belongs to.
	Owner Key
	// Token is the fencing token. A batch for a workspace fails with fenced
	// unless that lease is the newest and has not been released.
	Token int64
	// Record replaces the stored one. The batch fails with stale_read unless
	// their versions are equal, and with exists when a closed record would
	// take back a name that is in use.
	Record *Record
	// MoveTo, with a Record, is its new Scope. The batch fails with exists when the
	// name is in use there.
	MoveTo  string
	Changes []Change
	// Events get their Seq from the store, which may leave gaps. One whose ID
	// the tenant already has is skipped. A batch of events alone survives the
	// end of the process but need not wait for the disk; any other batch is
	// durable on return.
	Events []api.Event
}

// Digest is the SHA-256 of a blob's content, in lower-case hex.
type Digest string

// BlobInfo describes a stored blob.
type BlobInfo struct {
	Digest Digest
	// Stored is its size after compression.
	Stored int64
	// Touched is when it was last put or found by Touch.
	Touched time.Time
}

// Blobs is a content-addressed, compressed store of file content. Content is
// streamed both ways, never held whole in memory.
type Blobs interface {
	// Put is durable on return, and replaces a damaged copy.
	Put(ctx context.Context, tenant string, content io.Reader) (BlobInfo, error)
	// Open fails with not_found. Its reader fails with damaged, at the latest
	// in place of EOF, when the content does not match the digest.
	Open(ctx context.Context, tenant string, d Digest) (io.ReadCloser, error)
	// Touch marks a blob as just used, which protects it from a Sweep that is
	// under way. It fails with not_found.
	Touch(ctx context.Context, tenant string, d Digest) (BlobInfo, error)
	// All yields every blob of the tenant.
	All(ctx context.Context, tenant string) iter.Seq2[BlobInfo, error]
	// Sweep deletes the blobs and unfinished puts last touched before a time,
	// except those that keep reports true for. It returns the bytes freed.
	Sweep(ctx context.Context, tenant string, before time.Time, keep func(Digest) bool) (int64, error)
}
