// Package teardown carries out the mode that whoever ends a run has chosen.
package teardown

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
)

// Workspace is what a run ends in.
type Workspace interface {
	Info(ctx context.Context) (api.Workspace, error)
	Stop(ctx context.Context) error
	Remove(ctx context.Context, req api.RemoveRequest) (api.Removal, error)
}

// Check fails with invalid for a mode that does not exist.
func Check(mode api.TeardownMode) error {
	if mode == api.TeardownKeep || mode == api.TeardownHibernate || mode == api.TeardownDestroy {
		return nil
	}
	return fault.New(fault.Invalid, "there is no teardown mode %.40q; nothing was done", mode).
		WithHint("choose from: keep, hibernate, destroy")
}

// Do is safe to repeat. It destroys a workspace that has unmerged work, which is
// saved first, but heeds every other reason for refusing a removal.
func Do(ctx context.Context, w Workspace, mode api.TeardownMode) error {
	switch mode {
	case api.TeardownHibernate:
		info, err := w.Info(ctx)
		if err != nil || info.State != api.Active {
			return err
		}
		return w.Stop(ctx)
	case api.TeardownDestroy:
		_, err := w.Remove(ctx, api.RemoveRequest{Allow: []string{string(fault.Dirty)}})
		return err
	default:
		return Check(mode)
	}
}
