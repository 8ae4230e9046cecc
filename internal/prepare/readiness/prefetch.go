package readiness

import (
	"context"
	"time"

	"github.com/berth/berth/internal/config/contract"
)

// inquiryLife is how long a toolchain that was asked for ahead of time counts.
const inquiryLife = time.Second

// An inquiry asks for a step's toolchain in the background.
type inquiry struct {
	began     time.Time
	done      chan struct{}
	toolchain string
	err       error
}

func (r *Runner) inquire(ctx context.Context, setup contract.Setup) *inquiry {
	q := &inquiry{began: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		q.toolchain, q.err = r.toolchain(ctx, setup)
	}()
	return q
}

func (q *inquiry) answer(ctx context.Context) (string, error) {
	select {
	case <-q.done:
		return q.toolchain, q.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// Anticipate asks for the first set-up step's toolchain, for a proof that is
// about to begin, perhaps in another request. The other steps have to wait,
// since each may install the toolchain of the next.
func (r *Runner) Anticipate(ctx context.Context) {
	if steps := r.contract.Setup; len(steps) > 0 && len(steps[0].Inputs) > 0 {
		r.ahead.Store(r.inquire(context.WithoutCancel(ctx), steps[0]))
	}
}

// inquiry returns the anticipated one if it still holds, and else starts one.
func (r *Runner) inquiry(ctx context.Context, setup contract.Setup) *inquiry {
	if q := r.ahead.Swap(nil); q != nil && r.Pristine() && time.Since(q.began) < inquiryLife {
		return q
	}
	return r.inquire(ctx, setup)
}
