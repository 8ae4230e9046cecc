package permit

import (
	"slices"
	"sync"
)

// Reservation keeps paths for one process, for as long as that lives.
type Reservation struct {
	claim
	queue   *Queue
	paths   []string
	release sync.Once
	holder  string // under the queue's lock
}

// Reserve records a reservation. The caller holds a permit for the paths, and
// has found under it that [Queue.Reserved] has nothing in the way.
func (q *Queue) Reserve(holder string, paths []string) (*Reservation, error) {
	wanted, err := newRegion(paths)
	if err != nil {
		return nil, err
	}
	r := &Reservation{claim: claim{wanted, make(chan struct{})}, queue: q, paths: slices.Clone(paths), holder: holder}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reservations = append(q.reservations, r)
	return r, nil
}

// Reserved returns the oldest reservation that overlaps a request, or nil. While
// the request's permit is held, no such reservation can be made.
func (q *Queue) Reserved(r Request) (*Reservation, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.reservations) == 0 {
		return nil, nil
	}
	wanted, err := r.region()
	if err != nil {
		return nil, err
	}
	for _, held := range q.reservations {
		if held.region.overlaps(wanted) {
			return held, nil
		}
	}
	return nil, nil
}

// Reservations returns all that are held, the oldest first.
func (q *Queue) Reservations() []*Reservation {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.reservations)
}

// Paths are those that were reserved.
func (r *Reservation) Paths() []string { return r.paths }

// Holder names it to those who wait.
func (r *Reservation) Holder() string {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	return r.holder
}

// SetHolder gives it another name.
func (r *Reservation) SetHolder(holder string) {
	r.queue.mu.Lock()
	defer r.queue.mu.Unlock()
	r.holder = holder
}

// Released is closed by [Reservation.Release].
func (r *Reservation) Released() <-chan struct{} { return r.released }

// Release is idempotent.
func (r *Reservation) Release() {
	r.release.Do(func() {
		q := r.queue
		q.mu.Lock()
		defer q.mu.Unlock()
		q.reservations = slices.DeleteFunc(q.reservations, func(held *Reservation) bool { return held == r })
		close(r.released)
	})
}
