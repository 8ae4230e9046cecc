package create

import (
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/checkpoint/trash"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/state/statedir"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/provision"
	"github.com/berth/berth/internal/workspace/ready"
	"github.com/berth/berth/store"
)

// Revive builds a removed workspace again from its saved work. Reviving one
// that is in use does nothing.
func Revive(ctx context.Context, m *workspace.Manager, key store.Key) error {
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	err = revive(ctx, s)
	w := s.Lease.Record()
	s.Leave()
	if err == nil {
		w, err = ready.Prove(ctx, m, w)
	}
	if err != nil {
		return err
	}
	return restoreOutputs(ctx, m, w)
}

func revive(ctx context.Context, s *workspace.Slot) error {
	if err := finish(ctx, s); err != nil {
		return err
	}
	w := s.Lease.Record()
	if w.State != api.Closed {
		return nil
	}
	others, err := s.Manager.Records.All(ctx, store.Query{Tenant: w.Tenant, States: workspace.InUse()})
	if err != nil {
		return err
	}
	if limit := s.Config.Limits.Workspaces; len(others) >= limit {
		return fault.New(fault.Limit, "the limit of %s is reached; nothing was revived",
			english.Plural(limit, "workspace", "")).
			WithHint("remove one, or raise limits.workspaces in config.toml")
	}
	repos, notes := slices.Clone(w.Repos), []string(nil)
	for i := range repos {
		note, err := reviveBranch(ctx, &repos[i])
		if err != nil {
			return err
		}
		if note != "" {
			notes = append(notes, note)
		}
	}
	again := w
	again.Owned, again.Repos = true, slices.Clone(repos)
	again.SetDir(s.Manager.Dirs.NextDir(w))
	admitted, err := s.Manager.Admit(ctx, again)
	if err != nil {
		return err
	}
	settle := func(error) {}
	if !s.Manager.Dirs.KeepsPath(w) { // a spare lies elsewhere, and its sources could be older than build results
		settle = provision.Claim(ctx, s, &again)
	}
	err = s.Lease.Update(ctx, func(w *record.Workspace) {
		w.Intent = record.Intent{
			Op: record.OpRevive, Step: record.StepCheckout, Source: w.ID, Checkpoint: w.Saved, Like: w.Worktrees,
		}
		w.State, w.Owned, w.Repos, w.Notes, w.Prepared = api.Provisioning, true, repos, notes, record.Prepared{}
		w.SetDir(again.Dir)
	})
	settle(err)
	admitted()
	if fault.Is(err, fault.Exists) {
		return fault.New(fault.Exists, "another workspace is called %s now; nothing was changed", w.Name).
			WithHint("remove that one first (berth rm %s), then: berth revive %s", w.Name, w.ID)
	} else if err != nil {
		return err
	}
	crashpoint.Reach("revive.recorded")
	return provision.Build(ctx, s)
}

// reviveBranch leaves a branch alone that the user has moved or checked out
// since the removal, and gives the workspace another.
func reviveBranch(ctx context.Context, r *record.Repo) (note string, err error) {
	r.BranchKept = false
	plan, err := r.PlanBranch(ctx)
	switch {
	case err != nil && !fault.Is(err, fault.Exists):
		return "", err
	case err == nil && !plan.Exists:
		r.NewBranch = true
		return "", nil
	case err == nil && plan.Base == r.Head:
		return "", nil
	}
	old := r.Branch
	r.Branch, r.NewBranch = old+"-"+statedir.NewID()[:4], true
	return fmt.Sprintf("the branch %s has moved or is checked out elsewhere, so the work is now on %s",
		old, r.Branch), nil
}

// restoreOutputs takes the rest out of the trash, once the set-up has run.
func restoreOutputs(ctx context.Context, m *workspace.Manager, w record.Workspace) error {
	if !m.Dirs.Bin(w).Exists() {
		return nil
	}
	ws, release, err := m.Use(ctx, w.Key)
	if err != nil {
		return err
	}
	defer release()
	step := live.Step{Label: checkpoint.Revived, Access: permit.Request{Exclusive: true}, Setup: true}
	return ws.Step(ctx, step, func(context.Context) error {
		return m.Dirs.Bin(ws.Record()).TakeOut(func(trash.Folder) bool { return true })
	})
}
