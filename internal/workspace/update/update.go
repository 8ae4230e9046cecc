// Package update is berth sync: it brings a workspace up to its target branch.
//
// The new commits, index and files are worked out on the host, from a checkpoint,
// before anything is written. So a conflict changes nothing, and the sandbox needs no git.
package update

import (
	"context"
	"slices"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/crashpoint"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config/contract"
	"github.com/berth/berth/internal/git"
	"github.com/berth/berth/internal/process"
	"github.com/berth/berth/internal/process/permit"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/land"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/internal/workspace/news"
)

// attempts is how often a sync starts over when a process writes beneath it.
const attempts = 3

// Request is what is asked for, and by whom.
type Request struct {
	api.SyncRequest
	// ByModel keeps the workspace ready after a set-up that fails, so that the model
	// still has the tools to mend it. It also runs no merge driver, for that is on the host.
	ByModel bool
}

// Sync brings every repository up to its target, as one step. Processes are paused
// while the files change, and services start again afterwards.
// Unless markers are asked for, a conflict fails with merge_conflict and changes nothing.
func Sync(ctx context.Context, ws *live.Workspace, req Request) (result api.Sync, err error) {
	if err := ws.Record().NeedRepository("a sync"); err != nil {
		return result, err
	}
	ctx, forget := git.CacheConfig(ctx)
	defer forget()
	rounds, err := goals(ctx, ws.Record(), req)
	if err != nil {
		return result, err
	}
	caller.Status(ctx, "syncing %s", ws.Record().Name)
	defer ws.Contract.ResumeServices(ctx)
	for range attempts {
		result, err = attempt(ctx, ws, req, rounds)
		if !fault.Is(err, fault.StaleRead) {
			break
		}
	}
	if fault.Is(err, fault.StaleRead) {
		return result, fault.New(fault.Busy, "something keeps writing to %s (%v); nothing was changed",
			ws.Record().Name, err).
			WithHint("repeat the command")
	}
	// An earlier sync may have been cut short in the middle of set-up.
	if err == nil && ws.Record().Readiness == nil && len(result.Conflicts) == 0 {
		proof, err := ws.Contract.EnsureReady(ctx)
		if proof.Outcome != api.OutcomeReady {
			result.Setup = &proof
		}
		return result, err
	}
	return result, err
}

func attempt(ctx context.Context, ws *live.Workspace, req Request, rounds []round) (api.Sync, error) {
	p := &plan{}
	defer p.close()
	var pause *process.Pause
	resume := func() { pause.Resume(ctx) }
	defer resume()
	step := live.Step{Label: "berth sync", Access: permit.Request{Exclusive: true}, Yield: resume}
	step.Writes = func(ctx context.Context) (_ []string, err error) {
		p.close() // a step that has had to wait asks again
		*p = plan{ws: ws, markers: req.Markers}
		pause, err = ws.Processes.Pause(ctx)
		if err != nil {
			return nil, err
		}
		err = p.make(ctx, rounds)
		return p.paths(), land.ExplainFullDisk(err)
	}
	err := ws.Step(ctx, step, func(ctx context.Context) error {
		if p.result.Already {
			return nil
		}
		if err := apply(ctx, ws, p); err != nil {
			return err
		}
		p.result.Ended = pause.EndWriters(ctx)
		ws.Announce(ctx, news.Change{
			Cause: news.Sync, Files: p.paths(), Git: true, Conflicts: p.result.Conflicts, Ended: p.result.Ended,
		})
		resume() // set-up may need a service, or a lock that a process holds
		if err := setUp(ctx, ws, p, req.ByModel); err != nil || len(p.paths()) == 0 {
			return err
		}
		return ws.Contract.StopServices(ctx)
	})
	if err != nil || p.result.Already {
		return p.result, err
	}
	crashpoint.Reach("update.done")
	first := p.result.Repos[0]
	attrs := map[string]string{"onto": first.Onto, "commit": first.After}
	err = ws.Lease.Log(context.WithoutCancel(ctx), api.Event{Type: "workspace.synced", Attrs: attrs})
	return p.result, record.Unrecorded(err, "%s was synced", p.result.Name)
}

func apply(ctx context.Context, ws *live.Workspace, p *plan) error {
	if err := ws.Git.CanRestore(ctx, p.states); err != nil {
		return err
	}
	if len(p.absorbed) > 0 {
		err := ws.Lease.Update(ctx, func(w *record.Workspace) {
			for _, i := range p.absorbed {
				w.Repos[i].Absorbed = true
			}
		})
		if err != nil {
			return err
		}
	}
	rewrite := checkpoint.Rewrite{From: p.point, States: p.states}
	var added, removed []string
	for _, files := range p.files {
		rewrite.Files = append(rewrite.Files, files.List...)
		added, removed = append(added, files.AddedModules...), append(removed, files.RemovedModules...)
	}
	if err := ws.Checkpoints.Rewrite(ctx, rewrite); err != nil {
		return err
	}
	if len(added) > 0 {
		caller.Note(ctx, "a submodule that is new has an empty folder (%s); git submodule update --init fills it",
			git.Few(added))
	}
	if len(removed) > 0 {
		caller.Note(ctx, "a submodule that the target removed keeps its files: %s", git.Few(removed))
	}
	return nil
}

func setUp(ctx context.Context, ws *live.Workspace, p *plan, stayReady bool) error {
	w, changed := ws.Record(), p.paths()
	if slices.Contains(changed, inRepo(w.Repos[0], contract.FileName)) {
		caller.Note(ctx, "%s has changed; to use it: berth ready %s --reload", contract.FileName, w.Name)
	}
	if !ws.Contract.IsInput(append(changed, p.modules...)) {
		return nil
	}
	if ws.Contract.IsInput(p.result.Conflicts) {
		caller.Note(ctx, "set-up was not run, because one of its inputs conflicts; once that is resolved: "+
			"berth ready %s", w.Name)
		return nil
	}
	result, err := ws.Contract.RefreshWithin(ctx, stayReady)
	crashpoint.Reach("update.setup")
	p.result.Setup = &result
	return err
}
