package lifecycle

import (
	"context"
	"os"
	"path/filepath"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/prepare/readiness"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/owner"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

// prove gives a workspace its evidence of readiness, and returns the record.
// One that is ready is returned as it is.
func (m *Manager) prove(ctx context.Context, w record.Workspace) (record.Workspace, error) {
	if w.Readiness != nil && w.Readiness.Outcome == api.OutcomeReady {
		return w, nil
	}
	o, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return w, err
	}
	defer release()
	_, err = o.EnsureReady(ctx)
	return o.Record(), err
}

// Ready proves a workspace again, under the trust that holds now.
func (m *Manager) Ready(ctx context.Context, key store.Key, req api.ReadyRequest) (api.Readiness, error) {
	if err := m.refresh(ctx, key, req); err != nil {
		return api.Readiness{}, err
	}
	o, release, err := m.Use(ctx, key)
	if err != nil {
		return api.Readiness{}, err
	}
	defer release()
	return o.Prove(ctx, req)
}

// refresh ends a sandbox that the contract or the trust has moved on from.
func (m *Manager) refresh(ctx context.Context, key store.Key, req api.ReadyRequest) error {
	s, err := m.hold(ctx, key)
	if err != nil {
		return err
	}
	defer m.leave(s)
	w := s.lease.Record()
	if err := usable(w); err != nil {
		return err
	}
	pinned := w.Contract
	if req.Reload {
		if pinned, err = m.contractOf(ctx, w.Tenant, w.Repos[0].Git, w.Repos[0].Base); err != nil {
			return err
		}
	}
	if req.Reset && pinned.Data.Clone == "" && pinned.Data.Reset == "" {
		return fault.New(fault.Invalid, "the contract of %s has no data to reset", w.Name).WithHint("give it a clone or a reset hook under [data] in %s", contract.FileName)
	}
	if pinned.Digest() != w.Contract.Digest() {
		if err := m.restart(ctx, s, "its new contract"); err != nil {
			return err
		}
		return s.lease.Update(ctx, func(w *record.Workspace) { w.Contract, w.Readiness, w.Started = pinned, nil, nil }, api.Event{Type: "workspace.reloaded"})
	}
	if o := s.owner.Load(); o != nil {
		if outdated, err := o.Rejudge(ctx); err != nil || !outdated {
			return err
		}
	}
	return m.restart(ctx, s, "a change of trust")
}

// restart closes the owner, if there is one, for the next use to make another.
func (m *Manager) restart(ctx context.Context, s *slot, reason string) error {
	o := s.owner.Load()
	if o == nil {
		return nil
	}
	if o.Busy() {
		caller.Note(ctx, "stopping the processes of %s, because %s needs a new sandbox", o.Record().Name, reason)
	}
	if err := o.Stow(ctx); err != nil {
		return err
	}
	return s.closeOwner(ctx, provider.Hibernate)
}

// pin reads the contract for a new workspace.
func (m *Manager) pin(ctx context.Context, w *record.Workspace) (err error) {
	r := w.Repos[0]
	// A whole checkout of the same commit has all that the commit could tell.
	_, sparse := os.Lstat(filepath.Join(r.Git.GitDir, "info", "sparse-checkout"))
	if sparse != nil && r.Git.Root != "" && !r.Git.Sandboxed() && r.NewBranch && w.Request.From == "" {
		r.Base = ""
	}
	w.Contract, err = m.contractOf(ctx, w.Tenant, r.Git, r.Base)
	return err
}

// contractOf reads the contract of a checkout, else of a commit. Where the
// checkout is itself a workspace, its record answers.
func (m *Manager) contractOf(ctx context.Context, tenant string, source git.Repo, commit string) (contract.Contract, error) {
	if source.Sandboxed() {
		if w, err := m.containing(ctx, tenant, source.Root); err == nil && w.Scope == source.CommonDir {
			return w.Contract, nil
		}
	}
	return contract.Find(ctx, source, commit)
}

// validate refuses work that does not pass. The caller is in a step.
func validate(ctx context.Context, o *owner.Owner) error {
	result, err := o.ValidateWithin(ctx)
	if err != nil || result.Outcome == api.OutcomeReady {
		return err
	}
	why, details := readiness.Explain(result)
	return fault.New(fault.NotReady, "%s did not pass validation: %s; nothing was merged", o.Record().Name, why).
		WithHint("%sto merge all the same: berth merge %s --no-validate", details, o.Record().Name)
}
