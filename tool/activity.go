package tool

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// Publisher adds workflow activity to the workspace's event log. A [Resource] may
// keep it, and publish between calls and while it closes.
type Publisher interface {
	// Publish fails with invalid or limit for an activity that breaks the rules of
	// [api.Activity]. With the context of a call, the event names that call.
	Publish(ctx context.Context, a api.Activity) error
}

// attributed names the call in what it publishes, whatever the tool put there.
type attributed struct{ to Publisher }

func (p attributed) Publish(ctx context.Context, a api.Activity) error {
	if p.to == nil {
		return fault.New(fault.Unsupported, "this runner has no event log, so nothing was published").
			WithHint("set Bindings.Activity in its configuration")
	}
	a.CallRef = Current(ctx).Ref()
	return p.to.Publish(ctx, a)
}
