package readiness

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/state/record"
)

// recordHealth keeps a service's failure in the record, where it outlasts the sandbox,
// until the service is healthy again. The caller holds r.starting.
func (r *Runner) recordHealth(s *service) {
	var state api.ServiceState
	r.locked(func() { state = s.state })
	recorded := slices.Contains(r.Lease.Record().Failed, s.Name)
	event := api.Event{Attrs: map[string]string{"service": s.Name}}
	switch {
	case state == api.ServiceFailed && !recorded:
		event.Type = "service.failed"
	case state == api.ServiceRunning && recorded:
		event.Type = "service.recovered"
	default:
		return
	}
	// A store that fails here fails the next command too.
	_ = r.Lease.Update(context.Background(), func(w *record.Workspace) {
		w.Failed = slices.DeleteFunc(slices.Clone(w.Failed), func(name string) bool { return name == s.Name })
		if !recorded {
			w.Failed = append(w.Failed, s.Name)
		}
	}, event)
}
