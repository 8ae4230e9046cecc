package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/store"
)

func (s *Server) forgetAfter() time.Duration {
	return time.Duration(s.Settings.LastValid().E2B.ForgetAfter)
}

// bury ends a removed workspace's life as a sandbox. Its entry stays only if it is to be forgotten.
func (s *Server) bury(ctx context.Context, tenant, workspace string) error {
	value, err := json.Marshal(entry{Tenant: tenant, Workspace: workspace, Buried: time.Now()})
	if err != nil {
		return err
	}
	item := store.Item{Kind: entryKind, Name: workspace, Value: value}
	return s.registry.apply(ctx, store.Change{Item: item, Delete: s.forgetAfter() == 0})
}

// Sweep buries the sandboxes that have expired or were removed in another way, and forgets
// those that have been buried for long enough.
func (s *Server) Sweep(ctx context.Context, now time.Time) (errs error) {
	ctx = caller.With(ctx, caller.Caller{Env: s.Env})
	err := s.registry.each(ctx, func(e entry) error {
		// Another replica may be at it.
		if err := s.settle(ctx, e, now); !fault.Is(err, fault.Busy) {
			errs = errors.Join(errs, err)
		}
		return ctx.Err()
	})
	return errors.Join(err, errs)
}

func (s *Server) settle(ctx context.Context, e entry, now time.Time) error {
	record, err := s.Store.Get(ctx, store.Key{Tenant: e.Tenant, ID: e.Workspace})
	keep, buried := s.forgetAfter(), !e.Buried.IsZero()
	switch closed := record.State == api.Closed; {
	case fault.Is(err, fault.NotFound):
	case err != nil:
		return err
	case !buried && closed:
		return s.bury(ctx, e.Tenant, e.Workspace)
	case !buried:
		return nil
	case !closed, keep == 0: // it has been revived, or is to be kept after all
	case now.Sub(e.Buried) < keep:
		return nil
	default:
		ws, err := s.Runtime.Tenant(e.Tenant).Get(ctx, e.Workspace)
		if err == nil {
			err = ws.Forget(ctx, api.ForgetRequest{Discard: true})
		}
		if err != nil && !fault.Is(err, fault.NotFound) {
			return err
		}
	}
	return s.registry.apply(ctx, store.Change{Item: store.Item{Kind: entryKind, Name: e.Workspace}, Delete: true})
}
