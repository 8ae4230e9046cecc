package kubernetes

import (
	"context"
	"errors"
	"slices"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/resumable"
	"github.com/berth/berth/provider"
)

// takeOver reaches the guest that an earlier owner left running. A failure leaves it so.
func (s *start) takeOver(ctx context.Context) (provider.Instance, error) {
	if _, err := s.fence(ctx, true); err != nil {
		return provider.Instance{}, err
	}
	found, err := pods().List(ctx, s.client, "labelSelector", selectorLabel+"="+s.name)
	if err != nil {
		return provider.Instance{}, err
	}
	gone := fault.New(fault.NotFound, "its Pod has ended")
	found = slices.DeleteFunc(found, pod.ended)
	if len(found) == 0 {
		return provider.Instance{}, gone
	}
	newest := slices.MaxFunc(found, func(a, b pod) int { return int(fenceOf(a.Head) - fenceOf(b.Head)) })
	s.podName = newest.Name
	// The guest may be linked differently from this program.
	command := newest.Spec.Containers[0].Command
	s.guestCommand = command[min(len(scriptArgv("")), len(command)-1) : len(command)-1]
	stream, err := resumable.Dial(ctx, s.spec.Lease, s.spec.Ticket, s.connect)
	if errors.Is(err, resumable.ErrGone) {
		return provider.Instance{}, gone
	} else if err != nil {
		return provider.Instance{}, err
	}
	return s.handshake(ctx, stream)
}
