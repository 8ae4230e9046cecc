package permit

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/berth/berth/fault"
)

// actor describes a call with none of the coordinator's own logic.
type actor struct {
	*attempt
	kind     Kind
	reserved bool
	// changes are prefixes of the paths that it may change.
	changes []string
}

func newActor(random *rand.Rand) (actor, ask) {
	var (
		a     actor
		paths []string
	)
	for range random.IntN(3) {
		path := []string{"a", "a/x", "a/y", "a/x/deep", "ab", "b", "c"}[random.IntN(7)]
		paths, a.changes = append(paths, path), append(a.changes, path+"/")
	}
	switch n := random.IntN(16); {
	case n < 3:
		a.kind, a.changes = []Kind{Command, Checkpoint, Restore}[n], []string{""}
		return a, Request{Kind: a.kind}
	case n == 3:
		a.reserved, a.changes = true, []string{""}
		return a, Reservation{Broad: true}
	case n < 7:
		a.reserved = true
		return a, Reservation{Paths: paths}
	}
	return a, write(paths...)
}

func (a actor) collides(b actor) bool {
	if a.kind == Restore && b.reserved || b.kind == Restore && a.reserved {
		return true
	}
	return slices.ContainsFunc(a.changes, func(p string) bool {
		return slices.ContainsFunc(b.changes, func(q string) bool { return strings.HasPrefix(p, q) || strings.HasPrefix(q, p) })
	})
}

func TestRandomCallsAreSafeFairAndNeverStuck(t *testing.T) {
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Log("seed", seed)
				}
			}()
			random, c := rand.New(rand.NewPCG(seed, 0)), New(healthy)
			var actors []actor
			for step := 0; step < 60 || len(actors) > 0; step++ {
				if step < 60 && (len(actors) == 0 || random.IntN(5) < 3) {
					a, what := newActor(random)
					a.attempt = try(t.Context(), c, what)
					actors = append(actors, a)
				} else {
					i := random.IntN(len(actors))
					if actors[i].cancel(); actors[i].state() == "held" {
						actors[i].release()
					}
					actors = slices.Delete(actors, i, i+1)
				}
				synctest.Wait()
				actors = checkActors(t, c, actors)
			}
			if len(c.held)+len(c.waiting) > 0 {
				t.Fatal("claims were left behind")
			}
		})
	}
}

// checkActors takes them in order of arrival, and drops those that were refused.
func checkActors(t *testing.T, c *Coordinator, actors []actor) []actor {
	live := false
	for i, a := range actors {
		var refused, delayed, overtook bool
		for j, b := range actors {
			switch {
			case i == j || b.err != nil || !a.collides(b):
			case b.answered && b.reserved:
				refused = refused || a.kind != Checkpoint
			case b.answered:
				// Only a checkpoint may join a reservation, and only a later one.
				delayed = delayed || !a.reserved || b.kind != Checkpoint || !a.answered || j < i
			case j < i:
				// A reader that waits for one restore does not hold up the next.
				overtook = overtook || len(b.changes) > 0
			}
		}
		switch {
		case a.err != nil && (!refused || !fault.Is(a.err, fault.Busy)):
			t.Fatalf("%+v failed for no reason: %v", a, a.err)
		case a.answered && a.err == nil && (refused || delayed || overtook):
			t.Fatalf("%+v is held out of turn", a)
		case !a.answered && (refused || !delayed && !overtook):
			t.Fatalf("%+v waits for a reservation, or for nothing", a)
		}
		live = live || a.answered && a.err == nil && a.reserved && len(a.changes) > 0
	}
	if c.Live() != live {
		t.Fatalf("Live is %t", !live)
	}
	return slices.DeleteFunc(actors, func(a actor) bool { return a.err != nil })
}
