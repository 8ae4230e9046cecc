package live

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/base/caller"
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
	everyones, _ := trust.Of(ws.Lease.Store(), w).Allowed(ctx)
	return slices.Concat(ws.trusted.now.Load().Hosts, w.Allowed, everyones)
}

// maxSecretValues bounds what is remembered of secrets that keep changing.
const maxSecretValues = 256

// secretValues are those that the sandbox may have been given. They are in
// memory only, so that one caller's are redacted from what another sees.
type secretValues struct {
	sync.Mutex
	seen []string
}

// Secrets returns the variables that the record names, as the caller has them,
// for a command's environment; and the values to redact from all that is kept
// or shown to a model.
func (ws *Workspace) Secrets(ctx context.Context) (env, values []string) {
	s := &ws.secrets
	s.Lock()
	defer s.Unlock()
	for _, name := range ws.Record().Secrets {
		if value, set := caller.From(ctx).Secrets.Lookup(name); set {
			env = append(env, name+"="+value)
			s.seen = append(slices.DeleteFunc(s.seen, func(old string) bool { return old == value }), value)
		}
	}
	s.seen = s.seen[max(0, len(s.seen)-maxSecretValues):]
	return env, slices.Clone(s.seen)
}
