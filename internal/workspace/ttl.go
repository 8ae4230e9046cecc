package workspace

import (
	"cmp"
	"context"
	"time"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// CheckTTL refuses a time to live that nobody can have.
func CheckTTL(req api.TTLRequest) error {
	switch {
	case req.TTLMS < 0 || req.TTLMS > config.MaxTTL.Milliseconds():
		return fault.New(fault.Invalid, "a time to live cannot be negative, or longer than ten years")
	case req.OnExpiry != "" && req.OnExpiry != api.ExpireRemove && req.OnExpiry != api.ExpireStop:
		return fault.New(fault.Invalid, "a workspace cannot %.40q when it expires", req.OnExpiry).
			WithHint("choose from: remove, stop")
	}
	return nil
}

// SetTTL sets a workspace's time to live again.
func (m *Manager) SetTTL(ctx context.Context, key store.Key, req api.TTLRequest) error {
	if err := CheckTTL(req); err != nil {
		return err
	}
	s, err := m.Hold(ctx, key)
	if err != nil {
		return err
	}
	defer s.Leave()
	w := s.Lease.Record()
	err = w.Usable()
	if err == nil && caller.Bounded(ctx) {
		req.TTLMS, err = s.Config.Tasks.AdmitTTL(req.TTLMS)
	}
	if err != nil {
		return err
	}
	return s.StartTTL(ctx, time.Duration(req.TTLMS)*time.Millisecond, cmp.Or(req.OnExpiry, w.OnExpiry))
}

// StartTTL gives a held slot's workspace a time to live from now, or none for zero.
func (s *Slot) StartTTL(ctx context.Context, ttl time.Duration, then api.Expiry) error {
	was, deadlines := s.Lease.Record(), s.Manager.Deadlines
	if ttl == 0 && was.TTL == 0 && then == was.OnExpiry {
		return nil
	}
	var expires time.Time
	event := api.Event{Type: "workspace.ttl_set", Attrs: map[string]string{}}
	if ttl > 0 {
		expires = time.Now().Add(ttl).Truncate(time.Millisecond)
		event.Attrs["expires"] = expires.UTC().Format(time.RFC3339Nano)
	}
	if err := deadlines.Move(ctx, s.Key, time.Time{}, expires); err != nil {
		return err
	}
	err := s.Lease.Update(ctx, func(w *record.Workspace) { w.TTL, w.OnExpiry, w.Expires = ttl, then, expires }, event)
	if err == nil && !was.Expires.Equal(expires) {
		s.DropDeadline(ctx, was.Expires)
	}
	return err
}

// DropDeadline lets the daemon stop waiting for a time that no longer holds. If that
// fails, the deadline is dropped when it comes.
func (s *Slot) DropDeadline(ctx context.Context, at time.Time) {
	s.Warn("drop a deadline", s.Manager.Deadlines.Move(ctx, s.Key, at, time.Time{}))
}
