package access

import (
	"context"
	"sync"
	"time"

	"github.com/berth/berth/fault"
)

// checkEvery is how long a request may outlast its token. The store is asked, because
// the token may be revoked at any replica, or with no server at all.
const checkEvery = time.Second

// Watcher ends the requests of tokens that are revoked or expire. However many a token
// has open, they cost one query each [checkEvery], and short ones cost none.
type Watcher struct {
	Tokens Tokens

	mu      sync.Mutex
	watches map[Identity]*watch
}

type watch struct {
	// valid ends with the reason why the token is no longer.
	valid context.Context
	end   context.CancelCauseFunc
	users int
}

// Bind returns a context that also ends when the token does, with an unauthorized
// cause. Call stop when the request is over.
func (w *Watcher) Bind(ctx context.Context, who Identity) (_ context.Context, stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	shared := w.watches[who]
	if shared == nil {
		shared = &watch{}
		shared.valid, shared.end = context.WithCancelCause(context.Background())
		if w.watches == nil {
			w.watches = map[Identity]*watch{}
		}
		w.watches[who] = shared
		go w.poll(who, shared)
	}
	shared.users++
	ctx, cancel := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(shared.valid, func() { cancel(context.Cause(shared.valid)) })
	return ctx, sync.OnceFunc(func() {
		unlink()
		cancel(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		shared.users--
		if shared.users == 0 {
			delete(w.watches, who)
			shared.end(nil)
		}
	})
}

// poll lets requests go on while the store cannot be asked, but not past a known expiry.
func (w *Watcher) poll(who Identity, shared *watch) {
	var token Token
	for {
		select {
		case <-shared.valid.Done():
			return
		case <-time.After(checkEvery):
		}
		asking, cancel := context.WithTimeout(shared.valid, 5*checkEvery)
		found, err := w.Tokens.current(asking, who)
		cancel()
		if fault.Is(err, fault.NotFound) {
			shared.end(fault.New(fault.Unauthorized, "the token %s has been revoked", who.Name).WithHint(newTokenHint))
			return
		}
		if err == nil {
			token = found
		}
		if err := token.checkExpiry(); err != nil {
			shared.end(err)
			return
		}
	}
}
