// Package permit decides who may change a workspace, and when.
//
// A permit lasts for one call, so others wait for it. Writes to different paths
// run together, and a command, a checkpoint and a restore each run alone.
// Requests that conflict are served in the order of their arrival, so none
// starves.
//
// A reservation lasts for a process's life, which may never end, so nobody
// waits for one: a request that conflicts with it fails with busy and names the
// holder. A checkpoint goes ahead instead, and [Coordinator.Live] tells it that
// files may be changing.
//
// Permits do not nest. Release one before asking for another, or for a
// reservation.
package permit

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/berth/berth/fault"
)

// Kind is what a permit is for.
type Kind int

// The kinds of permit. All but Write cover the whole workspace; they differ in
// which reservations refuse them.
const (
	Write      Kind = iota // change Request.Paths; refused by a reservation of any of them
	Command                // change anything; refused by any reservation that can write
	Checkpoint             // read a still tree; never refused
	Restore                // replace or remove the tree; refused by every reservation
)

// Request asks for a permit. The zero value conflicts with nothing.
type Request struct {
	Kind Kind
	// Paths are those of a Write: slash-separated, relative to the workspace,
	// with links resolved. A directory covers all that is beneath it.
	Paths []string
}

// Reservation asks for access for the life of a process. With neither Paths nor
// Broad it is read-only. The sandbox, not this package, holds the process to it.
type Reservation struct {
	// Holder names the process to those that it keeps out, by its handle.
	Holder string
	// Paths, in the form of a request's, are what the process may change.
	Paths []string
	// Broad lets it change anything.
	Broad bool
}

// Coordinator gives out the permits of one workspace.
type Coordinator struct {
	check func(context.Context) error

	mu      sync.Mutex
	held    []*claim
	waiting []*claim
}

// New returns a coordinator that gives nothing out unless check passes. The
// check runs after any wait, so that its answer is fresh.
func New(check func(context.Context) error) *Coordinator {
	return &Coordinator{check: check}
}

// Acquire waits for a permit. It fails with busy when a reservation is in the
// way, also one that was granted during the wait. Release is idempotent, so a
// caller may defer it as soon as it holds the permit.
func (c *Coordinator) Acquire(ctx context.Context, r Request) (release func(), err error) {
	wanted := &claim{kind: r.Kind, region: everything()}
	if r.Kind == Write {
		if wanted.region, err = newRegion(r.Paths); err != nil {
			return nil, err
		}
	}
	return c.obtain(ctx, wanted)
}

// Reserve waits for the permits that are in the way, and fails with busy when
// another reservation is. The context bounds the wait, not the reservation.
// Release is idempotent.
func (c *Coordinator) Reserve(ctx context.Context, r Reservation) (release func(), err error) {
	wanted := &claim{reserved: true, holder: r.Holder, region: everything()}
	if !r.Broad {
		if wanted.region, err = newRegion(r.Paths); err != nil {
			return nil, err
		}
	}
	return c.obtain(ctx, wanted)
}

// Live reports whether a reservation lets some process write. It cannot turn
// true while a checkpoint permit is held, so ask as soon as that is granted.
func (c *Coordinator) Live() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.held, func(h *claim) bool { return h.reserved && len(h.region) > 0 })
}

func (c *Coordinator) obtain(ctx context.Context, wanted *claim) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	wanted.decided = make(chan error, 1)
	c.mu.Lock()
	c.waiting = append(c.waiting, wanted)
	c.decide()
	c.mu.Unlock()

	release = func() { c.drop(wanted) }
	select {
	case err = <-wanted.decided:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		err = c.check(ctx)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (c *Coordinator) drop(gone *claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	is := func(other *claim) bool { return other == gone }
	c.held, c.waiting = slices.DeleteFunc(c.held, is), slices.DeleteFunc(c.waiting, is)
	c.decide()
}

// decide grants or refuses every waiter that need wait no longer.
func (c *Coordinator) decide() {
	for i := 0; i < len(c.waiting); {
		next := c.waiting[i]
		if at := slices.IndexFunc(c.held, func(h *claim) bool { return h.refuses(next) }); at >= 0 {
			next.decided <- busy(c.held[at])
		} else if mustWait(next, c.held, c.waiting[:i]) {
			i++
			continue
		} else {
			c.held = append(c.held, next)
			next.decided <- nil
		}
		c.waiting = slices.Delete(c.waiting, i, i+1)
	}
}

func mustWait(wanted *claim, held, ahead []*claim) bool {
	// A reader conflicts with no write, but must not start on a tree that is
	// being replaced, nor get a restore refused that came before it.
	restoring := func(other *claim) bool { return wanted.reserved && other.kind == Restore }
	return slices.ContainsFunc(held, func(h *claim) bool { return h.delays(wanted) || restoring(h) }) ||
		slices.ContainsFunc(ahead, func(w *claim) bool { return w.excludes(wanted) || restoring(w) })
}

func busy(by *claim) error {
	what := "paths that this may change"
	switch {
	case len(by.region) == 0:
		what = "the workspace for reading"
	case by.region["."]:
		what = "the whole workspace"
	}
	return fault.New(fault.Busy, "the process %s has reserved %s; nothing was changed", cmp.Or(by.holder, "that is running"), what).
		WithHint("wait until it ends, or stop it (ProcessStop, or berth kill)")
}
