package tool

import (
	"context"
	"slices"
	"sync"

	"github.com/berth/berth/gate"
	"github.com/berth/berth/internal/base/subpath"
)

const maxParallel = 16

// Batch makes the calls of one model turn, and returns their results in the
// same order. They run in parallel, with two exceptions that keep the outcome
// what the order implies: a [Sequential] tool runs alone, and a call that
// writes a path is ordered against the others that read or write it.
func (r *Runner) Batch(ctx context.Context, calls []Call) []Result {
	var (
		results = make([]Result, len(calls))
		slots   = make(chan struct{}, maxParallel)
		group   sync.WaitGroup
		earlier []*turn
	)
	for i, call := range calls {
		if r.sequential(call.Tool) {
			group.Wait()
			results[i], earlier = r.Call(ctx, call), nil
			continue
		}
		slots <- struct{}{}
		earlier = slices.DeleteFunc(earlier, (*turn).over)
		own := &turn{earlier: slices.Clone(earlier), prepared: make(chan struct{}), done: make(chan struct{})}
		earlier = append(earlier, own)
		group.Go(func() {
			results[i] = r.call(ctx, call, own)
			own.announce(nil)
			close(own.done)
			<-slots
		})
	}
	group.Wait()
	return results
}

func (r *Runner) sequential(name string) bool {
	if t := r.find(name); t != nil {
		s, ok := t.Tool.(Sequential)
		return ok && s.Sequential()
	}
	return false
}

// turn is a call's position in a batch. A nil turn waits for nothing.
type turn struct {
	earlier        []*turn
	once           sync.Once
	requires       []gate.Requirement
	prepared, done chan struct{}
}

func (t *turn) announce(requires []gate.Requirement) {
	t.once.Do(func() {
		t.requires = requires
		close(t.prepared)
	})
}

func (t *turn) over() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// await returns when the earlier calls that this one conflicts with are over.
func (t *turn) await(ctx context.Context, requires []gate.Requirement) error {
	if t == nil {
		return nil
	}
	t.announce(requires)
	wait := func(event <-chan struct{}) bool {
		select {
		case <-event:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for _, other := range t.earlier {
		if !wait(other.prepared) || conflict(requires, other.requires) && !wait(other.done) {
			return ctx.Err()
		}
	}
	return nil
}

func conflict(these, those []gate.Requirement) bool {
	for _, a := range these {
		for _, b := range those {
			writes := a.Kind == gate.Write && (b.Kind == gate.Write || b.Kind == gate.Read) ||
				a.Kind == gate.Read && b.Kind == gate.Write
			if writes && (subpath.Within(a.Target, b.Target) || subpath.Within(b.Target, a.Target)) {
				return true
			}
		}
	}
	return false
}
