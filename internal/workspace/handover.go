package workspace

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/internal/workspace/live"
	"github.com/berth/berth/provider"
	"github.com/berth/berth/store"
)

const (
	// waitingKind is that of the system's items which list the workspaces that may have been
	// handed over, since records cannot be searched across tenants. The record decides.
	waitingKind = "handover"
	// takeOverWait bounds a take-over, which no caller's impatience may cut short.
	takeOverWait = time.Minute
	takersAtOnce = 8
)

func waitingItem(key store.Key) store.Item {
	return store.Item{Kind: waitingKind, Name: key.ID + "/" + key.Tenant, Value: []byte{}}
}

func (m *Manager) changeWaiting(ctx context.Context, change store.Change) error {
	_, err := m.Store.Apply(ctx, store.Batch{Owner: System, Changes: []store.Change{change}})
	return err
}

// BeginHandOver has [Manager.Close] leave the sandboxes running whose providers allow it.
func (m *Manager) BeginHandOver() { m.leaving.Store(true) }

// closeForExit hands the live workspace over if it can, and otherwise hibernates it.
func (s *Slot) closeForExit(ctx context.Context) error {
	ctx = caller.With(ctx, caller.Caller{Env: s.host})
	if ws := s.Live(); ws != nil && ws.PrepareHandOver(ctx) {
		err := s.Manager.changeWaiting(ctx, store.Change{Item: waitingItem(s.Key)})
		if err == nil {
			err = ws.HandOver(ctx)
		}
		if err == nil {
			s.live.Store(nil)
			return nil
		}
		s.Warn("hand a sandbox over", err)
	}
	return s.CloseLive(ctx, provider.Hibernate)
}

// takeOver makes a workspace live whose last owner left its sandbox running. It follows
// each taking of the lease, so that no job mistakes that sandbox for one to replace.
func (s *Slot) takeOver(ctx context.Context) error {
	w := s.Lease.Record()
	if w.Handover == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), takeOverWait)
	defer cancel()
	if w.Handover.Version != live.HandoverVersion() {
		return s.giveUpHandover(ctx, "version", errors.New("its guest is from another version of berth"))
	}
	ws, err := s.start(ctx, w.Worktrees, w.Handover)
	switch {
	case fault.Is(err, fault.NotFound), err != nil && time.Now().After(w.Handover.Until):
		return s.giveUpHandover(ctx, "gone", err)
	case err != nil:
		return fault.New(fault.Busy,
			"%s still runs after a restart, and cannot be reached yet; nothing was changed: %w",
			w.Name, err).WithHint("repeat the command")
	}
	s.Warn("record a take-over", s.endHandover(ctx, api.Event{Type: "sandbox.taken_over"}))
	if len(ws.Inherited) > 0 {
		s.Manager.Inherit(ctx, ws)
	}
	return nil
}

// giveUpHandover leaves the workspace as a stop would have at the time of the handover.
func (s *Slot) giveUpHandover(ctx context.Context, reason string, cause error) error {
	s.Warn("take a sandbox over", cause)
	caller.Note(ctx, "the processes of %s did not outlast a restart, and its files are as they were then: %v",
		s.Lease.Record().Name, cause)
	s.Warn("end a sandbox that was handed over", s.tearDown(ctx, provider.Hibernate)) // or the next start does
	return s.endHandover(ctx, api.Event{Type: "sandbox.handover_failed", Attrs: map[string]string{"reason": reason}})
}

func (s *Slot) endHandover(ctx context.Context, event api.Event) error {
	err := s.Lease.Update(ctx, func(w *record.Workspace) { w.Handover = nil }, event)
	if err != nil {
		return err
	}
	return s.Manager.changeWaiting(ctx, store.Change{Item: waitingItem(s.Key), Delete: true})
}

// TakeOver becomes the owner of the workspaces, of any tenant, that wait for one.
func (m *Manager) TakeOver(ctx context.Context) error {
	waiting, err := m.Store.Items(ctx, store.ItemQuery{Owner: System, Kind: waitingKind})
	if err != nil {
		return err
	}
	var takers errgroup.Group
	takers.SetLimit(takersAtOnce)
	for _, item := range waiting {
		takers.Go(func() error { return m.takeOver(ctx, item) })
	}
	return takers.Wait()
}

func (m *Manager) takeOver(ctx context.Context, item store.Item) error {
	var key store.Key
	key.ID, key.Tenant, _ = strings.Cut(item.Name, "/")
	w, err := m.Records.Get(ctx, key)
	switch {
	case err != nil && !fault.Is(err, fault.NotFound):
		return err
	case m.leaving.Load() || ctx.Err() != nil || m.Live(key) != nil || m.Holder.CheckFree(w.Record) != nil:
		return nil
	case w.Handover == nil:
		err = m.changeWaiting(ctx, store.Change{Item: item, Delete: true, Compare: true})
		if fault.Is(err, fault.StaleRead) {
			return nil
		}
		return err
	}
	s, err := m.Hold(ctx, key)
	if err == nil {
		s.Leave()
	} else if now, _ := m.Store.Get(ctx, key); m.Holder.CheckFree(now) != nil {
		return nil // another replica was first
	}
	return err
}
