package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/agent/race"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/base/explain"
	"github.com/berth/berth/internal/checkpoint"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/workspace/create"
	"github.com/berth/berth/internal/workspace/live"
)

// attemptTail is how much of an attempt's output outlasts its sandbox.
const attemptTail = 2 << 10

// Race runs an agent in several forks of this workspace, as [Workspace.Run]
// does, and validates each. The smallest change that passes wins and stays; the
// other forks are removed, and can be revived. This workspace is not changed.
// A race that nobody wins is no error, and neither is a winner that cannot be
// merged: see Winner and MergeError.
//
// If the context ends, the commands are terminated and every fork is saved and
// kept. Repeating the request then runs only the attempts that had not finished.
func (w *Workspace) Race(ctx context.Context, req api.RaceRequest) (api.Race, error) {
	if err := config.CheckRace(req); err != nil {
		return api.Race{}, err
	}
	if err := w.rt.manager.NeedRepository(ctx, w.key, "a race"); err != nil {
		return api.Race{}, err
	}
	if _, err := w.rt.profileFor(ctx, req.Profile, req.Argv); err != nil {
		return api.Race{}, err
	}
	return use(ctx, w, func(ws *live.Workspace) (api.Race, error) {
		if err := explain.NotReady(ws.Record().View()); err != nil {
			return api.Race{}, err
		}
		end, err := ws.AwaitRace(ctx)
		if err != nil {
			return api.Race{}, err
		}
		defer end()
		// The label keeps it from being thinned before the last fork is made.
		start, err := ws.Capture(ctx, checkpoint.Options{Full: true, Label: "before the race"})
		if err != nil {
			return api.Race{}, err
		}
		r := &racer{source: w, req: req, start: start.ID}
		r.journal, err = race.Open(ctx, ws.Lease, req, start.ID)
		if err != nil {
			return api.Race{}, err
		}
		if err := r.begin(ctx); err != nil {
			return api.Race{}, err
		}
		result, err := r.run(ctx)
		if err != nil {
			return result, errors.Join(err, r.journal.Interrupt(context.WithoutCancel(ctx)))
		}
		return result, r.journal.End(context.WithoutCancel(ctx), result.Winner)
	})
}

// racer runs one race.
type racer struct {
	source   *Workspace
	req      api.RaceRequest
	start    string
	journal  *race.Journal
	resumed  bool
	finished atomic.Int64
	// unvalidated is set when the contract has nothing to validate with.
	unvalidated atomic.Bool
}

func (r *racer) begin(ctx context.Context) error {
	entries := r.journal.Entries()
	r.resumed = len(entries) > 0
	if r.resumed {
		caller.Note(ctx, "going on with the race that was interrupted")
	}
	for round := 1; len(entries) < r.req.Attempts; {
		number := len(entries) + 1
		name := race.Name(r.source.name, round, number)
		taken, err := create.ForkNameTaken(ctx, r.source.rt.manager, r.source.key, name)
		if err != nil {
			return err
		}
		entries = append(entries, race.Entry{Attempt: api.Attempt{Number: number, Name: name}})
		if taken {
			entries, round = nil, round+1
		}
	}
	return r.journal.Begin(ctx, entries)
}

func (r *racer) run(ctx context.Context) (result api.Race, _ error) {
	group, racing := errgroup.WithContext(ctx)
	parallel := cmp.Or(r.req.Parallel, config.DefaultParallel)
	group.SetLimit(parallel)
	for _, e := range r.journal.Entries() {
		if e.Done {
			r.finished.Add(1)
			continue
		}
		group.Go(func() error { return r.attempt(racing, e, r.req.Attempts > parallel) })
	}
	if err := group.Wait(); err != nil {
		return result, err
	}
	for _, e := range r.journal.Entries() {
		result.Attempts = append(result.Attempts, e.Attempt)
	}
	if r.unvalidated.Load() {
		caller.Note(ctx, "berth.toml has no validate commands, so every attempt that exited with 0 has passed")
	}
	winner := race.Winner(result.Attempts)
	for i := range result.Attempts {
		if a := &result.Attempts[i]; a != winner && a.ID != "" {
			a.Removed = r.remove(ctx, *a)
		}
	}
	if winner != nil {
		result.Winner = winner.Name
		result.Merge, result.MergeError = r.merge(ctx, *winner)
	}
	return result, context.Cause(ctx)
}

// attempt fails only if the whole race has to stop.
func (r *racer) attempt(ctx context.Context, e race.Entry, makeRoom bool) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// The steps of several forks at once would only interleave.
	quiet := caller.WithProgress(ctx, func(p api.Progress) {
		if p.Kind == api.ProgressNote {
			caller.Note(ctx, "%s: %s", e.Name, p.Message)
		}
	})
	r.status(ctx)
	err := r.try(quiet, &e)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		e.Failure, e.Output = fault.From(err).Message, cmp.Or(e.Output, fault.From(err).Hint)
	}
	e.Done = true
	if err := r.journal.Note(ctx, e); err != nil {
		return err
	}
	caller.Report(ctx, api.Progress{
		Kind: api.ProgressStep, Message: e.Name + ": " + cmp.Or(e.Failure, "passed"), Step: int(r.finished.Add(1)),
		Steps: r.req.Attempts,
	})
	r.status(ctx)
	if fork, err := r.source.rt.Get(ctx, e.ID); err == nil && makeRoom {
		_ = fork.Stop(quiet) // at worst its services run until it is removed
	}
	return nil
}

func (r *racer) status(ctx context.Context) {
	caller.Status(ctx, "racing: %d of %d attempts have finished", r.finished.Load(), r.req.Attempts)
}

func (r *racer) try(ctx context.Context, e *race.Entry) error {
	fork, err := r.source.Fork(ctx, api.ForkRequest{Name: e.Name, Checkpoint: r.start})
	if err != nil {
		return err
	}
	if e.ID == fork.ID() && e.Start != "" {
		undone, err := fork.Restore(ctx, api.RestoreRequest{ID: e.Start})
		if err != nil {
			return err
		}
		if !undone.Already {
			caller.Note(ctx, "starting again; checkpoint %s holds what it had done", undone.Saved)
		}
	} else {
		saved, err := fork.Checkpoint(ctx, api.CheckpointRequest{Label: "before the attempt"})
		e.ID, e.Start = fork.ID(), saved.ID
		if err != nil {
			return err
		}
	}
	if err := r.journal.Note(ctx, *e); err != nil {
		return err
	}
	run, err := fork.Run(ctx, api.RunRequest{Profile: r.req.Profile, ExecRequest: api.ExecRequest{
		Argv: r.req.Argv, Workdir: r.req.Workdir, TimeoutMS: r.req.TimeoutMS, Combined: true,
		Env: append(slices.Clip(r.req.Env), race.Variable+"="+strconv.Itoa(e.Number)),
	}}, api.Streams{})
	if err != nil {
		return err
	}
	race.Measure(&e.Attempt, run)
	if tail, err := fork.Output(ctx, api.OutputRequest{Handle: run.Handle, Cursor: -attemptTail}); err == nil {
		e.Output = strings.ToValidUTF8(string(tail.Data), "")
	}
	validation, err := fork.Validate(ctx)
	if err != nil {
		return fmt.Errorf("it could not be validated: %w", err)
	}
	race.Judge(&e.Attempt, validation)
	if len(validation.Steps) == 0 {
		r.unvalidated.Store(true)
	}
	return nil
}

func (r *racer) remove(ctx context.Context, a api.Attempt) bool {
	fork, err := r.source.rt.Get(ctx, a.ID)
	if err == nil {
		_, err = fork.Remove(ctx, api.RemoveRequest{Allow: []string{string(fault.Dirty)}})
	}
	if err != nil && ctx.Err() == nil {
		caller.Note(ctx, "%s stays: %v", a.Name, err)
	}
	return err == nil
}

func (r *racer) merge(ctx context.Context, winner api.Attempt) (*api.Merge, *fault.Error) {
	if r.req.Merge == nil {
		return nil, nil
	}
	fork, err := r.source.rt.Get(ctx, winner.ID)
	if err != nil {
		return nil, fault.From(err)
	}
	merge, err := fork.Merge(ctx, *r.req.Merge)
	if err != nil {
		return nil, fault.From(err)
	}
	return &merge, nil
}
