package live

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/prepare/trust"
	"github.com/berth/berth/internal/state/lease"
	"github.com/berth/berth/internal/state/record"
)

// trusted is what the contract gets beyond the ordinary sandbox.
type trusted struct {
	// atStart is what the sandbox was made with.
	atStart api.Access
	now     atomic.Pointer[api.Access]
}

// ApplyTrust decides what a workspace's contract gets, and records the names.
func ApplyTrust(ctx context.Context, l *lease.Lease, everyone config.Sandbox) (given api.Access, err error) {
	w := l.Record()
	verdict, err := trust.Of(l.Store(), w).Judge(ctx, w.Contract.Asks(), w.Env, everyone)
	if err != nil || slices.Equal(w.Secrets, verdict.Given.Secrets) && reflect.DeepEqual(w.Withheld, verdict.Withheld) {
		return verdict.Given, err
	}
	return verdict.Given, l.Update(ctx, func(w *record.Workspace) {
		w.Secrets, w.Withheld = verdict.Given.Secrets, verdict.Withheld
	})
}

// FollowTrust follows a change of trust. Secrets, hosts and new ports take effect
// at once. It reports whether the rest needs a new sandbox.
func (ws *Workspace) FollowTrust(ctx context.Context) (outdated bool, err error) {
	given, err := ApplyTrust(ctx, ws.Lease, ws.Config().Sandbox)
	if err != nil {
		return false, err
	}
	before, built := ws.trusted.now.Swap(&given), ws.trusted.atStart
	for _, name := range trust.Without(*before, given).Secrets {
		ws.Network.Secrets.Drop(name)
	}
	outdated = !slices.Equal(given.Read, built.Read) || !slices.Equal(given.Write, built.Write) ||
		len(trust.Without(*before, given).HostPorts) > 0
	return outdated, ws.Network.AllowHostPorts(ctx, given.HostPorts)
}

// hosts are those that the contract is trusted with, and those that the operator has
// allowed. If the repository's cannot be read, they stay closed.
func (ws *Workspace) hosts() []string {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w := ws.Record()
	if w.OnlyHosts {
		return w.Allowed
	}
	everyones, _ := trust.Of(ws.Lease.Store(), w).Allowed(ctx)
	return slices.Concat(ws.trusted.now.Load().Hosts, w.Allowed, everyones)
}
