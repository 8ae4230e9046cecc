package live

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
)

// access is what the contract gets beyond the ordinary sandbox.
type access struct {
	// built is what the sandbox was made with.
	built api.Access
	now   atomic.Pointer[api.Access]
}

// Judge decides what a workspace's contract gets, and records the names.
func Judge(ctx context.Context, l *lease.Lease, everyone config.Sandbox) (given api.Access, err error) {
	w := l.Record()
	verdict, err := trust.Of(l.Store(), w).Judge(ctx, w.Contract.Asks(), w.Env, everyone)
	if err != nil || slices.Equal(w.Secrets, verdict.Given.Secrets) && reflect.DeepEqual(w.Withheld, verdict.Withheld) {
		return verdict.Given, err
	}
	return verdict.Given, l.Update(ctx, func(w *record.Workspace) { w.Secrets, w.Withheld = verdict.Given.Secrets, verdict.Withheld })
}

// Rejudge follows a change of trust. Secrets, hosts and new ports take effect
// at once. It reports whether the rest needs a new sandbox.
func (o *Workspace) Rejudge(ctx context.Context) (outdated bool, err error) {
	given, err := Judge(ctx, o.opts.Lease, o.Config().Sandbox)
	if err != nil {
		return false, err
	}
	before, built := o.access.now.Swap(&given), o.access.built
	outdated = !slices.Equal(given.Read, built.Read) || !slices.Equal(given.Write, built.Write) ||
		len(trust.Without(*before, given).HostPorts) > 0
	return outdated, o.AllowNetwork(ctx, nil, given.HostPorts)
}

// Withheld is what the contract asks for and does not get.
func (o *Workspace) Withheld() api.Access { return o.Record().Withheld }
