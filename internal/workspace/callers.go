package workspace

import (
	"context"
	"sync"

	"github.com/berth/berth/internal/base/caller"
	"github.com/berth/berth/internal/state/record"
	"github.com/berth/berth/store"
)

// Callers remembers, in memory only, on whose behalf a browser's request may start each
// workspace. It is safe for concurrent use.
type Callers struct{ byKey sync.Map }

// Remember takes the context's caller for a workspace. It passes over one who brings none of
// its secrets, as berth's own background work does, unless that is the first and the user.
func (cs *Callers) Remember(ctx context.Context, w record.Workspace) {
	who := caller.From(ctx)
	if len(w.Secrets) == 0 || len(who.Secrets.Values(w.Secrets)) > 0 {
		cs.byKey.Store(w.Key, who)
	} else if who.Local {
		cs.byKey.LoadOrStore(w.Key, who)
	}
}

// Last returns the one who was remembered.
func (cs *Callers) Last(key store.Key) (who caller.Caller, known bool) {
	last, _ := cs.byKey.Load(key)
	who, known = last.(caller.Caller)
	return who, known
}

func (cs *Callers) forget(key store.Key) { cs.byKey.Delete(key) }
