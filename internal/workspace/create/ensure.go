package create

import (
	"context"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/base/metric"
	"github.com/berth/berth/internal/base/span"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/internal/workspace/ready"
	"github.com/berth/berth/internal/workspace/remove"
)

// wanted describes a workspace that should exist under a name.
type wanted struct {
	tenant, scope, name string
	// differs says how the one that has the name is another, or returns "".
	differs func(record.Workspace) string
	// draft plans a new one.
	draft func() (record.Workspace, error)
}

// ensure is the part of new, fork and adopt that makes them safe to repeat and
// to race. Whoever's record is stored first builds; the others wait for their
// turn and find the job done.
func ensure(ctx context.Context, m *workspace.Manager, want wanted) (record.Workspace, error) {
	made := creation{began: time.Now()}
	for {
		w, err := named(ctx, m, want)
		var s *workspace.Slot
		switch {
		case fault.Is(err, fault.NotFound):
			s, err = begin(ctx, m, want)
		case err != nil:
			return w, err
		case want.differs(w) != "" && w.Intent.Op != record.OpRemove:
			return w, fault.New(fault.Exists, "the workspace %s exists already, and %s; nothing was changed",
				w.Name, want.differs(w)).
				WithHint("choose another name, or remove it first: berth rm %s", w.Name)
		case w.State == api.Active || w.State == api.Stopped:
			proving, end := span.Start(ctx, "prove ready")
			w, err = ready.Prove(proving, m, w)
			end(err)
			made.count(m, w, err)
			if err == nil {
				provision.Refill(ctx, m, w)
			}
			return w, err
		default:
			s, err = m.Hold(ctx, w.Key)
			if fault.Is(err, fault.NotFound) {
				continue // the attempt that we waited for failed
			}
		}
		if err != nil {
			return w, err
		}
		if s != nil {
			if held := s.Lease.Record(); held.State == api.Provisioning {
				made.kind, made.provider = held.Intent.Op, held.Provider
			}
			providing, end := span.Start(ctx, "provision")
			err = finish(providing, s)
			end(err)
			s.Leave()
			if err != nil {
				made.count(m, w, err)
				return w, err
			}
		}
	}
}

// creation is a request that is being timed. Its kind stays empty while it has only found a workspace.
type creation struct {
	began          time.Time
	kind, provider string
}

func (c creation) count(m *workspace.Manager, w record.Workspace, err error) {
	switch {
	case c.kind == "":
	case err != nil:
		m.Tally.Failed(workspace.CreationFailed, c.provider, err)
	default:
		outcome := "not_ready"
		if w.Readiness != nil && w.Readiness.Outcome == api.OutcomeReady {
			outcome = "ready"
		}
		labels := metric.Label("provider", c.provider).With("kind", c.kind).With("outcome", outcome)
		m.Tally.Creations.Observe(labels, time.Since(c.began))
	}
}

func named(ctx context.Context, m *workspace.Manager, want wanted) (record.Workspace, error) {
	w, err := m.Records.Named(ctx, want.tenant, want.scope, want.name)
	if err == nil && w.State == api.Closed {
		err = fault.New(fault.NotFound, "%s has been removed", want.name)
	}
	return w, err
}

// begin stores a new record and returns its slot, or nil when somebody else
// took the name meanwhile.
func begin(ctx context.Context, m *workspace.Manager, want wanted) (*workspace.Slot, error) {
	w, err := want.draft()
	if err != nil {
		// The winner of a race may be why the plan failed: it has the branch.
		if _, err := named(ctx, m, want); err == nil {
			return nil, nil
		}
		return nil, err
	}
	if w.Scope != want.scope {
		return nil, fault.New(fault.Mismatched, "the repository is %s to git but %s by its files", w.Scope, want.scope).
			WithHint("run git worktree repair in the checkout")
	}
	admitted, err := m.Admit(ctx, w)
	if err != nil {
		return nil, err
	}
	defer admitted()
	s, err := m.Enter(ctx, w.Key)
	if err != nil {
		return nil, err
	}
	settle := provision.Claim(ctx, s, &w)
	s.Lease, err = m.Holder.Create(ctx, w, s.Terms())
	settle(err)
	if err != nil {
		s.Leave()
		if fault.Is(err, fault.Exists) {
			return nil, nil
		}
		return nil, err
	}
	crashpoint.Reach(w.Intent.Op + ".recorded")
	return s, nil
}

// finish settles a creation or a removal that is recorded as under way.
func finish(ctx context.Context, s *workspace.Slot) error {
	switch s.Lease.Record().State {
	case api.Provisioning:
		return provision.Build(ctx, s)
	case api.Cleaning, api.Unknown:
		return remove.Reconcile(ctx, s)
	default:
		return nil
	}
}
