package readiness

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process"
)

// TakeOver goes on supervising a service that an earlier owner of the sandbox started.
// spec is what it is started with again if it exits.
func (r *Runner) TakeOver(ctx context.Context, name string, p *process.Process, spec process.Spec) {
	at := slices.IndexFunc(r.services, func(s *service) bool { return s.Name == name })
	if at < 0 {
		return
	}
	s := r.services[at]
	address := r.forward(ctx, s)
	r.locked(func() { s.process, s.state, s.address = p, api.ServiceRunning, address })
	go r.supervise(s, p, spec)
}
