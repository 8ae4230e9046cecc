package readiness

import (
	"context"
	"time"

	"github.com/berth/berth/internal/config/contract"
)

// prefetchLife is how long a prefetched toolchain stays valid.
const prefetchLife = time.Second

// A toolchainQuery asks for a step's toolchain in the background.
type toolchainQuery struct {
	began     time.Time
	done      chan struct{}
	toolchain string
	err       error
}

func (r *Runner) startQuery(ctx context.Context, setup contract.Setup) *toolchainQuery {
	q := &toolchainQuery{began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		q.toolchain, q.err = r.toolchain(ctx, setup)
	}()
	return q
}

func (q *toolchainQuery) wait(ctx context.Context) (string, error) {
	select {
	case <-q.done:
		return q.toolchain, q.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// PrefetchToolchain asks for the first set-up step's toolchain, for a proof that is
// about to begin, perhaps in another request. The other steps have to wait,
// since each may install the toolchain of the next.
func (r *Runner) PrefetchToolchain(ctx context.Context) {
	if steps := r.contract.Setup; len(steps) > 0 && len(steps[0].Inputs) > 0 {
		r.prefetched.Store(r.startQuery(context.WithoutCancel(ctx), steps[0]))
	}
}

// queryFor returns the prefetched query if it is still valid, and else starts one.
func (r *Runner) queryFor(ctx context.Context, setup contract.Setup) *toolchainQuery {
	if q := r.prefetched.Swap(nil); q != nil && r.Pristine() && time.Since(q.began) < prefetchLife {
		return q
	}
	return r.startQuery(ctx, setup)
}
