package router

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/berth/berth/api"
	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/ops"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
)

const (
	fenceKind    = "assignment"
	maxID        = 64
	idCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
)

// Ticket is who asks, and under which assignment.
type Ticket struct {
	api.Assignment
	Caller access.Identity
}

type sessionKey struct{ tenant, session string }

func (t Ticket) key() sessionKey { return sessionKey{t.Caller.Tenant, t.Session} }

func (t Ticket) check() error {
	for _, id := range []string{t.Session, t.ID} {
		if id == "" || len(id) > maxID || strings.Trim(id, idCharacters) != "" {
			return fault.New(fault.Invalid, "%.80q cannot be the id of a session or an assignment", id).
				WithHint("use up to %d letters, digits, - and _", maxID)
		}
	}
	if t.Epoch < 1 {
		return fault.New(fault.Invalid, "an epoch cannot be %d", t.Epoch).WithHint("count from 1")
	}
	return nil
}

// fence is the stored state of a session. The zero value is one never heard of.
type fence struct {
	api.Binding
	// Holder is the name of the token that has the epoch.
	Holder string `json:"holder"`
	// Bound is false while only releases have arrived.
	Bound bool `json:"bound"`
	// Clean is true once a release has been carried through.
	Clean bool `json:"clean,omitempty"`

	version int64
}

// outdates refuses a ticket from before the fence's epoch, or another's claim
// on that epoch. An operator may act for any token.
func (f fence) outdates(t Ticket) error {
	switch {
	case t.Epoch < f.Epoch:
		return fault.New(fault.AssignmentStale, "session %s has moved on from epoch %d to %d; nothing was done",
			t.Session, t.Epoch, f.Epoch).WithHint("stop using this assignment")
	case t.Epoch == f.Epoch && (t.ID != f.ID || t.Caller.Name != f.Holder && !t.Caller.Role.Covers(ops.Operator)):
		return fault.New(fault.AssignmentConflict,
			"epoch %d of session %s belongs to another assignment or token; nothing was done", t.Epoch, t.Session).
			WithHint("bind with a higher epoch to take the session over")
	}
	return nil
}

// refuses is [fence.outdates], and also refuses an epoch that was released.
func (f fence) refuses(t Ticket) error {
	if t.Epoch == f.Epoch && f.Released {
		return fault.New(fault.AssignmentStale, "epoch %d of session %s has been released; nothing was done",
			t.Epoch, t.Session).WithHint("bind with a higher epoch to carry on")
	}
	return f.outdates(t)
}

func loadFence(ctx context.Context, s store.Store, key sessionKey) (f fence, err error) {
	item, err := s.Item(ctx, store.Key{Tenant: key.tenant}, fenceKind, key.session)
	if fault.Is(err, fault.NotFound) {
		return f, nil
	} else if err != nil {
		return f, err
	}
	f.version = item.Version
	err = json.Unmarshal(item.Value, &f)
	return f, err
}

// moveFence changes a fence by compare-and-swap, so that replicas agree. It
// writes nothing if change changes nothing.
func moveFence(ctx context.Context, s store.Store, key sessionKey, change func(*fence) error) (fence, error) {
	for {
		f, err := loadFence(ctx, s, key)
		if err != nil {
			return f, err
		}
		before := f
		if err := change(&f); err != nil || f == before {
			return f, err
		}
		value, err := json.Marshal(f)
		if err != nil {
			return f, err
		}
		item := store.Item{Kind: fenceKind, Name: key.session, Value: value, Version: f.version}
		put := []store.Change{{Item: item, Compare: true}}
		_, err = s.Apply(ctx, store.Batch{Owner: store.Key{Tenant: key.tenant}, Changes: put})
		if !fault.Is(err, fault.StaleRead) {
			return f, err
		}
	}
}
