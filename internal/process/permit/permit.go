// Package permit decides who may change a workspace, and when.
//
// A permit lasts for one call, so others wait for it. Writes to different paths
// run together, and a command, a checkpoint and a restore each run alone.
// Requests that conflict are served in the order of their arrival, so none
// starves.
//
// A [Reservation] lasts for a process's life, which may never end. It is no part
// of that order: a writer asks for those in its way, and waits without a permit.
//
// Permits do not nest. Release one before asking for another.
package permit

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth/berth/fault"
)

// Request asks for a permit. The zero value conflicts with nothing.
type Request struct {
	// Exclusive covers the whole workspace.
	Exclusive bool
	// Paths are slash-separated, relative to the workspace, with links resolved.
	// A directory covers all that is beneath it.
	Paths []string
}

// Queue gives out the permits of one workspace.
type Queue struct {
	check func(context.Context) error

	mu           sync.Mutex
	claims       []*claim
	reservations []*Reservation
}

// claim is a permit that is held or waited for.
type claim struct {
	region   region
	released chan struct{}
}

// New returns a queue that gives nothing out unless check passes. The check runs
// after any wait, so that its answer is fresh.
func New(check func(context.Context) error) *Queue { return &Queue{check: check} }

// Acquire waits for a permit. Release is idempotent.
func (q *Queue) Acquire(ctx context.Context, r Request) (release func(), err error) {
	wanted, err := r.region()
	if err != nil {
		return nil, err
	}
	mine := &claim{region: wanted, released: make(chan struct{})}
	q.mu.Lock()
	earlier := slices.Clone(q.claims)
	q.claims = append(q.claims, mine)
	q.mu.Unlock()
	release = sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.claims = slices.DeleteFunc(q.claims, func(c *claim) bool { return c == mine })
		close(mine.released)
	})

	for _, other := range earlier {
		if other.region.overlaps(wanted) {
			select {
			case <-other.released:
			case <-ctx.Done():
			}
		}
	}
	err = ctx.Err()
	if err == nil {
		err = q.check(ctx)
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// region is a set of paths with everything beneath them. A path maps to true,
// and each directory that merely leads to one maps to false.
type region map[string]bool

func (r Request) region() (region, error) {
	if r.Exclusive {
		return newRegion([]string{"."})
	}
	return newRegion(r.Paths)
}

// newRegion ignores case, as some file systems do. Where they do not, the
// price is that two writes take turns.
func newRegion(paths []string) (region, error) {
	r := region{}
	for _, p := range paths {
		if !filepath.IsLocal(p) {
			return nil, fault.New(fault.PathEscape, "%q is not a path inside the workspace", p).
				WithHint("give a path relative to the workspace's root")
		}
		p = strings.ToLower(path.Clean(p))
		r[p] = true
		for p != "." {
			p = path.Dir(p)
			if _, known := r[p]; known {
				break
			}
			r[p] = false
		}
	}
	return r, nil
}

func (r region) overlaps(other region) bool {
	if len(other) < len(r) {
		r, other = other, r
	}
	for p, mine := range r {
		if theirs, shared := other[p]; shared && (mine || theirs) {
			return true
		}
	}
	return false
}
