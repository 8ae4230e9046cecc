package kubernetes

import (
	"cmp"
	"context"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/provider/internal/container"
)

func sidecarName(service string) string { return "service-" + labelSafe(service) }

// sidecarState counts a sidecar as ended even after the kubelet has started it
// again, which it always does: its data have gone, and it may fail for ever.
func (s *start) sidecarState(ctx context.Context, name string) (provider.SidecarState, error) {
	p, err := pods().Get(ctx, s.client, s.podName)
	if err != nil {
		return provider.SidecarState{}, err
	}
	at := slices.IndexFunc(p.Status.InitContainerStatuses, func(c containerStatus) bool {
		return c.Name == sidecarName(name)
	})
	if at < 0 {
		return provider.SidecarState{}, fault.New(fault.NotFound, "the Pod %s has no service %s", s.podName, name)
	}
	c := p.Status.InitContainerStatuses[at]
	end := cmp.Or(c.State.Terminated, c.LastState.Terminated)
	if end == nil {
		output, err := s.client.Log(ctx, s.podName, c.Name)
		return provider.SidecarState{Output: output}, err
	}
	state := provider.SidecarState{Ended: true, ExitCode: end.ExitCode, Output: end.Message}
	if end.Reason == "OOMKilled" {
		state.Output += container.OutOfMemory
	}
	return state, nil
}
