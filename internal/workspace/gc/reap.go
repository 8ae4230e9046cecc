package gc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace"
	"github.com/berth/berth/internal/workspace/remove"
)

const (
	// lookEvery is how soon a deadline that another process has added is noticed.
	lookEvery = 5 * time.Second
	// askAgain is the wait for a workspace that is due while another process has it.
	askAgain = time.Second
	// maxExpiring is how many workspaces are saved at once.
	maxExpiring = 4
	// A workspace that had to be kept is tried again after as long as it is overdue, within these.
	soonestRetry, latestRetry = time.Minute, 6 * time.Hour
)

// reaper follows the deadlines. The lease keeps two processes from expiring one workspace.
type reaper struct {
	m     *workspace.Manager
	turns chan struct{}
	jobs  sync.WaitGroup
	// underway has the keys of the workspaces that have a job.
	underway sync.Map
}

// Reap expires workspaces until the context ends.
func Reap(ctx context.Context, m *workspace.Manager) {
	r := &reaper{m: m, turns: make(chan struct{}, maxExpiring)}
	defer r.jobs.Wait()
	for {
		wait, err := r.startDue(ctx)
		if err != nil && ctx.Err() == nil {
			m.Logger.Warn("could not read which workspaces have expired", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-m.Deadlines.Moved:
		case <-time.After(wait):
		}
	}
}

// startDue starts a job for each deadline that has come, and returns when to look again.
func (r *reaper) startDue(ctx context.Context) (wait time.Duration, _ error) {
	const page = 64
	wait = lookEvery
	for after := ""; ; {
		deadlines, err := r.m.Deadlines.Next(ctx, after, page)
		if err != nil {
			return wait, err
		}
		for _, d := range deadlines {
			if left := time.Until(d.At); left > 0 {
				return min(wait, left), nil
			}
			wait, after = askAgain, d.Name()
			r.start(ctx, d)
		}
		if len(deadlines) < page {
			return wait, nil
		}
	}
}

func (r *reaper) start(ctx context.Context, d workspace.Deadline) {
	if _, has := r.underway.LoadOrStore(d.Key, true); has {
		return
	}
	r.jobs.Go(func() {
		defer r.underway.Delete(d.Key)
		select {
		case r.turns <- struct{}{}:
			defer func() { <-r.turns }()
		case <-ctx.Done():
			return
		}
		err := r.settle(ctx, d)
		if err != nil && ctx.Err() == nil && !fault.Is(err, fault.Busy) {
			r.m.Logger.Warn("could not expire a workspace", "tenant", d.Tenant, "workspace", d.ID, "error", err)
		}
	})
}

// settle does what the record calls for, and then moves the deadline on or drops it.
func (r *reaper) settle(ctx context.Context, d workspace.Deadline) error {
	s, err := r.m.HoldWith(ctx, d.Key, r.m.Settings.LastValid())
	if fault.Is(err, fault.NotFound) {
		return r.m.Deadlines.Move(ctx, d.Key, d.At, time.Time{})
	} else if err != nil {
		return err
	}
	defer s.Leave()
	var next time.Time
	switch w := s.Lease.Record(); {
	case due(w):
		err = expire(ctx, s)
		if err != nil {
			next = time.Now().Add(min(max(time.Since(w.Expires), soonestRetry), latestRetry))
		}
	case !w.PastTTL():
		next = w.Expires
	}
	return errors.Join(err, r.m.Deadlines.Move(ctx, d.Key, d.At, next))
}

// due reports whether a workspace's time is over, and something is left to do about it.
func due(w record.Workspace) bool {
	if w.OnExpiry == api.ExpireStop {
		return w.PastTTL() && w.State == api.Active
	}
	return w.PastTTL() && (w.Usable() == nil || w.Intent.Op == record.OpRemove)
}

// expire saves a workspace, and stops or removes it. One that cannot be removed without
// loss is stopped, if that loses nothing.
func expire(ctx context.Context, s *workspace.Slot) error {
	w := s.Lease.Record()
	// The daemon's own environment may not say where git is.
	ctx = caller.With(ctx, caller.Caller{Env: slices.Concat(caller.Env(ctx), w.Env)})
	action := cmp.Or(w.OnExpiry, api.ExpireRemove)
	event := api.Event{Type: "workspace.expired", Attrs: map[string]string{"action": string(action)}}
	var err error
	if action == api.ExpireStop {
		err = s.Stop(ctx)
	} else {
		_, err = remove.Held(ctx, s, fault.Dirty)
		if err != nil && ctx.Err() == nil && s.Lease.Record().Usable() == nil {
			s.Warn("stop a workspace that has to be kept", s.Stop(ctx))
		}
	}
	if err != nil {
		event.Type, event.Attrs["code"] = "workspace.expiry_failed", string(fault.From(err).Code)
	}
	s.Warn("log an expiry", s.Lease.Log(ctx, event))
	return err
}
