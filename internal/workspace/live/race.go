package live

import (
	"context"
	"sync"

	"github.com/berth/berth/internal/base/caller"
)

// turns lets one race at a time start from a workspace.
type turns struct {
	once  sync.Once
	taken chan struct{}
}

// AwaitRace waits until no other race from this workspace is under way. One
// that was interrupted is, until its attempts have been saved.
func (o *Workspace) AwaitRace(ctx context.Context) (end func(), err error) {
	t := &o.races
	t.once.Do(func() { t.taken = make(chan struct{}, 1) })
	if len(t.taken) > 0 {
		caller.Status(ctx, "waiting for another race from %s", o.Record().Name)
	}
	select {
	case t.taken <- struct{}{}:
		return func() { <-t.taken }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
