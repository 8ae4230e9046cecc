package readiness

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/provider"
)

// A sidecar is asked after soon at first, and then seldom, since that takes requests to its engine.
const firstWatch, slowestWatch = 250 * time.Millisecond, 10 * time.Second

// sidecar is the zero state if the provider cannot tell.
func (r *Runner) sidecar(ctx context.Context, s *service) (state provider.SidecarState) {
	if ask := r.Instance.Sidecar; ask != nil {
		state, _ = ask(ctx, s.Name)
	}
	state.Output = strings.ToValidUTF8(state.Output, "\ufffd")
	return state
}

// SidecarRemedy says how to mend a service with an image that has ended.
func SidecarRemedy(workspace string) string {
	return fmt.Sprintf("a service with an image starts afresh with its sandbox: berth stop %s && berth ready %[1]s",
		workspace)
}

// watchSidecar notices when a healthy sidecar ends, and lasts until then or until the guest does.
// The caller holds r.starting.
func (r *Runner) watchSidecar(ctx context.Context, s *service, spec process.Spec) {
	if s.watched || r.Instance.Sidecar == nil {
		return
	}
	s.watched = true
	// An engine may have started it again. Once a proof has accepted that, its health decides.
	accepted := s.probed() && r.sidecar(ctx, s).Ended
	gone := func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), healthTimeout)
		defer cancel()
		if accepted {
			healthy, _ := r.healthy(ctx, s, spec, time.Time{})
			return !healthy
		}
		return r.sidecar(ctx, s).Ended
	}
	go func() {
		for pause := firstWatch; ; pause = min(2*pause, slowestWatch) {
			select {
			case <-r.Guest.Done():
				return
			case <-time.After(pause):
			}
			if gone() && r.failSidecar(s) {
				return
			}
		}
	}()
}

// failSidecar records the failure, unless it comes from the end of the whole sandbox.
func (r *Runner) failSidecar(s *service) (recorded bool) {
	r.starting <- struct{}{}
	defer func() { <-r.starting }()
	leave, err := r.Admit()
	if err != nil {
		return false
	}
	defer leave()
	select {
	case <-r.Guest.Done():
		return false
	default:
	}
	s.watched = false
	r.locked(func() { s.state, s.address = api.ServiceFailed, "" })
	r.recordHealth(s)
	return true
}
