package router

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/berth/berth/fault"
	"github.com/berth/berth/internal/protocol/httpwire"
	"github.com/berth/berth/internal/server/access"
	"github.com/berth/berth/store"
)

const (
	// onceKind is kept outside the tenants, so that one sweep finds every key.
	onceKind = "idempotency"
	// OnceFor is how long an outcome is remembered, at the least.
	OnceFor   = 24 * time.Hour
	maxKey    = 255
	maxResult = 1 << 20
	sweepPage = 200
)

// Once carries out each keyed request at most once, across restarts and
// replicas. The zero value needs only its Store.
type Once struct {
	Store store.Store
	// running maps an item's name to a channel that is closed at its end.
	running sync.Map
}

// outcome is what is stored for a key. With neither Result nor Error, the
// request started and nobody saw it end.
type outcome struct {
	Request string          `json:"request"`
	Started time.Time       `json:"started"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *fault.Error    `json:"error,omitempty"`
}

// Do runs a request unless its key has been used, in which case it gives the
// first outcome again. request is whatever tells it from other requests. A
// rejection changed nothing, so it does not use the key up.
func (o *Once) Do(
	ctx context.Context, who access.Identity, key string, request []byte, run func() (json.RawMessage, error),
) (json.RawMessage, error) {
	if len(key) > maxKey {
		return nil, fault.New(fault.Invalid, "an idempotency key has at most %d bytes", maxKey)
	}
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(who.Tenant+"/"+who.Name+"/"+key)))
	mine := make(chan struct{})
	for {
		earlier, busy := o.running.LoadOrStore(name, mine)
		if !busy {
			break
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer close(mine)
	defer o.running.Delete(name)

	now := outcome{Request: fmt.Sprintf("%x", sha256.Sum256(request)), Started: time.Now()}
	err := o.put(ctx, name, now, true)
	if fault.Is(err, fault.StaleRead) {
		return o.recall(ctx, name, now.Request)
	} else if err != nil {
		return nil, err
	}
	result, err := run()
	ctx = context.WithoutCancel(ctx)
	// If the outcome cannot be stored, a repeat is told that it is unknown.
	switch {
	case err != nil && httpwire.Effect(err) == httpwire.Rejected:
		_ = o.apply(ctx, store.Change{Item: store.Item{Kind: onceKind, Name: name}, Delete: true})
	case err != nil && httpwire.Effect(err) == httpwire.Unknown:
	case len(result) > maxResult:
		now.Error = fault.New(fault.OutcomeUnknown,
			"the request with this idempotency key was carried out, but its result was too large to keep")
		_ = o.put(ctx, name, now, false)
	default:
		now.Result, now.Error = result, fault.From(err)
		_ = o.put(ctx, name, now, false)
	}
	return result, err
}

func (o *Once) recall(ctx context.Context, name, request string) (json.RawMessage, error) {
	var first outcome
	item, err := o.Store.Item(ctx, access.System, onceKind, name)
	if err == nil {
		err = json.Unmarshal(item.Value, &first)
	}
	switch {
	case fault.Is(err, fault.NotFound):
		return nil, fault.New(fault.Busy,
			"a request with this idempotency key has just been rejected; nothing was done").WithHint("repeat it")
	case err != nil:
		return nil, err
	case first.Request != request:
		return nil, fault.New(fault.Invalid, "this idempotency key was used for a different request; nothing was done").
			WithHint("use a new key for each request")
	case first.Error != nil:
		return nil, first.Error
	case first.Result == nil:
		return nil, fault.New(fault.OutcomeUnknown,
			"a request with this idempotency key was started and has not been seen to end; it was not run again").
			WithHint("look at the workspace, and use a new key if the request is still needed")
	}
	return first.Result, nil
}

func (o *Once) put(ctx context.Context, name string, what outcome, first bool) error {
	value, err := json.Marshal(what)
	if err != nil {
		return err
	}
	return o.apply(ctx, store.Change{Item: store.Item{Kind: onceKind, Name: name, Value: value}, Compare: first})
}

func (o *Once) apply(ctx context.Context, changes ...store.Change) error {
	_, err := o.Store.Apply(ctx, store.Batch{Owner: access.System, Changes: changes})
	return err
}

// Sweep forgets the keys that were first used before a time.
func (o *Once) Sweep(ctx context.Context, before time.Time) error {
	q := store.ItemQuery{Owner: access.System, Kind: onceKind, Limit: sweepPage}
	for {
		page, err := o.Store.Items(ctx, q)
		if err != nil || len(page) == 0 {
			return err
		}
		var old []store.Change
		for _, item := range page {
			var what outcome
			q.After = item.Name
			if json.Unmarshal(item.Value, &what) == nil && what.Started.Before(before) {
				old = append(old, store.Change{Item: item, Delete: true})
			}
		}
		if len(old) > 0 {
			if err := o.apply(ctx, old...); err != nil {
				return err
			}
		}
	}
}
