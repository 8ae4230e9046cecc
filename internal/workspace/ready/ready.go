// Package ready proves workspaces, and keeps them in line with their contract
// and with what the operator trusts.
package ready

import (
	"context"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// Prove gives a workspace its evidence of readiness, and returns the record.
// One that is ready is returned as it is.
func Prove(ctx context.Context, m *workspace.Manager, w record.Workspace) (record.Workspace, error) {
	if w.Readiness != nil && w.Readiness.Outcome == api.OutcomeReady {
		return w, nil
	}
	ws, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return w, err
	}
	defer release()
	_, err = ws.Contract.EnsureReady(ctx)
	return ws.Record(), err
}

// Reprove proves a workspace again, under the trust that holds now.
func Reprove(ctx context.Context, m *workspace.Manager, key store.Key, req api.ReadyRequest) (api.Readiness, error) {
	if err := refresh(ctx, m, key, req); err != nil {
		return api.Readiness{}, err
	}
	ws, release, err := m.Use(ctx, key)
	if err != nil {
		return api.Readiness{}, err
	}
	defer release()
	return ws.Contract.Prove(ctx, req)
}

// refresh ends a sandbox that the contract or the trust has moved on from.
func refresh(ctx context.Context, m *workspace.Manager, key store.Key, req api.ReadyRequest) error {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	w := s.Lease.Record()
	if err := w.Usable(); err != nil {
		return err
	}
	pinned := w.Contract
	if req.Reload && !w.Empty() {
		pinned, err = m.Records.ContractOf(ctx, w.Tenant, w.Repos[0].Git, w.Repos[0].Base)
		if err != nil {
			return err
		}
	}
	if req.Reset && pinned.Data.Clone == "" && pinned.Data.Reset == "" {
		return fault.New(fault.Invalid, "the contract of %s has no data to reset", w.Name).
			WithHint("give it a clone or a reset hook under [data] in %s", contract.FileName)
	}
	if pinned.Digest() != w.Contract.Digest() {
		if err := s.Restart(ctx, "its new contract"); err != nil {
			return err
		}
		return s.Lease.Update(ctx, func(w *record.Workspace) {
			w.Contract, w.Readiness, w.Started = pinned, nil, nil
		}, api.Event{Type: "workspace.reloaded"})
	}
	if ws := s.Live(); ws != nil {
		if outdated, err := ws.FollowTrust(ctx); err != nil || !outdated {
			return err
		}
	}
	return s.Restart(ctx, "a change of trust")
}
