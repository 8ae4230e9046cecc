package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Holder is this process as a holder of leases.
//
// It keeps a file locked for as long as it lives. That lets another process on
// the same machine tell a holder that was killed from one that is only slow,
// and take over at once instead of waiting for the lease to run out.
type Holder struct {
	store   store.Store
	dir     string
	id      string
	address string
	alive   *flock.Flock
}

// Terms are the operator's settings for a lease.
type Terms struct {
	TTL time.Duration
	// MaxRecord bounds the size of the record, and MaxWorkspaces their number.
	MaxRecord     int
	MaxWorkspaces int
}

// NewHolder registers a holder in dir, which the processes of one machine share.
func NewHolder(s store.Store, dir, address string) (*Holder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	h := &Holder{store: s, dir: dir, address: address, id: fmt.Sprintf("%d-%s", os.Getpid(), rand.Text()[:10])}
	h.alive = flock.New(filepath.Join(dir, h.id))
	return h, h.alive.Lock()
}

// Close ends the holder, whose leases must have been released.
func (h *Holder) Close() error {
	return errors.Join(os.Remove(h.alive.Path()), h.alive.Close())
}

// Create stores a new record and holds its lease.
func (h *Holder) Create(ctx context.Context, w record.Workspace, terms Terms) (*Lease, error) {
	r, err := w.Encode()
	if err != nil {
		return nil, err
	}
	if size := weight(r); terms.MaxRecord > 0 && size > terms.MaxRecord {
		return nil, tooLarge(w.Name, size, terms.MaxRecord)
	}
	asked := time.Now()
	w.Record, err = h.store.Create(ctx, r, h.as(terms), terms.MaxWorkspaces)
	if err != nil {
		return nil, err
	}
	return Hold(h.store, w, asked, terms.MaxRecord), nil
}

// Acquire leases a record. It fails with busy while another live process has it.
func (h *Holder) Acquire(ctx context.Context, key store.Key, terms Terms) (*Lease, error) {
	asked := time.Now()
	granted, err := h.store.Acquire(ctx, key, h.as(terms))
	if fault.Is(err, fault.Busy) {
		err = h.evictDead(ctx, key)
		if err == nil {
			granted, err = h.store.Acquire(ctx, key, h.as(terms))
		}
	}
	if err != nil {
		return nil, err
	}
	r, err := h.store.Get(ctx, key)
	var w record.Workspace
	if err == nil {
		w, err = record.Decode(r)
	}
	if err != nil {
		return nil, errors.Join(err, h.store.Release(context.WithoutCancel(ctx), granted))
	}
	w.Lease = granted
	return Hold(h.store, w, asked, terms.MaxRecord), nil
}

func (h *Holder) as(terms Terms) store.Holder {
	return store.Holder{ID: h.id, Address: h.address, TTL: terms.TTL}
}

func (h *Holder) evictDead(ctx context.Context, key store.Key) error {
	r, err := h.store.Get(ctx, key)
	if err != nil {
		return err
	}
	if h.abandoned(r.Lease) {
		return h.store.Release(ctx, r.Lease)
	}
	return inUse(r)
}

// CheckFree fails with busy if [Holder.Acquire] would, and takes no lease.
func (h *Holder) CheckFree(r store.Record) error {
	if time.Now().After(r.Lease.Expires) || h.abandoned(r.Lease) {
		return nil
	}
	return inUse(r)
}

// Held reports whether any process, this one included, had the lease when r was read.
func (h *Holder) Held(r store.Record) bool {
	return r.Lease.Holder.ID == h.id || h.CheckFree(r) != nil
}

// abandoned reports whether a lease has no live holder. One of our own is a lease
// whose release did not reach the store.
func (h *Holder) abandoned(l store.Lease) bool {
	return l.Holder.ID == "" || l.Holder.ID == h.id || h.dead(l.Holder.ID)
}

func inUse(r store.Record) error {
	pid, _, _ := strings.Cut(r.Lease.Holder.ID, "-")
	return fault.New(fault.Busy, "%s is in use by another berth (process %s); nothing was changed", r.Name, pid).
		WithHint("wait for that program to finish with it; if it is the daemon: berth stop %s", r.Name)
}

// dead is true only on proof. A holder with no file is on another machine.
func (h *Holder) dead(id string) bool {
	probe := flock.New(filepath.Join(h.dir, filepath.Base(id)), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return err == nil && free
}

// Sweep deletes the files of dead holders that started before a time.
func (h *Holder) Sweep(before time.Time) error {
	entries, err := os.ReadDir(h.dir)
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(before) && h.dead(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(h.dir, entry.Name())))
		}
	}
	return err
}
