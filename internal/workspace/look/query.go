package look

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/store"
)

// narrow gives a query what a request selects by.
func narrow(ctx context.Context, m *workspace.Manager, req api.ListRequest, q *store.Query) (err error) {
	known := append(workspace.InUse(), api.Closed)
	for _, state := range req.States {
		if !slices.Contains(known, state) {
			return fault.New(fault.Invalid, "there is no state %.80q", state).WithHint("choose from: %v", known)
		}
	}
	q.States = slices.Compact(slices.Sorted(slices.Values(req.States)))
	if len(q.States) == 0 && !req.Closed {
		q.States = workspace.InUse()
	}
	q.Labels, err = record.ParseLabels(req.Labels)
	switch {
	case err != nil:
	case req.Empty:
		q.Scope = record.EmptyScope
	case req.Dir != "":
		req.Dir, err = m.Records.Dir(q.Tenant, req.Dir)
		if err == nil {
			q.Scope, err = m.Records.Scope(ctx, q.Tenant, req.Dir)
		}
	}
	return err
}
