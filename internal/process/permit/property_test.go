package permit

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// actor describes a call with none of the queue's own logic.
type actor struct {
	*attempt
	// changes are prefixes of the paths that it may change.
	changes []string
}

func newActor(random *rand.Rand) (a actor, r Request) {
	if random.IntN(4) == 0 {
		return actor{changes: []string{""}}, Request{Exclusive: true}
	}
	for range random.IntN(3) {
		path := []string{"a", "a/x", "a/y", "a/x/deep", "ab", "b", "c"}[random.IntN(7)]
		r.Paths, a.changes = append(r.Paths, path), append(a.changes, path+"/")
	}
	return a, r
}

func (a actor) collides(b actor) bool {
	return slices.ContainsFunc(a.changes, func(p string) bool {
		return slices.ContainsFunc(b.changes, func(q string) bool {
			return strings.HasPrefix(p, q) || strings.HasPrefix(q, p)
		})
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
					actors[i].cancel()
					if actors[i].state() == "held" {
						actors[i].release()
					}
					actors = slices.Delete(actors, i, i+1)
				}
				synctest.Wait()
				checkActors(t, actors)
			}
			if len(c.claims) > 0 {
				t.Fatal("claims were left behind")
			}
		})
	}
}

// checkActors takes them in order of arrival.
func checkActors(t *testing.T, actors []actor) {
	for i, a := range actors {
		want := "held"
		if slices.ContainsFunc(actors[:i], a.collides) {
			want = "waiting"
		}
		expect(t, want, a.attempt)
	}
}
