package live

import (
	"context"
	"slices"
	"sync"

	"github.com/berth/berth/internal/base/caller"
)

// maxSecretValues bounds what is remembered of secrets that keep changing.
const maxSecretValues = 256

// secretValues are those that the sandbox may have been given. They are in
// memory only, so that one caller's are redacted from what another sees.
type secretValues struct {
	sync.Mutex
	seen []string
}

// Secrets returns the variables that the record names, as the caller has them,
// for a command's environment; and the values to redact from all that is kept
// or shown to a model.
func (o *Workspace) Secrets(ctx context.Context) (env, values []string) {
	s := &o.secrets
	s.Lock()
	defer s.Unlock()
	for _, name := range o.Record().Secrets {
		if value, set := caller.From(ctx).Secrets.Lookup(name); set {
			env = append(env, name+"="+value)
			s.seen = append(slices.DeleteFunc(s.seen, func(old string) bool { return old == value }), value)
		}
	}
	s.seen = s.seen[max(0, len(s.seen)-maxSecretValues):]
	return env, slices.Clone(s.seen)
}
