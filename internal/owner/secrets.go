package owner

import (
	"context"

	"github.com/berth/berth/internal/caller"
)

// Secrets returns the variables that the record names, as the caller has them,
// for a command's environment; and their values, to redact from all that is
// kept or shown to a model.
func (o *Owner) Secrets(ctx context.Context) (env, values []string) {
	for _, name := range o.Record().Secrets {
		if value, set := caller.Env(ctx).Lookup(name); set {
			env, values = append(env, name+"="+value), append(values, value)
		}
	}
	return env, values
}
