package tools

import (
	"context"
	"errors"
	"sync"

	"github.com/berth/berth/api"
)

// Drain ends the processes that the session started and left running.
func (k *Kit) Drain(ctx context.Context) error {
	var running []*job
	k.shell.mu.Lock()
	for _, j := range k.shell.jobs {
		if j.own && j.Info().State != api.ProcessEnded {
			running = append(running, j)
		}
	}
	k.shell.mu.Unlock()
	errs := make([]error, len(running))
	var stopping sync.WaitGroup
	for i, j := range running {
		stopping.Go(func() { errs[i] = j.Stop(ctx, api.StopTerminate) })
	}
	stopping.Wait()
	return errors.Join(errs...)
}
