package lifecycle

import (
	"context"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/internal/record"
)

// prove gives a workspace that has just been built its evidence of readiness,
// and returns the record. One that has evidence is returned as it is.
func (m *Manager) prove(ctx context.Context, w record.Workspace) (record.Workspace, error) {
	if w.Readiness != nil {
		return w, nil
	}
	o, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return w, err
	}
	defer release()
	// With no contract there is nothing to run: the sandbox passed its canary.
	err = o.Lease().Update(ctx, func(w *record.Workspace) {
		w.Readiness = &api.Readiness{Outcome: api.OutcomeReady, Steps: []api.Step{}, Commit: w.Repos[0].Head, Sandbox: w.Level, Time: time.Now()}
	})
	return o.Record(), err
}
